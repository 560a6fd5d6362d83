package accrual

import (
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

// GPUUse says how much use was made of the GPUs that were paid for. A machine's price is spread evenly over its GPUs.
type GPUUse struct {
	// SampledHours are the GPU-hours that are known to have been idle or busy.
	SampledHours float64
	IdleHours    float64
	IdleCost     catalog.Money
	// UntouchedCost is the part of IdleCost that paid for GPUs of which the whole run made no use.
	UntouchedCost catalog.Money
	// SpareCost paid for the machine's GPUs beyond the Pod's request. The Pod cannot see those, so they are in no sample.
	SpareCost catalog.Money
}

// Add counts another use.
func (u *GPUUse) Add(other GPUUse) {
	u.SampledHours += other.SampledHours
	u.IdleHours += other.IdleHours
	u.IdleCost += other.IdleCost
	u.UntouchedCost += other.UntouchedCost
	u.SpareCost += other.SpareCost
}

// SpareGPUs counts those of the machine that its Pod did not ask for.
func (r Run) SpareGPUs() int { return r.GPUs() - r.Shape.Accelerator.Count }

// GPUUse returns the use of the GPUs within the charge's span.
func (c Charge) GPUUse() GPUUse {
	if c.Adjustment || c.Orphan || c.GPUs() == 0 {
		return GPUUse{}
	}
	use := GPUUse{SpareCost: c.Cost.Share(catalog.Rate(c.SpareGPUs()), catalog.Rate(c.GPUs()))}
	given := c.Shape.Accelerator.Count
	if c.GPUTime.SampledAt.IsZero() || given == 0 {
		return use
	}

	// An agent belongs to its workload, so its sums count only as far as the provider's times allow.
	most := c.Span.Length() * time.Duration(given)
	from := c.gpuTimeBefore(c.Span.From)
	to := c.gpuTimeBefore(c.Span.To)
	idle := min(to.Idle-from.Idle, most)
	sampled := min(idle+to.Busy-from.Busy, most)
	untouched := min(sampled/time.Duration(given)*time.Duration(c.GPUTime.Untouched), idle)

	use.SampledHours = sampled.Hours()
	use.IdleHours = idle.Hours()
	use.IdleCost = min(c.Rate.For(idle/time.Duration(c.GPUs())), c.Cost)
	use.UntouchedCost = min(c.Rate.For(untouched/time.Duration(c.GPUs())), use.IdleCost)
	return use
}

// gpuTimeBefore returns the run's sums at a moment. Between two that were kept, they are taken to have grown evenly.
func (r Run) gpuTimeBefore(moment time.Time) GPUTime {
	if !moment.After(r.Start) {
		return GPUTime{}
	}
	if !moment.Before(earlier(r.GPUTime.SampledAt, r.Through)) {
		return r.GPUTime
	}

	before := GPUTime{SampledAt: r.Start}
	after := r.GPUTime
	next, _ := slices.BinarySearchFunc(r.gpuHistory, moment, func(sums GPUTime, moment time.Time) int { return sums.SampledAt.Compare(moment) })
	if next > 0 {
		before = r.gpuHistory[next-1]
	}
	if next < len(r.gpuHistory) {
		after = r.gpuHistory[next]
	}
	// The manager may have heard of the last sample long after the run's end.
	share := float64(moment.Sub(before.SampledAt)) / float64(earlier(after.SampledAt, r.Through).Sub(before.SampledAt))
	return GPUTime{
		Idle: before.Idle + time.Duration(share*float64(after.Idle-before.Idle)),
		Busy: before.Busy + time.Duration(share*float64(after.Busy-before.Busy)),
	}
}
