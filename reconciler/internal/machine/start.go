package machine

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

const (
	// StartTimeout is how long a billed machine may take to start its workload. It allows for a large image.
	StartTimeout = 25 * time.Minute
	// maxFailedStarts keeps a Pod whose image cannot be pulled from buying machines for ever.
	maxFailedStarts = 3
)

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
		deadline := billedSince.Add(StartTimeout)
		if t.awaitsReceipt() {
			// The start is sent again over each new link, which needs a moment.
			deadline = latest(deadline, t.facts.Link.UpSince.Add(t.facts.HandshakeTimeout))
		}
		return deadline, "the workload did not start within " + StartTimeout.String()
	}
	// The queue counts from the instance's own creation, as the manager may have been down before it.
	queuedSince := latest(t.launchableSince(), t.facts.Answer.Record.Instance.CreatedAt)
	return queuedSince.Add(t.launchTimeout()), "no capacity within the pool's launchTimeout of " + t.launchTimeout().String()
}

// giveUpIfLastStart turns the end of the Pod's last allowed failed start into the end of the Pod.
func (t *transition) giveUpIfLastStart() {
	status := &t.status
	if !FailedStart(*status) || !IsLastStart(t.facts.Spec.FailedStarts) {
		return
	}
	cause := cmp.Or(status.Message, string(status.Reason))
	status.Reason = v1alpha1.ReasonStartError
	status.Message = fmt.Sprintf("%d machines were paid for, and none started the container; the last: %s", maxFailedStarts, cause)
}

// IsLastStart reports whether a Pod that has had this many failed starts may have no other.
func IsLastStart(failedStarts int32) bool { return failedStarts+1 >= maxFailedStarts }

// FailedStart reports whether an attempt was billed, and then failed before its workload started.
func FailedStart(status v1alpha1.NodeClaimStatus) bool {
	return status.StartedAt != nil && !Ran(status) && reasons.Of(status.Reason).Origin == reasons.FailedLaunch
}

// GaveUp reports whether an attempt was the last of too many failed starts, after which the Pod fails.
func GaveUp(status v1alpha1.NodeClaimStatus) bool {
	return status.Reason == v1alpha1.ReasonStartError && !Ran(status)
}

// WorkloadStartedAt is when a workload that ran began. It is nil if nobody saw that.
func WorkloadStartedAt(status v1alpha1.NodeClaimStatus) *metav1.MicroTime {
	return cmp.Or(status.Workload.StartedAt, status.StartedAt)
}
