package explain

import (
	"context"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/placement"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// takenByOthers returns what other Pods' claims take under the limits of a Pod's pool and Budgets.
func takenByOthers(ctx context.Context, cluster client.Reader, snapshot *placement.Snapshot, pod *corev1.Pod) (ranking.State, error) {
	budgets, err := budgetsOf(ctx, cluster, snapshot, pod)
	if err != nil {
		return ranking.State{}, err
	}
	claims, err := lifecycle.ListOwners(ctx, cluster)
	used := func(policy scopes.Policy) ranking.Usage {
		var sum ranking.Usage
		for _, claim := range claims {
			if claim.Spec.PodRef.UID != pod.UID && !lifecycle.Ended(claim) && accrual.OwnerOf(&claim.Spec).Matches(policy.Selector) {
				sum = sum.Plus(ranking.UsageOf(claim))
			}
		}
		return sum
	}
	return scopes.State(append(budgets, scopes.OfPool(&snapshot.Pool)), used), err
}

// budgetsOf takes the labels that Budgets select by for the manager's cost labels. A Budget that names another is stalled.
func budgetsOf(ctx context.Context, cluster client.Reader, snapshot *placement.Snapshot, pod *corev1.Pod) ([]scopes.Policy, error) {
	var list v1alpha1.BudgetList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, err
	}
	budgets := slices.DeleteFunc(list.Items, func(budget v1alpha1.Budget) bool { return conditions.IsStalled(&budget) })
	var costLabels []string
	for _, budget := range budgets {
		costLabels = slices.AppendSeq(costLabels, maps.Keys(budget.Spec.Selector.CostLabels))
	}

	var payer workloads.Payer
	var err error
	if len(costLabels) > 0 {
		payer, err = workloads.NewFinder(cluster, cluster, costLabels, clock.RealClock{}).Of(ctx, pod, &snapshot.Namespace)
	}
	return scopes.Selecting(scopes.OfBudgets(budgets), snapshot.Owner(payer)), err
}
