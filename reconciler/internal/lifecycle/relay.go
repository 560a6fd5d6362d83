package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// drainTime is how long proxies get to stop sending to a deleted Pod. On a real node, a preStop hook has to provide that.
const drainTime = 5 * time.Second

// WantsRelay reports whether the claim has a relay, and a workload that runs or still may.
func WantsRelay(claim *v1alpha1.NodeClaim) bool {
	return claim.Spec.HasRelay() && !Ended(claim) && claim.Status.Workload.State != v1alpha1.WorkloadFinished
}

// DrainLeft is how much longer a deleted Pod that has an address must serve, before its containers are told to stop.
func DrainLeft(pod *corev1.Pod, now time.Time) time.Duration {
	if pod == nil || pod.DeletionTimestamp == nil || pod.Status.PodIP == "" {
		return 0
	}
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	deletedAt := pod.DeletionTimestamp.Add(-grace)
	// Whoever asks for a shorter grace period is in a hurry.
	return max(deletedAt.Add(min(drainTime, grace)).Sub(now), 0)
}
