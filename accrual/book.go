package accrual

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// onConflict says how a run that is already booked may change.
//
// While the run is open, through only moves forward. Its true end then replaces through,
// even if that is earlier. An orphan's through is a time at which it was seen running, so
// an unknown end does not move it back.
//
// The end of a claim's run may raise its rate, by what the machine used above its request.
//
// A workload's result stays, though a claim that a restore of etcd has taken back lacks it.
//
// A run that has ended is final, so a pass that read the claim too early changes nothing.
// The exception is Vanished, which is only a guess.
const onConflict = `
ON CONFLICT DO UPDATE SET
	through = MAX(started_at, IIF(
		excluded.outcome = '' OR (orphan != '' AND excluded.latest > 0),
		MAX(through, excluded.through),
		excluded.through
	)),
	rate = IIF(kind = 'machine' AND orphan = '' AND excluded.outcome != '', MAX(rate, excluded.rate), rate),
	list_rate = IIF(kind = 'machine' AND orphan = '' AND excluded.outcome != '', MAX(list_rate, excluded.list_rate), list_rate),
	latest = excluded.latest,
	idle_from = IIF(excluded.idle_from = 0 AND exit_code IS NOT NULL, idle_from, excluded.idle_from),
	outcome = excluded.outcome,
	exit_code = COALESCE(excluded.exit_code, exit_code),
	workload_state = excluded.workload_state
WHERE outcome = '' OR outcome = 'Vanished'`

// Book writes each claim's run, as RunOf has it, and returns how many had started or ended.
func (l *Ledger) Book(ctx context.Context, now time.Time, claims ...v1alpha1.NodeClaim) (int, error) {
	// One unreadable claim must not keep the others out of the ledger.
	runs, unreadableErr := bookableRuns(claims, now)

	err := l.write(ctx, func(v View) error {
		remaining, err := v.extendOpenRuns(runs, now)
		if err != nil {
			return err
		}
		if err := v.upsert(remaining...); err != nil {
			return err
		}
		return v.bookGPUTimes(gpuTimesOf(remaining))
	})
	if err != nil {
		return 0, err
	}
	return len(runs), unreadableErr
}

// bookableRuns returns the runs that have started or ended, and an error for the claims that it could not read.
func bookableRuns(claims []v1alpha1.NodeClaim, now time.Time) ([]Run, error) {
	runs := make([]Run, 0, len(claims))
	var failures []error
	for i := range claims {
		run, err := RunOf(&claims[i], now)
		if err != nil {
			failures = append(failures, fmt.Errorf("NodeClaim %s: %w", claims[i].Name, err))
			continue
		}
		if run.Started || run.ended() {
			runs = append(runs, run)
		}
	}
	return runs, errors.Join(failures...)
}

// extendOpenRuns is the fast path for booked runs that have only grown longer. It does in
// one statement what upsert would do for them, and returns the other runs.
func (v View) extendOpenRuns(runs []Run, now time.Time) ([]Run, error) {
	var candidates []types.UID
	for i := range runs {
		if !runs[i].ended() && runs[i].IdleFrom.IsZero() {
			candidates = append(candidates, runs[i].Claim)
		}
	}
	if len(candidates) == 0 {
		return runs, nil
	}

	const extend = `
		UPDATE runs INDEXED BY open_runs SET through = MAX(through, ?)
		WHERE outcome = '' AND orphan = '' AND idle_from = 0 AND claim_uid IN (SELECT value FROM json_each(?))
		RETURNING claim_uid`
	claims, err := queryColumn[types.UID](v, extend, unixMillis(now), jsonList(candidates))
	if err != nil {
		return nil, err
	}

	extended := sets.New(claims...)
	var remaining []Run
	for i := range runs {
		if !extended.Has(runs[i].Claim) || runs[i].ended() {
			remaining = append(remaining, runs[i])
		}
	}
	return remaining, nil
}

// upsert inserts each run, or updates it as onConflict allows.
func (v View) upsert(runs ...Run) error {
	statement, err := v.prepare("INSERT INTO runs (" + runColumns + ") VALUES (" + runPlaceholders() + ")" + onConflict)
	if err != nil {
		return err
	}
	defer statement.Close()

	for i := range runs {
		if _, err := statement.ExecContext(v.ctx, runs[i].fields()...); err != nil {
			return err
		}
	}
	return nil
}
