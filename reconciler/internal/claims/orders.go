package claims

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// Orders tells each agent what its claim's stored status calls for: to run the Pod as it is now, or to stop it.
type Orders struct {
	// Live reads from the API server.
	Live    client.Reader
	Events  record.EventRecorder
	Backoff failover.Backoff
	Clock   clock.PassiveClock
	// Refresh is the time between reads of the ConfigMaps and Secrets that a Pod has as files. Nebula may not watch them.
	Refresh time.Duration
	// GPUSample is the time between an agent's looks at its GPUs.
	GPUSample time.Duration

	// resolved has each claim's last resolution, by its UID.
	resolved sync.Map
}

// resolution is when a Pod's references were last followed.
type resolution struct {
	at time.Time
	// These were the Pod's then.
	version     string
	labels      map[string]string
	annotations map[string]string
	// failed means that a reference was missing.
	failed bool
}

// give must follow the write of the claim's status. It returns the time until the next order may be due.
func (o *Orders) give(ctx context.Context, to *link.Link, claim *v1alpha1.NodeClaim, pod *corev1.Pod, facts machine.Facts) (time.Duration, error) {
	if to == nil || !machine.Ran(claim.Status) || to.View().Boot != claim.Status.Agent.BootID {
		return 0, nil
	}
	o.passOnEvents(to, pod)
	switch {
	case !machine.UnderAgent(claim.Status):
		return 0, nil
	case claim.Status.State == v1alpha1.StateStopping:
		if left := lifecycle.DrainLeft(pod, o.Clock.Now()); left > 0 {
			return left, nil
		}
		to.Stop(machine.Grace(claim.Status, facts.Pod))
		return 0, nil
	case pod == nil:
		return 0, nil
	}

	var wish link.Wish
	wish.Deadline, wish.DeadlineGrace = deadlineOf(pod, claim, facts.Provider.LongestRun)
	var wait time.Duration
	var err error
	wish.Pod, wait, err = o.resolveIfDue(ctx, claim, pod)
	to.Send(wish)
	return wait, err
}

// graceAtDeadline is the Pod's grace period, which may not stretch a lifetime by much.
func graceAtDeadline(pod *corev1.Pod, claim *v1alpha1.NodeClaim) time.Duration {
	if lifecycle.Lifetime(pod, claim) > 0 {
		return min(lifecycle.GracePeriod(pod), machine.OverLimitGrace)
	}
	return lifecycle.GracePeriod(pod)
}

// deadlineOf returns when the agent is to stop the Pod by itself, and with what grace period. The time is zero if never.
func deadlineOf(pod *corev1.Pod, claim *v1alpha1.NodeClaim, longestRun time.Duration) (time.Time, time.Duration) {
	deadline := lifecycle.EndsAt(pod, claim)
	grace := graceAtDeadline(pod, claim)
	if longestRun == 0 {
		return deadline, grace
	}

	// The provider would kill the machine with no notice. It may count from the launch, and only an adopted machine is older than its claim.
	began := claim.CreationTimestamp.Time
	if claim.Status.StartedAt != nil && claim.Status.StartedAt.Time.Before(began) {
		began = claim.Status.StartedAt.Time
	}
	stoppedBy := began.Add(longestRun - machine.FlushSlack)
	lastGrace := min(grace, machine.OverLimitGrace)
	if lastMoment := stoppedBy.Add(-lastGrace); deadline.IsZero() || lastMoment.Before(deadline) {
		return lastMoment, lastGrace
	}
	return deadline, min(grace, stoppedBy.Sub(deadline))
}

func (o *Orders) passOnEvents(from *link.Link, pod *corev1.Pod) {
	for _, event := range from.TakeEvents() {
		if pod != nil {
			o.Events.Event(pod, corev1.EventTypeWarning, string(event.Reason), event.Message)
		}
	}
}

// resolveIfDue returns no Pod if it has nothing new for the agent. It also returns the time until the next look.
func (o *Orders) resolveIfDue(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) (*protocol.Pod, time.Duration, error) {
	stored, _ := o.resolved.Load(claim.UID)
	last, _ := stored.(resolution)
	if wait, due := o.nextLook(last, pod); !due {
		return nil, wait, nil
	}

	resolved, err := podspec.ResolveForAgent(ctx, o.Live, pod, v1alpha1.NodeName(claim.Spec.Provider))
	missing, isMissing := errors.AsType[podspec.UnresolvedError](err)
	if err != nil && !isMissing {
		return nil, 0, err
	}
	if isMissing && !last.failed {
		o.Events.Eventf(pod, corev1.EventTypeWarning, "MissingReference", "%s; the Pod keeps the values that it has", missing)
	}
	now := resolution{version: pod.ResourceVersion, labels: pod.Labels, annotations: pod.Annotations, at: o.Clock.Now(), failed: isMissing}
	o.resolved.Store(claim.UID, now)
	wait, _ := o.nextLook(now, pod)

	// Only an agent that has a whole Pod can do with a part of one.
	if resolved == nil || isMissing && claim.Status.Workload.State == v1alpha1.WorkloadStartSent {
		return nil, wait, nil
	}
	o.complete(resolved, claim)
	return resolved, wait, nil
}

// nextLook returns a wait of zero if only a change of the Pod calls for another look.
func (o *Orders) nextLook(last resolution, pod *corev1.Pod) (wait time.Duration, due bool) {
	switch {
	case last.at.IsZero() || !maps.Equal(last.labels, pod.Labels) || !maps.Equal(last.annotations, pod.Annotations):
		return 0, true
	case last.failed || last.version != pod.ResourceVersion || podspec.HasLiveFiles(pod):
		// A restart changes the Pod, and the one after it gets new variables. An agent can restart often, so this waits too.
		wait = o.Refresh - o.Clock.Since(last.at)
		return wait, wait <= 0
	default:
		return 0, false
	}
}

// complete adds what the claim knows of the Pod's run.
func (o *Orders) complete(pod *protocol.Pod, claim *v1alpha1.NodeClaim) {
	pod.Image = (*protocol.Image)(claim.Spec.Agent.Image)
	if claim.Spec.Accelerator != "" {
		pod.GPUSample = o.GPUSample
	}
	pod.Backoff = protocol.Backoff{First: o.Backoff.First, Max: o.Backoff.Max, Stable: o.Backoff.Stable, Release: o.Backoff.Max}
	if o.Backoff.Delay(claim.Spec.Crashes) >= o.Backoff.Max {
		// The Pod has been in a crash loop before, so it gets two more tries, and not five minutes of them.
		pod.Backoff.Release = min(2*o.Backoff.First, o.Backoff.Max)
	}
	if claim.Status.Workload.State != v1alpha1.WorkloadStartSent {
		// Only the start reads these. To leave them out keeps each restart from counting as a change of the Pod.
		return
	}
	for i, container := range claim.Status.Workload.Containers {
		pod.Containers[i].RestartCount = container.RestartCount
		pod.Containers[i].Done = container.State == v1alpha1.ContainerTerminated
	}
}

func (o *Orders) forget(claim types.UID) { o.resolved.Delete(claim) }
