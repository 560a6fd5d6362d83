package admission

import (
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// budgetsOf returns the Budgets that are sure to select a Pod. Without its namespace's labels, which beat its own, none that goes by labels is.
func (f Fleet) budgetsOf(pod *corev1.Pod) []*v1alpha1.Budget {
	owner := accrual.Owner{Pool: f.Pool.Name, Namespace: pod.Namespace}
	if f.Namespace != nil {
		owner = accrual.NewOwner(f.Pool.Name, f.Namespace.Name, pod.Labels, f.Namespace.Labels)
	}

	var selecting []*v1alpha1.Budget
	for i := range f.Budgets {
		// One that is stalled may name a label which is no cost label.
		if budget := &f.Budgets[i]; owner.Matches(budget.Spec.Selector) && !conditions.IsStalled(budget) {
			selecting = append(selecting, budget)
		}
	}
	return selecting
}

// capsOf returns the limits of those Budgets, with nothing taken.
func (f Fleet) capsOf(pod *corev1.Pod) []ranking.Cap {
	var caps []ranking.Cap
	for _, budget := range f.budgetsOf(pod) {
		caps = append(caps, scopes.OfBudget(budget).Cap(ranking.Usage{}))
	}
	return caps
}

func (v *Verdict) judgeBudgets(pod *corev1.Pod, fleet Fleet) {
	for _, budget := range fleet.budgetsOf(pod) {
		if conditions.GetReason(budget, meta.ReadyCondition) == v1alpha1.BudgetExhaustedReason {
			v.wait("Budget %q is spent: raise it, or wait for its next period", budget.Name)
		}
	}
}
