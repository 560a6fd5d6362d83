package machine

import (
	"cmp"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// OverLimitGrace keeps a Pod from outlasting a budget, a lifetime or its idle time by a long grace period.
const OverLimitGrace = 5 * time.Minute

// stop decides that the attempt must end. The first reason stays.
func (t *transition) stop(reason v1alpha1.Reason, message string) {
	status := &t.status
	switch status.State {
	case v1alpha1.StateStopping, v1alpha1.StateEnded:
	case v1alpha1.StatePending, v1alpha1.StateThrottled:
		t.end(reason, message, t.now)
	default:
		status.State = v1alpha1.StateStopping
		status.Reason = reason
		status.Message = message
		// A Pod's deletionTimestamp includes its grace period, and does not move if the manager was down.
		status.DueAt = Stamp(cmp.Or(t.facts.Pod.DeleteBy, t.now.Add(Grace(*status, t.facts.Pod))))
	}
}

// Grace is the time that the claim's workload gets to shut down.
func Grace(status v1alpha1.NodeClaimStatus, pod Pod) time.Duration {
	switch {
	case WorkloadState(status) != v1alpha1.WorkloadStarted && !UnderAgent(status):
		return 0
	case status.Reason == v1alpha1.ReasonBudgetExhausted || status.Reason == v1alpha1.ReasonIdleTimeout:
		return min(pod.Grace, OverLimitGrace)
	default:
		return pod.Grace
	}
}

// shortenGrace brings DueAt forward if a budget or a lifetime has cut the grace period since the stop.
func (t *transition) shortenGrace() {
	status := &t.status
	due := t.now.Add(Grace(*status, t.facts.Pod))
	if WorkloadState(*status) == v1alpha1.WorkloadStarted && due.Before(timeOf(status.DueAt)) {
		status.DueAt = Stamp(due)
	}
}

// terminate moves on from Stopping. It asks for the end on every pass, and believes only the provider's record.
func (t *transition) terminate() (Action, time.Duration) {
	answer := t.facts.Answer
	termination := t.facts.Termination
	if answer.hasRecord() {
		t.record(answer.Record)
	}
	t.shortenGrace()

	switch {
	case t.status.State == v1alpha1.StateEnded:
		return Wait, 0
	case t.mustStoreFirst():
		return Wait, t.facts.Provider.PollInterval
	case !termination.Sent && t.graceLeft() > 0:
		return t.awaitGrace()
	case !termination.Sent && (!Ran(t.status) || t.lacksCause()) && (answer.Kind == Unasked || answer.Kind == Listed):
		// The workload may have started since the last look, or a preemption may show, and Terminate may remove all trace of that.
		return Get, 0
	case !termination.Sent && t.awaitsCause():
		return Wait, t.facts.Provider.PollInterval
	case !termination.Sent:
		return Terminate, 0
	case answer.Kind == Unasked:
		return Get, 0
	case termination.Err != nil || answer.Kind == Failed:
		return Wait, t.facts.Recheck
	case answer.hasRecord():
		return Wait, t.facts.Provider.PollInterval
	case t.status.InstanceID != "":
		// No launch can still be on its way, so the provider's lag is the whole window.
		return t.settle(t.facts.Provider.Lag)
	default:
		return t.settle(t.facts.Provider.Settle())
	}
}

// mustStoreFirst reports whether the status has news that a crash after Terminate would lose. A provider
// may drop the start and the result with the instance, and not every reason can be found again.
// It need only look at this call of Next, as any earlier call with such news would have ended the pass.
func (t *transition) mustStoreFirst() bool {
	newBilling := t.before.StartedAt == nil && t.status.StartedAt != nil
	newStart := !Ran(t.before) && Ran(t.status)
	newResult := t.before.FinishedAt == nil && t.status.FinishedAt != nil
	newDoubt := !t.before.EndEstimated && t.status.EndEstimated
	newReason := t.before.Reason != t.status.Reason && !reasons.Of(t.status.Reason).Rediscoverable
	return newBilling || newStart || newResult || newDoubt || newReason
}

// end takes the time at which billing ended. With status.EndEstimated, it is the time by which billing had ended.
func (t *transition) end(reason v1alpha1.Reason, message string, at time.Time) {
	status := &t.status
	status.State = v1alpha1.StateEnded
	status.Reason = reason
	status.Message = message
	status.EndedAt = Stamp(at)
	t.giveUpIfLastStart()
	for i := range status.Workload.Containers {
		if container := &status.Workload.Containers[i]; container.State == v1alpha1.ContainerRunning {
			endContainer(container)
		}
	}
	// The address may go to someone else.
	status.Endpoint = ""
	status.Agent = v1alpha1.AgentStatus{BootID: status.Agent.BootID}
	if seen := t.lastSeen(); status.EndEstimated && !seen.IsZero() {
		status.LastSeenAt = Stamp(seen)
	}
}
