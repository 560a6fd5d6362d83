package machine

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// startTimeout is how long a billed machine may take to start its workload. It allows for a large image.
const startTimeout = 25 * time.Minute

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
	case !Ran(t.status):
		return t.awaitStart()
	case t.facts.ListingDown:
		return Wait, waits.Soonest(t.facts.Recheck, t.facts.Pod.TimeLeft)
	default:
		return Wait, t.facts.Pod.TimeLeft
	}
}

// awaitStart gives up an instance that stays in the provider's queue, or does not start its workload.
func (t *transition) awaitStart() (Action, time.Duration) {
	deadline, message := t.startDeadline()
	if t.now.Before(deadline) {
		return Wait, waits.Soonest(deadline.Sub(t.now), t.facts.Provider.PollInterval)
	}
	if t.facts.Answer.Kind == Listed {
		// The workload may have started since the list.
		return Get, 0
	}
	t.stop(v1alpha1.ReasonLaunchTimeout, message)
	return Wait, t.facts.Provider.PollInterval
}

// startDeadline returns when the workload must have started, and what to say if it has not.
func (t *transition) startDeadline() (time.Time, string) {
	if billedSince := t.status.StartedAt; billedSince != nil {
		return billedSince.Add(startTimeout), "the workload did not start within " + startTimeout.String()
	}
	// The queue counts from the instance's own creation, as the manager may have been down before it.
	queuedSince := latest(t.facts.CreatedAt, t.facts.Answer.Record.Instance.CreatedAt)
	return queuedSince.Add(t.launchTimeout()), "no capacity within the pool's launchTimeout of " + t.launchTimeout().String()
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
