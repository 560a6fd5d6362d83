package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// earlierCost returns what a Pod's attempts have cost so far, for its next claim to carry on. It is empty if that is unknown,
// and before a first attempt. A run that the next claim adopts is left out.
func (c *Controller) earlierCost(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims, adopted types.UID) string {
	now := c.Clock.Now()
	if cost, known := claims.Cost(now); known {
		return cost.String()
	}
	if nextAttempt(pod, claims) == 1 {
		return ""
	}

	// The last claim was deleted, or is from before claims had the sum.
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	runs, err := c.Ledger.RunsOfPod(ctx, pod.UID)
	if err != nil {
		return ""
	}
	runs = slices.DeleteFunc(runs, func(run accrual.Run) bool { return run.Claim == adopted || claims.Has(run.Claim) })
	for i := range claims {
		// The schema lets no unreadable price through.
		run, _ := accrual.RunOf(&claims[i], now)
		runs = append(runs, run)
	}

	var total accrual.Total
	for _, run := range runs {
		total.Add(run.Charge(accrual.AllTime()))
	}
	if len(runs) == 0 || total.Unpriced > 0 {
		return ""
	}
	return total.Cost.String()
}
