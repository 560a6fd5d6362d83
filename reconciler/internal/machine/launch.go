package machine

import (
	"cmp"
	"errors"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// maxUnanswered bounds the resends to an idempotent provider, so that one which
// only ever fails is left for the next offer.
const maxUnanswered = 3

// maxOfferAge is how long a claim's offer holds while it waits for its relay. The Pod's next claim goes by the pool and the prices of its own time.
const maxOfferAge = 15 * time.Minute

// launch moves on from Pending or Throttled, where no instance exists.
func (t *transition) launch() (Action, time.Duration) {
	retryAt := timeOf(t.status.Launch.RetryAt)
	switch {
	case !t.facts.Enabled:
		t.stop(v1alpha1.ReasonSuperseded, t.facts.Spec.Provider+" is not in the manager's --providers")
		return Wait, 0
	case t.status.State == v1alpha1.StateThrottled && latest(retryAt, t.now).After(t.launchDeadline()):
		t.stop(v1alpha1.ReasonThrottled, t.status.Launch.Message)
		return Wait, 0
	case t.now.Before(retryAt):
		return Wait, retryAt.Sub(t.now)
	case t.facts.Spec.HasRelay() && t.status.State == v1alpha1.StatePending && t.now.Sub(t.facts.CreatedAt) > maxOfferAge:
		t.stop(v1alpha1.ReasonSuperseded, "the offer has grown old while the claim waited for its relay")
		return Wait, 0
	case t.facts.ShuttingDown || t.facts.AwaitsRelay():
		return Wait, t.facts.Recheck
	case t.facts.Volumes.Pending:
		return t.awaitVolumes()
	case !t.facts.Preparation.Done:
		return Prepare, 0
	case t.facts.Preparation.Obstacle != "":
		t.stop(v1alpha1.ReasonSuperseded, t.facts.Preparation.Obstacle)
		return Wait, 0
	default:
		return t.send()
	}
}

// awaitVolumes gives a provider as long to make a volume as to find a machine.
func (t *transition) awaitVolumes() (Action, time.Duration) {
	left := t.launchDeadline().Sub(t.now)
	switch refusal := t.facts.Volumes.Refusal; {
	case refusal.Reason != "":
		t.stop(refusal.Reason, refusal.Message)
		return Wait, 0
	case left <= 0:
		t.stop(v1alpha1.ReasonLaunchTimeout, "no volume within the pool's launchTimeout of "+t.launchTimeout().String())
		return Wait, 0
	default:
		return Wait, min(left, t.facts.Recheck)
	}
}

// mayResend reports whether a second launch is sure not to make a second run, and may do better than the last.
func (t *transition) mayResend() bool {
	launch := t.status.Launch
	if t.status.State != v1alpha1.StateUnconfirmed || !t.facts.Provider.Idempotent || t.facts.Spec.AdoptedFrom != "" {
		return false
	}
	if t.unobservedGap() {
		// A provider that has forgotten the first instance would make another.
		return false
	}
	if launch.Unanswered >= maxUnanswered {
		return false
	}
	if launch.Refusal == v1alpha1.ReasonThrottled {
		return !timeOf(launch.RetryAt).After(t.launchDeadline())
	}
	return launch.Refusal == ""
}

// resend sends the launch again, from Unconfirmed.
func (t *transition) resend() (Action, time.Duration) {
	retryAt := timeOf(t.status.Launch.RetryAt)
	switch {
	case t.now.Before(retryAt):
		return Wait, retryAt.Sub(t.now)
	case !t.facts.Preparation.Done:
		return Prepare, 0
	case t.facts.Preparation.Obstacle != "":
		// The first call may yet prove to have worked, and that run must not be killed.
		return t.settle(t.facts.Provider.Settle())
	default:
		return t.send()
	}
}

func (t *transition) send() (Action, time.Duration) {
	before := t.status.Launch
	if before.SentAt == nil {
		// If no answer comes, only this account's word can show that the launch has made nothing.
		t.status.Account = t.facts.Account
	}
	t.status.State = v1alpha1.StateLaunching
	t.status.Region = t.facts.Preparation.Region
	t.status.Zone = t.facts.Preparation.Zone
	t.status.Launch = v1alpha1.LaunchStatus{
		Sent:       before.Sent + 1,
		Unanswered: before.Unanswered,
		SentAt:     cmp.Or(before.SentAt, Stamp(t.now)),
		CheckedAt:  before.CheckedAt,
	}
	return Launch, 0
}

// takeReply moves on from Launching, once no call is out.
func (t *transition) takeReply() {
	call := t.facts.Call
	launch := &t.status.Launch
	if call.Number == 0 || call.Number != launch.Sent {
		// This process did not send the call, so no reply will come.
		t.status.State = v1alpha1.StateUnconfirmed
		launch.Unanswered++
		return
	}
	if call.Err == nil {
		t.record(call.Record)
		return
	}
	if refusal, refused := errors.AsType[*providers.Refusal](call.Err); refused {
		t.takeRefusal(refusal)
		return
	}
	t.status.State = v1alpha1.StateUnconfirmed
	launch.Unanswered++
	launch.Message = call.Err.Error()
	launch.RetryAt = Stamp(call.RepliedAt.Add(t.facts.Provider.PollInterval))
}

func (t *transition) takeRefusal(refusal *providers.Refusal) {
	launch := &t.status.Launch
	launch.Refusal = v1alpha1.Reason(refusal.Kind)
	launch.Message = refusal.Message
	if refusal.Kind == providers.Throttled {
		launch.RetryAt = Stamp(t.facts.Call.RepliedAt.Add(t.throttleDelay(refusal)))
	}

	if launch.Unanswered > 0 {
		// A refusal says nothing about an earlier call that got no answer.
		t.status.State = v1alpha1.StateUnconfirmed
		return
	}
	launch.SentAt = nil
	t.status.Account = ""
	if refusal.Kind == providers.Throttled {
		t.status.State = v1alpha1.StateThrottled
		return
	}
	t.end(launch.Refusal, launch.Message, t.now)
}

// throttleDelay is the wait that the provider asked for, or else one that doubles up to
// eight polls. The jitter adds up to as much again.
func (t *transition) throttleDelay(refusal *providers.Refusal) time.Duration {
	doublings := min(t.status.Launch.Sent-1, 3)
	delay := cmp.Or(refusal.RetryAfter, t.facts.Provider.PollInterval<<doublings)
	return delay + time.Duration(t.facts.Call.Jitter*float64(delay))
}

func (t *transition) launchTimeout() time.Duration {
	return t.facts.Spec.Failover.LaunchTimeout.Duration
}

// launchDeadline is when a provider that keeps throttling is given up.
func (t *transition) launchDeadline() time.Time {
	return t.launchableSince().Add(t.launchTimeout())
}

// launchableSince leaves out the wait for a relay, which is not the provider's fault.
func (t *transition) launchableSince() time.Time {
	return latest(t.facts.CreatedAt, t.facts.Relay.Since)
}
