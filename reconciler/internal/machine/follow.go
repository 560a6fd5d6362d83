package machine

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// follow keeps up with an instance that nobody wants to end: from Unconfirmed, Queued, Running or Missing.
func (t *transition) follow() (Action, time.Duration) {
	switch t.facts.Answer.Kind {
	case Unasked:
		return Get, 0
	case Failed:
		return Wait, waits.Soonest(t.facts.Recheck, t.facts.Pod.TimeLeft)
	case NotFound:
		return t.followMissing()
	default:
		return t.followFound()
	}
}

func (t *transition) followFound() (Action, time.Duration) {
	t.record(t.facts.Answer.Record)
	switch {
	case t.status.State == v1alpha1.StateEnded:
		return Wait, 0
	case t.status.State == v1alpha1.StateStopping:
		// The result is stored before the instance is ended, as some providers drop it with the instance.
		return Wait, t.facts.Provider.PollInterval
	case t.rebooted():
		return Get, 0
	case !Ran(t.status) && t.hasAgent():
		return t.awaitAgent()
	case !Ran(t.status) || t.awaitsReceipt():
		return t.awaitStart()
	case t.needsNotices():
		return t.askForNotices()
	case t.facts.ListingDown:
		return Wait, waits.Soonest(t.facts.Recheck, t.facts.Pod.TimeLeft)
	default:
		return Wait, t.facts.Pod.TimeLeft
	}
}

func (t *transition) followMissing() (Action, time.Duration) {
	if t.mayResend() {
		return t.resend()
	}
	// A provider may overlook a new instance for as long as its lag. That is normal, and not worth a write.
	if t.status.InstanceID != "" && t.now.Sub(t.missingSince()) >= t.facts.Provider.Lag {
		t.status.State = v1alpha1.StateMissing
	}
	return t.settle(t.facts.Provider.Settle())
}
