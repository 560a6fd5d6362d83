package ranking

import (
	"fmt"
	"math"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Usage is what counts against limits.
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

// Cap is the limits of a pool or of a Budget, and how much of them is taken.
type Cap struct {
	// Budget names the Budget that sets the limits. It is empty for the pool's own.
	Budget string
	Limits v1alpha1.UsageLimits
	// Budgeted means that spend is bounded too.
	Budgeted bool
	Used     Usage
}

// holder names whose limits they are, in a message.
func (c Cap) holder() string {
	if c.Budget == "" {
		return "the pool"
	}
	return "Budget " + c.Budget
}

// NoRoom says which limit has no room for one more usage. It is empty if all have.
func (c Cap) NoRoom(more Usage) string {
	if more.GPUs == 0 {
		// A machine with no GPU fits even where the limit of GPUs is passed.
		c.Used.GPUs = 0
	}
	if limit := c.exceededBy(c.Used.Plus(more)); limit != "" {
		return "no room under " + limit
	}
	return ""
}

// exceededBy names a limit that a usage is over, or is empty.
func (c Cap) exceededBy(usage Usage) string {
	switch limits := c.Limits; {
	case limits.GPUs != nil && usage.GPUs > int(*limits.GPUs):
		return fmt.Sprintf("%s's limits.gpus of %d", c.holder(), *limits.GPUs)
	case limits.USDPerHour != nil && catalog.Money(usage.Rate) > catalog.MoneyOf(*limits.USDPerHour):
		return fmt.Sprintf("%s's limits.usdPerHour of %s", c.holder(), limits.USDPerHour)
	default:
		return ""
	}
}

// withinLimits rejects a candidate that the pool or a Budget has no room for, now or ever.
func (c Candidate) withinLimits(pool v1alpha1.NodePoolSpec, state State) Candidate {
	if c.Rejection != "" {
		return c
	}
	// The pool comes last, so that a Pod which its own team holds back is in nobody else's way.
	caps := append(slices.Clip(state.Budgets), Cap{Limits: pool.Limits.UsageLimits, Budgeted: pool.Budget.Enforced(), Used: state.Used})
	own := Usage{GPUs: c.GPUs, Rate: c.Rate}

	for _, limits := range caps {
		if !c.Rate.Priced() && (limits.Limits.USDPerHour != nil || limits.Budgeted) {
			c.Rejection = "unpriced, and " + limits.holder() + " has a limit in dollars"
			c.RejectedBy = limits.Budget
			return c
		}
		if limit := limits.exceededBy(own); limit != "" {
			c.OverLimit = true
			return c.rejectedBy(limits, "more by itself than "+limit)
		}
	}
	for _, limits := range caps {
		if noRoom := limits.NoRoom(own); noRoom != "" {
			c.NoRoom = true
			return c.rejectedBy(limits, noRoom)
		}
	}
	return c
}

func (c Candidate) rejectedBy(limits Cap, why string) Candidate {
	c.RejectedBy = limits.Budget
	c.Rejection = why
	if limits.Limits.GPUs != nil && c.GPUs > c.Shape.Accelerator.Count {
		c.Rejection += fmt.Sprintf(" (the machine has %d GPUs)", c.GPUs)
	}
	return c
}

// MostAtOnce returns how many of a candidate fit under limits of which nothing is taken.
func (c Candidate) MostAtOnce(limits v1alpha1.UsageLimits) int {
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
