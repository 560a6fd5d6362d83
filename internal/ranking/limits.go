package ranking

import (
	"fmt"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Usage is what counts against a pool's limits.
type Usage struct {
	GPUs int
	Rate catalog.Rate
}

func UsageOf(claim *v1alpha1.NodeClaim) Usage {
	// The schema lets nothing unreadable through.
	accelerator, _ := catalog.ParseAccelerator(claim.Spec.Accelerator)
	rate, _ := catalog.ParseRate(claim.Price())
	return Usage{accelerator.Count, rate}
}

func (u Usage) Plus(other Usage) Usage  { return Usage{u.GPUs + other.GPUs, u.Rate + other.Rate} }
func (u Usage) Minus(other Usage) Usage { return Usage{u.GPUs - other.GPUs, u.Rate - other.Rate} }

// exceeds names a limit that the usage is over, or is empty.
func (u Usage) exceeds(limits v1alpha1.Limits) string {
	switch {
	case limits.GPUs != nil && u.GPUs > int(*limits.GPUs):
		return fmt.Sprint("limits.gpus of ", *limits.GPUs)
	case limits.USDPerHour != nil && catalog.Money(u.Rate) > catalog.MoneyOf(*limits.USDPerHour):
		return "limits.usdPerHour of " + limits.USDPerHour.String()
	default:
		return ""
	}
}

// Limited reports whether the request takes anything that is limited.
func Limited(limits v1alpha1.Limits, request Request) bool {
	return limits.GPUs != nil && request.Shape.Accelerator.Count > 0 || limits.USDPerHour != nil
}

// WithinLimits rejects a candidate that the pool has no room for, now or ever.
func (c Candidate) WithinLimits(request Request, pool v1alpha1.NodePoolSpec, used Usage) Candidate {
	own := Usage{request.Shape.Accelerator.Count, c.Rate}
	if own.GPUs == 0 {
		// It adds none, even to a pool that is over.
		used.GPUs = 0
	}
	switch {
	case c.Rejection != "":
	case !c.Rate.Priced() && (pool.Limits.USDPerHour != nil || pool.Budget != nil):
		c.Rejection = "unpriced, and the pool has a limit in dollars"
	case own.exceeds(pool.Limits) != "":
		c.Rejection = "more by itself than the pool's " + own.exceeds(pool.Limits)
	case used.Plus(own).exceeds(pool.Limits) != "":
		c.Rejection, c.NoRoom = "no room under the pool's "+used.Plus(own).exceeds(pool.Limits), true
	}
	return c
}
