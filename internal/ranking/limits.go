package ranking

import (
	"fmt"
	"math"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Usage is what counts against a pool's limits.
type Usage struct {
	GPUs int
	Rate catalog.Rate
}

// UsageOf returns what a claim takes until it has ended.
func UsageOf(claim *v1alpha1.NodeClaim) Usage {
	// The schema lets nothing unreadable through.
	rate, _ := catalog.ParseRate(claim.Price())
	return Usage{GPUs: catalog.GPUsOf(&claim.Spec), Rate: rate}
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{GPUs: u.GPUs + other.GPUs, Rate: u.Rate + other.Rate}
}

// Minus returns the usage without a part of it.
func (u Usage) Minus(other Usage) Usage {
	return Usage{GPUs: u.GPUs - other.GPUs, Rate: u.Rate - other.Rate}
}

// NoRoom says which limit has no room for this usage beside what is used already. It is empty if all have.
func (u Usage) NoRoom(used Usage, limits v1alpha1.Limits) string {
	if u.GPUs == 0 {
		// A machine with no GPU fits even a pool that is over its limit of GPUs.
		used.GPUs = 0
	}
	if limit := used.Plus(u).exceededLimit(limits); limit != "" {
		return "no room under the pool's " + limit
	}
	return ""
}

// exceededLimit names a limit that the usage is over, or is empty.
func (u Usage) exceededLimit(limits v1alpha1.Limits) string {
	switch {
	case limits.GPUs != nil && u.GPUs > int(*limits.GPUs):
		return fmt.Sprint("limits.gpus of ", *limits.GPUs)
	case limits.USDPerHour != nil && catalog.Money(u.Rate) > catalog.MoneyOf(*limits.USDPerHour):
		return "limits.usdPerHour of " + limits.USDPerHour.String()
	default:
		return ""
	}
}

// withinLimits rejects a candidate that the pool has no room for, now or ever.
func (c Candidate) withinLimits(pool v1alpha1.NodePoolSpec, used Usage) Candidate {
	if c.Rejection != "" {
		return c
	}
	if !c.Rate.Priced() && (pool.Limits.USDPerHour != nil || pool.Budget != nil) {
		c.Rejection = "unpriced, and the pool has a limit in dollars"
		return c
	}
	own := Usage{GPUs: c.GPUs, Rate: c.Rate}
	if limit := own.exceededLimit(pool.Limits); limit != "" {
		c.Rejection = "more by itself than the pool's " + limit
		c.OverLimit = true
	} else {
		c.Rejection = own.NoRoom(used, pool.Limits)
		c.NoRoom = c.Rejection != ""
	}
	if c.Rejection != "" && pool.Limits.GPUs != nil && c.GPUs > c.Shape.Accelerator.Count {
		c.Rejection += fmt.Sprintf(" (the machine has %d GPUs)", c.GPUs)
	}
	return c
}

// MostAtOnce returns how many of a candidate an empty pool holds.
func (c Candidate) MostAtOnce(limits v1alpha1.Limits) int {
	most := math.MaxInt
	if limits.GPUs != nil && c.GPUs > 0 {
		most = int(*limits.GPUs) / c.GPUs
	}
	if limits.USDPerHour != nil && c.Rate.Priced() {
		most = min(most, int(catalog.MoneyOf(*limits.USDPerHour)/catalog.Money(c.Rate)))
	}
	return most
}

// fitsBetterThan reports whether the candidate can be launched sooner than another: now rather than later, or later rather than never.
func (c Candidate) fitsBetterThan(other Candidate) bool {
	if other.Rejection == "" {
		return false
	}
	return c.Rejection == "" || c.NoRoom && !other.NoRoom
}
