package sources

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/sources/internal/yamlfile"
)

// Snapshot is all that a revision asks for.
type Snapshot struct {
	Objects []Object
	Catalog []catalog.File
	// OtherInputs are the files that were read although Concerns is false for them,
	// such as a kustomization's base in another folder.
	OtherInputs []string
	// Ignored are the files that would have been read, but for a .sourceignore or their size.
	Ignored []string
	// Warnings name what is valid, but likely a mistake.
	Warnings Faults

	// ignoreRules say which files are skipped, also those that Flux has left out of its artifact.
	ignoreRules ignoreRules
}

// ReasonToKeep says why an object of an earlier revision, which this one lacks, is not pruned. It is empty if the object is.
func (s Snapshot) ReasonToKeep(removed Object) string {
	switch {
	case IsNeverPruned(removed):
		return "of its kustomize.toolkit.fluxcd.io annotation"
	case slices.Contains(s.Ignored, removed.File) || s.ignoreRules.skips(entry{name: removed.File}):
		return "its file is only ignored"
	default:
		return ""
	}
}

// Find returns the object with an ID.
func (s Snapshot) Find(id string) (Object, bool) {
	at := slices.IndexFunc(s.Objects, func(object Object) bool { return object.ID() == id })
	if at < 0 {
		return Object{}, false
	}
	return s.Objects[at], true
}

// Pools returns the snapshot's NodePools by name.
func (s Snapshot) Pools() map[string]*v1alpha1.NodePool {
	pools := map[string]*v1alpha1.NodePool{}
	for _, object := range s.Objects {
		if object.GetKind() != "NodePool" {
			continue
		}
		pool := &v1alpha1.NodePool{}
		if err := object.Decode(pool); err == nil {
			pools[pool.Name] = pool
		}
	}
	return pools
}

// Budgets returns the snapshot's Budgets.
func (s Snapshot) Budgets() []v1alpha1.Budget {
	var budgets []v1alpha1.Budget
	for _, object := range s.Objects {
		var budget v1alpha1.Budget
		if object.GetKind() == "Budget" && object.Decode(&budget) == nil {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// Object is a NodePool, a Budget or a CostReport, with only the fields that its author wrote.
type Object struct {
	*unstructured.Unstructured
	// Stored is the object as the API server would keep it, with its defaults.
	Stored *unstructured.Unstructured
	// File is the manifest that holds the object, or the kustomization that builds it.
	File string

	// documents has the object's definition, and then the patches that name it.
	documents []document
}

func newObject(definition document) Object {
	return Object{
		Unstructured: &unstructured.Unstructured{Object: definition.content},
		File:         definition.file,
		documents:    []document{definition},
	}
}

// ID returns the object's kind and name, as in NodePool/training.
func (o Object) ID() string {
	return o.GetKind() + "/" + o.GetName()
}

// Fault returns a fault at the line that last set a field, such as spec.strategy.
func (o Object) Fault(field, message string) Fault {
	message = strings.TrimSpace(o.GetKind()+" "+o.GetName()) + ": " + message
	if len(o.documents) == 0 {
		return Fault{Message: message}
	}

	return o.lastToSet(field).fault(field, message)
}

// lastToSet returns the last patch that sets a field, or else the definition.
func (o Object) lastToSet(field string) document {
	for _, doc := range slices.Backward(o.documents) {
		if _, setsField := yamlfile.Find(doc.node, field); setsField && field != "" {
			return doc
		}
	}
	return o.definition()
}

// Decode fills in the object's Go type, with its defaults.
func (o Object) Decode(into runtime.Object) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructured(o.Stored.Object, into)
}

func (o Object) definition() document {
	return o.documents[0]
}
