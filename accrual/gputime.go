package accrual

import (
	"context"
	"database/sql"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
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
