package claims

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// Reporter passes on what happens to claims: to failover, and to people through logs, Events and metrics.
type Reporter struct {
	Blocklist  *failover.Blocklist
	CrashLoops *failover.CrashLoops
	Events     record.EventRecorder
	Metrics    Metrics
	Clock      clock.PassiveClock
	// StuckAfter is how long past its grace period a termination counts as stuck.
	StuckAfter time.Duration

	mu       sync.Mutex
	stopping map[types.UID]*termination
}

// termination is a claim in the state Stopping, as this process has seen it.
type termination struct {
	since time.Time
	stuck bool
}

// informFailover passes on what an ended attempt means for later ones. It may be repeated.
func (r *Reporter) informFailover(claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	status := claim.Status
	// A manager may have crashed before it asked the provider at all.
	asked := status.Launch.Sent > 0 || status.InstanceID != ""
	switch {
	case machine.Ran(status) || !asked:
	case status.Zone != "" && status.Reason == v1alpha1.ReasonNoCapacity:
		r.Blocklist.SoldOut(claim.Spec, status.Zone, r.Clock.Now())
	default:
		r.Blocklist.Refused(claim.Spec, status.Reason, r.Clock.Now())
	}
	switch {
	case pod == nil || status.StartedAt == nil:
	case machine.GaveUp(status):
		r.CrashLoops.RunEnded(pod, status.Reason, 0, r.Clock.Now())
	case machine.Ran(status):
		r.CrashLoops.RunEnded(pod, status.Reason, status.EndedAt.Sub(machine.WorkloadStartedAt(status).Time), r.Clock.Now())
	}
}

// changed tells of a status that has been stored.
func (r *Reporter) changed(ctx context.Context, before, claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	status := claim.Status
	offer := ranking.NameOf(claim.Spec)
	if before.Status.StartedAt == nil && status.StartedAt != nil {
		log.FromContext(ctx).Info("Bought an instance",
			"offer", offer, "accelerator", claim.Spec.Accelerator, "usdPerHour", claim.Price(), "instance", status.InstanceID)
	}
	pulling := status.State == v1alpha1.StateRunning && !machine.Ran(status)
	if pulling && before.Status.StartedAt == nil && pod != nil {
		r.Events.Eventf(pod, corev1.EventTypeNormal, "Pulling", "%s: instance %s is billed, and is getting the image", offer, status.InstanceID)
	}
	if lifecycle.Ended(before) || !lifecycle.Ended(claim) {
		return
	}
	log.FromContext(ctx).Info("An attempt has ended", "offer", offer, "reason", status.Reason, "message", status.Message, "costUSD", status.EstimatedCostUSD)

	if !failsOver(claim, pod) {
		return
	}
	r.Metrics.launchFailures.WithLabelValues(claim.Spec.Provider, string(status.Reason)).Inc()
	if pod != nil {
		r.Events.Eventf(pod, corev1.EventTypeWarning, "LaunchFailed", "%s: %s: %s", offer, status.Reason, status.Message)
	}
}

// failsOver reports whether an ended attempt gave the Pod no run, though Nebula wanted one.
func failsOver(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	if reasons.Of(claim.Status.Reason).Origin == reasons.Withdrawn {
		return false
	}
	if pod == nil {
		return !machine.Ran(claim.Status)
	}
	return !lifecycle.IsRun(claim, pod)
}

// watchStopping warns once of an instance whose end takes too long. The time counts
// from when this process first saw the claim so, and not while no manager ran.
func (r *Reporter) watchStopping(claim *v1alpha1.NodeClaim, grace time.Duration) {
	if claim.Status.State != v1alpha1.StateStopping {
		r.notStopping(claim)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping == nil {
		r.stopping = map[types.UID]*termination{}
	}
	if r.stopping[claim.UID] == nil {
		r.stopping[claim.UID] = &termination{since: r.Clock.Now()}
	}
	watched := r.stopping[claim.UID]
	if watched.stuck || r.Clock.Since(watched.since) <= grace+r.StuckAfter {
		return
	}
	watched.stuck = true
	r.Metrics.stuck.WithLabelValues(claim.Spec.Provider).Inc()
	r.Events.Eventf(claim, corev1.EventTypeWarning, "StuckTerminating",
		"%s has not confirmed the end of the instance, which may still be billed; Nebula keeps asking", claim.Spec.Provider)
}

func (r *Reporter) notStopping(claim *v1alpha1.NodeClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if watched := r.stopping[claim.UID]; watched != nil && watched.stuck {
		r.Metrics.stuck.WithLabelValues(claim.Spec.Provider).Dec()
	}
	delete(r.stopping, claim.UID)
}
