package machine

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// begin gives a state to a claim that has none stored. That is a claim whose first
// launch has not returned yet, or one from a release that stored only the phase.
func (t *transition) begin() {
	status := &t.status
	status.Workload.State = WorkloadState(*status)
	switch {
	case status.Phase == v1alpha1.Terminated:
		status.State = v1alpha1.StateEnded
	case status.Phase == v1alpha1.Terminating:
		status.State = v1alpha1.StateStopping
	case status.InstanceID != "":
		status.State = t.foundState()
	case t.facts.Spec.AdoptedFrom != "":
		status.State = v1alpha1.StateUnconfirmed
	case t.facts.waitsFirst():
		status.State = v1alpha1.StatePending
	case !t.facts.CreatedHere:
		// The manager that made the claim may have sent the launch at any time since.
		status.State = v1alpha1.StateLaunching
		status.Launch.SentAt = Stamp(t.facts.CreatedAt)
		status.Account = t.facts.Spec.Account
	case t.facts.Call.Number > 0:
		status.State = v1alpha1.StateLaunching
		status.Launch.Sent = t.facts.Call.Number
		status.Launch.SentAt = Stamp(t.facts.Call.SentAt)
		status.Account = t.facts.Spec.Account
	default:
		status.State = v1alpha1.StatePending
	}
}

// WorkloadState returns the state of a claim's workload, also before the claim has one stored.
func WorkloadState(status v1alpha1.NodeClaimStatus) v1alpha1.WorkloadState {
	over := status.FinishedAt != nil || status.Phase == v1alpha1.Terminated
	switch {
	case status.Workload.State != "":
		return status.Workload.State
	case status.StartedAt != nil && over:
		return v1alpha1.WorkloadFinished
	case status.StartedAt != nil:
		return v1alpha1.WorkloadStarted
	case status.Reason == v1alpha1.ReasonLost:
		return v1alpha1.WorkloadStartSent
	default:
		return v1alpha1.WorkloadNotStarted
	}
}

// Ran reports whether the claim's workload has started, or may have.
func Ran(status v1alpha1.NodeClaimStatus) bool {
	return WorkloadState(status) != v1alpha1.WorkloadNotStarted
}

// foundState is the state of an instance that exists, and that nobody wants to end.
func (t *transition) foundState() v1alpha1.ClaimState {
	if t.status.StartedAt == nil {
		return v1alpha1.StateQueued
	}
	return v1alpha1.StateRunning
}

func phaseOf(status v1alpha1.NodeClaimStatus) v1alpha1.ClaimPhase {
	switch {
	case status.State == v1alpha1.StateEnded:
		return v1alpha1.Terminated
	case status.State == v1alpha1.StateStopping:
		return v1alpha1.Terminating
	case Ran(status) || Connected(status):
		return v1alpha1.Bound
	default:
		return v1alpha1.Provisioning
	}
}

// Stamp cuts a time to what a claim's status can hold, so that it compares equal when read back.
func Stamp(t time.Time) *metav1.MicroTime {
	return new(metav1.NewMicroTime(t.Truncate(time.Microsecond)))
}

// timeOf is zero for a field that is not set.
func timeOf(stamp *metav1.MicroTime) time.Time {
	if stamp == nil {
		return time.Time{}
	}
	return stamp.Time
}

func latest(first time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(first) {
			first = other
		}
	}
	return first
}
