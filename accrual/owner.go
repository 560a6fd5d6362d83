package accrual

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Owner is all that a budget selects runs and volumes by.
type Owner struct {
	Pool      string
	Namespace string
	// Labels are the cost labels, with the namespace's in place of the Pod's. So a Pod can neither dodge its team's budget nor drain another's.
	Labels map[string]string
}

// NewOwner lays a namespace's cost labels over those of a Pod or a volume in it.
func NewOwner(pool, namespace string, costLabels, namespaceLabels map[string]string) Owner {
	labels := map[string]string{}
	maps.Copy(labels, costLabels)
	maps.Copy(labels, namespaceLabels)
	return Owner{Pool: pool, Namespace: namespace, Labels: labels}
}

// OwnerOf returns the owner of a claim's run.
func OwnerOf(claim *v1alpha1.NodeClaimSpec) Owner {
	return NewOwner(claim.PoolRef, claim.PodRef.Namespace, claim.CostLabels, claim.NamespaceLabels)
}

// Owner returns whose budgets the run spends.
func (r Run) Owner() Owner {
	return NewOwner(r.Pool, r.Pod.Namespace, r.Labels, r.NamespaceLabels)
}

// HasTwoPayers reports whether one of the run's cost labels differs from its namespace's.
func (r Run) HasTwoPayers() bool {
	for key, value := range r.NamespaceLabels {
		if r.Labels[key] != value {
			return true
		}
	}
	return false
}

// Key is the same for equal owners, and for no others.
func (o Owner) Key() string { return fmt.Sprintf("%q", o) }

// Matches reports whether a selector picks the owner.
func (o Owner) Matches(selector v1alpha1.BudgetSelector) bool {
	if len(selector.Pools) > 0 && !slices.Contains(selector.Pools, o.Pool) {
		return false
	}
	if len(selector.Namespaces) > 0 && !slices.Contains(selector.Namespaces, o.Namespace) {
		return false
	}
	for key, value := range selector.CostLabels {
		if o.Labels[key] != string(value) {
			return false
		}
	}
	return true
}
