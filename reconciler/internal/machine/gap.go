package machine

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// unobservedGap reports whether the provider went unasked for so long that the
// instance could have run, ended and been forgotten in between.
func (t *transition) unobservedGap() bool {
	retention := t.facts.Provider.Retention
	if retention == 0 {
		return false
	}
	history := t.facts.History
	known := latest(t.storedCheck(), history.FoundAt, t.lastSeen())
	return history.FirstMissAt.Sub(known) > retention || history.LongestSilence > retention
}

// storedCheck is the time up to which any manager knows that no instance has run unseen.
func (t *transition) storedCheck() time.Time {
	return latest(t.facts.CreatedAt, timeOf(t.status.Launch.SentAt), timeOf(t.status.Launch.CheckedAt))
}

// noteCheck stores when this process last heard that the workload had not run. Without that, the next
// manager would count the time in which this one watched as a gap, and fail a Pod that never ran.
func (t *transition) noteCheck() {
	status := &t.status
	retention := t.facts.Provider.Retention
	checkedAt := latest(t.facts.History.FoundAt, t.facts.History.LastMissAt)
	age := checkedAt.Sub(t.storedCheck())
	if retention == 0 || age <= 0 || Ran(*status) || status.State == v1alpha1.StateEnded || t.unobservedGap() {
		return
	}

	// To wait in a provider's queue is normal, and must cost no write of its own.
	inQueue := status.State == v1alpha1.StateQueued || status.State == v1alpha1.StateRunning
	overdue := !inQueue && age > retention/4
	if overdue || t.facts.ShuttingDown {
		status.Launch.CheckedAt = Stamp(checkedAt)
	}
}

// lastSeen is when any manager last saw the instance running. It may be zero.
func (t *transition) lastSeen() time.Time {
	return latest(t.facts.LastSeen, timeOf(t.status.LastSeenAt))
}
