package accrual

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// GPUTime is how long a Pod's GPUs were seen idle and busy up to some moment, summed over those GPUs. The rest of their time is unknown.
type GPUTime struct {
	SampledAt time.Time
	Idle      time.Duration
	Busy      time.Duration
	// Untouched counts the GPUs that no sample has shown any use of.
	Untouched int
}

// GPUTimeOf reads a claim's status, which may be nil.
func GPUTimeOf(status *v1alpha1.GPUTime) GPUTime {
	if status == nil {
		return GPUTime{}
	}
	return GPUTime{
		SampledAt: status.SampledAt.Time,
		Idle:      time.Duration(status.IdleMillis) * time.Millisecond,
		Busy:      time.Duration(status.BusyMillis) * time.Millisecond,
		Untouched: int(status.Untouched),
	}
}

// BookGPUTimes brings runs that the ledger has up to their agents' latest sums. The map goes by the claims' keys.
func (l *Ledger) BookGPUTimes(ctx context.Context, times map[types.UID]GPUTime) error {
	if len(times) == 0 {
		return nil
	}
	return l.write(ctx, func(v View) error {
		return v.bookGPUTimes(times)
	})
}

// bookGPUTimes never goes back, as a claim's status can be older than what its agent has said since.
func (v View) bookGPUTimes(times map[types.UID]GPUTime) error {
	if len(times) == 0 {
		return nil
	}
	statement, err := v.tx.PrepareContext(v.ctx, `
		UPDATE runs SET sampled_at = ?1, gpu_idle = ?2, gpu_busy = ?3, untouched_gpus = ?4
		WHERE claim_uid = ?5 AND orphan = '' AND sampled_at < ?1 AND gpu_idle <= ?2 AND gpu_busy <= ?3`)
	if err != nil {
		return err
	}
	defer statement.Close()

	for claim, sums := range times {
		_, err := statement.ExecContext(v.ctx, unixMillis(sums.SampledAt), durationMillis(sums.Idle), durationMillis(sums.Busy), sums.Untouched, claim)
		if err != nil {
			return err
		}
	}
	return nil
}

func gpuTimesOf(runs []Run) map[types.UID]GPUTime {
	times := map[types.UID]GPUTime{}
	for i := range runs {
		if !runs[i].GPUTime.SampledAt.IsZero() {
			times[runs[i].Claim] = runs[i].GPUTime
		}
	}
	return times
}

const gpuHistoryQuery = "SELECT sampled_at, gpu_idle, gpu_busy FROM gpu_history WHERE run = ? ORDER BY sampled_at"

func (r *Run) readGPUHistory(ctx context.Context, query *sql.Stmt) error {
	if !r.GPUTime.SampledAt.Truncate(time.Hour).After(r.Start) {
		// All of the run's samples are from its first hour.
		return nil
	}
	rows, err := query.QueryContext(ctx, r.id)
	if err != nil {
		return err
	}
	defer rows.Close()

	for rows.Next() {
		var sums GPUTime
		if err := rows.Scan((*unixMillis)(&sums.SampledAt), (*durationMillis)(&sums.Idle), (*durationMillis)(&sums.Busy)); err != nil {
			return err
		}
		r.gpuHistory = append(r.gpuHistory, sums)
	}
	return rows.Err()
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
