package lifecycle

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// ShowCost puts a run's cost in its claim's status.
func ShowCost(claim *v1alpha1.NodeClaim, run accrual.Run) {
	claim.Status.LastAccruedAt = machine.Stamp(run.Through)
	if run.Rate.Priced() {
		claim.Status.EstimatedCostUSD = run.CostIn(accrual.AllTime()).Round(4)
	}
}

// Cost returns what all of a Pod's attempts have cost, also those whose claims are gone. It reports false if that is unknown.
func (c Claims) Cost(now time.Time) (catalog.Money, bool) {
	last := c.Last()
	if last == nil || last.Spec.Attempt > 1 && last.Spec.EarlierCostUSD == "" {
		return 0, false
	}
	earlier, earlierErr := catalog.ParseMoney(cmp.Or(last.Spec.EarlierCostUSD, "0"))
	run, runErr := accrual.RunOf(last, now)
	if earlierErr != nil || runErr != nil {
		return 0, false
	}
	if run.Started && !run.Priced() {
		return 0, false
	}
	return earlier + run.CostIn(accrual.AllTime()), true
}

// CostOnly reports whether a write changed nothing but what accrual shows on a claim.
// Such a write must wake no controller.
func CostOnly(before, after *v1alpha1.NodeClaim) bool {
	if before.ResourceVersion == after.ResourceVersion {
		// This is a resync of the cache, and no write.
		return false
	}
	if Ended(after) || before.Status.State != after.Status.State {
		return false
	}
	return equality.Semantic.DeepEqual(withoutCost(*before), withoutCost(*after))
}

func withoutCost(claim v1alpha1.NodeClaim) v1alpha1.NodeClaim {
	claim.ResourceVersion = ""
	claim.ManagedFields = nil
	claim.Status.EstimatedCostUSD = ""
	claim.Status.LastAccruedAt = nil
	claim.Status.LastSeenAt = nil
	return claim
}
