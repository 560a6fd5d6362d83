package accrual

import (
	"github.com/nebula-gitops/nebula/internal/inert"
)

// eachShownRun is eachRun for runs that are shown to people, and never written back.
// Their text is made inert as it is read, so that this covers the rows of older releases too.
func (v View) eachShownRun(visit func(Run), where string, arguments ...any) error {
	show := func(run Run) {
		run.makeInert()
		visit(run)
	}
	return v.eachRun(show, where, arguments...)
}

func (r *Run) makeInert() {
	makeInert(&r.Claim, &r.Pod.UID)
	makeInert(&r.Pod.Namespace, &r.Pod.Name, &r.Workload, &r.Pool, &r.Revision)
	makeInert(&r.Provider, &r.Region, &r.InstanceID, &r.Shape.Accelerator.Type, &r.AcceleratorID)
	makeInert(&r.PriceSource, &r.PriceDate)
	makeInert(&r.Volume.PersistentVolume, &r.Volume.PVC)
	makeInert(&r.Kind)
	makeInert(&r.CapacityType)
	makeInert(&r.Outcome)
	makeLabelsInert(r.Labels)
	makeLabelsInert(r.NamespaceLabels)
}

func makeLabelsInert(labels map[string]string) {
	for key, value := range labels {
		shownKey := inert.Name(key)
		if shownKey != key {
			delete(labels, key)
		}
		labels[shownKey] = inert.Name(value)
	}
}

func makeInert[T ~string](texts ...*T) {
	for _, text := range texts {
		*text = T(inert.Name(string(*text)))
	}
}
