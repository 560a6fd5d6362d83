package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Confine keeps the Pod off real nodes. Anyone who may edit a Pod can lift its
// gate, and it must not then run beside the instance that was launched for it.
func Confine(pod *corev1.Pod) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	if len(RequiredTerms(pod)) == 0 {
		pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{}},
		}
	}
	// Terms are alternatives, so each needs the requirement.
	terms := RequiredTerms(pod)
	for i, term := range terms {
		if !confines(term) {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions,
				corev1.NodeSelectorRequirement{Key: v1alpha1.ProviderLabel, Operator: corev1.NodeSelectorOpExists})
		}
	}
}

// Confined tells a Pod that went through admission from one that was labelled later.
func Confined(pod *corev1.Pod) bool { return slices.ContainsFunc(RequiredTerms(pod), confines) }

func confines(term corev1.NodeSelectorTerm) bool {
	return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == v1alpha1.ProviderLabel && r.Operator == corev1.NodeSelectorOpExists
	})
}

// RequiredTerms returns the terms of the Pod's required node affinity. They are the Pod's own, and no copy.
func RequiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return nil
	}
	return required.NodeSelectorTerms
}
