package accrual

import (
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/catalog"
)

// Follower reads what changes in the ledger, at a cost that does not grow with its history.
// Its zero value is ready for use.
type Follower struct {
	origin    Origin
	lastRunID int64
	// open has the sums of each open run as it was last seen, by the run's id.
	open map[int64]Sums
}

// Sums are what a run has cost so far.
type Sums struct {
	Cost catalog.Money
	// IdleCost is the part of it that paid for idle GPUs.
	IdleCost catalog.Money
}

// Sums returns what the run has cost so far.
func (r Run) Sums() Sums {
	whole := r.Charge(AllTime())
	return Sums{Cost: whole.Cost, IdleCost: whole.GPUUse().IdleCost}
}

// Next calls visit with each run that is open or has ended since the last call, and with its
// sums at that call. The first call on a ledger visits only the open runs, as unchanged.
func (f *Follower) Next(v View, visit func(run Run, before Sums)) error {
	origin, err := v.origin()
	if err != nil {
		return err
	}
	lastRunID, err := v.lastRunID()
	if err != nil {
		return err
	}
	if origin.ID != f.origin.ID || !origin.RestoredAt.Equal(f.origin.RestoredAt) || lastRunID < f.lastRunID {
		// This is the first call, another ledger, a restored one or an older copy, so the follower starts afresh.
		*f = Follower{lastRunID: lastRunID}
	}

	runs, err := f.changedRuns(v)
	if err != nil {
		return err
	}
	open := map[int64]Sums{}
	for _, run := range runs {
		visit(run, f.previousSums(run))
		if !run.ended() {
			open[run.id] = run.Sums()
		}
	}

	*f = Follower{origin: origin, lastRunID: lastRunID, open: open}
	return nil
}

// changedRuns returns the runs that are new, are open, or were open at the last call.
func (f *Follower) changedRuns(v View) ([]Run, error) {
	wasOpen := slices.Collect(maps.Keys(f.open))

	const where = `id IN (
		SELECT id FROM runs WHERE id > ?
		UNION SELECT id FROM runs WHERE outcome = ''
		UNION SELECT value FROM json_each(?))`
	runs := make([]Run, 0, len(f.open))
	collect := func(run Run) { runs = append(runs, run) }
	err := v.eachShownRun(collect, where, f.lastRunID, jsonList(wasOpen))
	return runs, err
}

// previousSums are zero for a new run. An older run that the follower has not seen counts as unchanged.
func (f *Follower) previousSums(run Run) Sums {
	if sums, seen := f.open[run.id]; seen {
		return sums
	}
	if run.id > f.lastRunID {
		return Sums{}
	}
	return run.Sums()
}
