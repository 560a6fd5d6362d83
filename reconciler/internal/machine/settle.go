package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// settle ends the attempt once the provider has said "not found" for the whole window.
func (t *transition) settle(window time.Duration) (Action, time.Duration) {
	goneBy := t.missingSince()
	if rest := goneBy.Add(window).Sub(t.now); rest > 0 {
		return Wait, waits.Soonest(rest, t.facts.Provider.PollInterval)
	}

	t.takeLastWord()
	status := &t.status
	// Nobody saw how the workload ended, and the provider may have forgotten.
	resultUnknown := status.FinishedAt == nil && (t.unobservedGap() || t.vanishedWhileStarting())
	switch {
	case resultUnknown && !Ran(*status):
		status.Workload.State = v1alpha1.WorkloadStartSent
		status.Reason = v1alpha1.ReasonLost
		status.Message = "the container may have run unwatched, and the provider keeps no record of it"
	case resultUnknown:
		// The workload does not become Finished, as it may have succeeded.
		status.Reason = cmp.Or(status.Reason, v1alpha1.ReasonLost)
		status.Message = cmp.Or(status.Message, "the instance ended unwatched, and the provider keeps no record of its result")
	default:
		t.finishWorkload()
		status.Reason, status.Message = t.reasonForAbsence()
	}

	if status.StartedAt != nil || Ran(*status) {
		// The ledger then books the run with bounds for its end.
		status.EndEstimated = true
	}
	t.end(status.Reason, status.Message, goneBy)
	return Wait, 0
}

// vanishedWhileStarting reports whether someone else removed a machine whose container could have started at any moment.
func (t *transition) vanishedWhileStarting() bool {
	// An agent starts nothing by itself.
	return !t.hasAgent() && t.status.StartedAt != nil && !Ran(t.status) && t.status.State != v1alpha1.StateStopping
}

// reasonForAbsence says why an instance is gone that cannot have ended by itself unseen.
func (t *transition) reasonForAbsence() (v1alpha1.Reason, string) {
	status := t.status
	switch {
	case status.Reason != "":
		return status.Reason, status.Message
	case Ran(status):
		return v1alpha1.ReasonLost, "the provider no longer has the instance"
	case status.Launch.Refusal != "":
		return status.Launch.Refusal, status.Launch.Message
	default:
		return v1alpha1.ReasonNeverStarted, strings.TrimSuffix("no instance came of the launch: "+status.Launch.Message, ": ")
	}
}

// missingSince is the start of the settle window. Each launch starts the window again.
func (t *transition) missingSince() time.Time {
	return latest(t.facts.History.MissingSince, t.facts.Call.RepliedAt)
}
