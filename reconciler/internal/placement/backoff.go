package placement

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// backoff returns when a crash stops holding the Pod: one of its owner's other Pods, or its own last run.
func (c *Controller) backoff(pod *corev1.Pod, last *v1alpha1.NodeClaim) (time.Time, PendingReason) {
	if !lifecycle.Bound(pod) {
		return c.CrashLoops.Until(pod), pendingf("BackOff", "backing off, because other Pods of %s keep failing", podspec.Owner(pod))
	}
	if last != nil && !lifecycle.IsRun(last, pod) || !lifecycle.Restarting(pod) {
		// The Pod has had its wait, before the attempt that failed.
		return time.Time{}, PendingReason{}
	}
	delay := c.Backoff.Delay(c.crashes(pod, last))
	return lastRunEnd(pod, last).Add(delay), pendingf("BackOff", "backing off for %s before the container is restarted", delay)
}

// lastRunEnd is when the container of a restarting Pod ended.
func lastRunEnd(pod *corev1.Pod, last *v1alpha1.NodeClaim) time.Time {
	if last == nil {
		// Someone has deleted the claim, so the Pod has the only record.
		return lifecycle.LastResult(pod).FinishedAt.Time
	}
	return cmp.Or(last.Status.FinishedAt, last.Status.EndedAt).Time
}

// crashes counts the Pod's runs since its last stable one, which is itself counted.
func (c *Controller) crashes(pod *corev1.Pod, last *v1alpha1.NodeClaim) int32 {
	switch {
	case !lifecycle.Restarting(pod):
		return 0
	case last == nil:
		return 1
	case !lifecycle.IsRun(last, pod):
		return last.Spec.Crashes
	case last.Status.Reason == v1alpha1.ReasonCrashLoop:
		// The agent has been through the shorter waits.
		return c.Backoff.CrashesToMax()
	case last.Status.StartedAt == nil || lastRunEnd(pod, last).Sub(machine.WorkloadStartedAt(last.Status).Time) >= c.Backoff.Stable:
		return 1
	default:
		return last.Spec.Crashes + 1
	}
}
