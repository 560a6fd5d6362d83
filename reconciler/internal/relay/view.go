package relay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// View is one claim's relays at one moment. There is more than one only while an old one is being replaced.
type View struct {
	// relays has the one first that serves the Pod best.
	relays []corev1.Pod
	// failure is why the controller last could not set one up.
	failure string
}

// NewView takes a claim's relays in any order.
func NewView(relays ...corev1.Pod) View {
	slices.SortFunc(relays, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(&a), rank(&b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return View{relays: relays}
}

// rank keeps the Pod on an evicted relay until its successor is ready.
func rank(relay *corev1.Pod) int {
	switch {
	case isReady(relay) && isLive(relay):
		return 0
	case isReady(relay):
		return 1
	case isLive(relay):
		return 2
	default:
		return 3
	}
}

// isLive reports whether a relay is here to stay.
func isLive(relay *corev1.Pod) bool {
	return relay.DeletionTimestamp == nil && !lifecycle.Terminal(relay)
}

// isReady reports whether a relay has its link.
func isReady(relay *corev1.Pod) bool {
	ready := lifecycle.Condition(relay, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue && !lifecycle.Terminal(relay) && relay.Status.PodIP != ""
}

// live returns the relay that is to be kept, or nil.
func (v View) live() *corev1.Pod {
	for i := range v.relays {
		if isLive(&v.relays[i]) {
			return &v.relays[i]
		}
	}
	return nil
}

func (v View) has(name string) bool {
	return slices.ContainsFunc(v.relays, func(relay corev1.Pod) bool { return relay.Name == name })
}

// Addresses returns the IPs that the Pod is to show. A relay that is going counts only while it serves, as its IPs may pass to a stranger.
func (v View) Addresses() []corev1.PodIP {
	if !v.Ready() && v.live() == nil {
		return nil
	}
	return slices.Clone(v.relays[0].Status.PodIPs)
}

// Ready reports whether connections to those addresses reach the Pod's agent.
func (v View) Ready() bool { return len(v.relays) > 0 && isReady(&v.relays[0]) }

// Running reports whether a relay runs, and lacks at most its machine.
func (v View) Running() bool {
	relay := v.live()
	if relay == nil || v.failure != "" || relay.Status.Phase != corev1.PodRunning || relay.Status.PodIP == "" {
		return false
	}
	return !slices.ContainsFunc(relay.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool { return container.State.Running == nil })
}

// Since is when a node took the relay that is to stay. It is zero before that.
func (v View) Since() time.Time {
	relay := v.live()
	if relay == nil || relay.Status.StartTime == nil {
		return time.Time{}
	}
	return relay.Status.StartTime.Time
}

// Obstacle says what keeps a relay from running. It is empty if one runs, or is only starting.
func (v View) Obstacle() string {
	switch relay := v.live(); {
	case v.failure != "":
		return v.failure
	case relay != nil:
		return inert.Message(obstacleOf(relay))
	case len(v.relays) > 0 && lifecycle.Terminal(&v.relays[0]):
		return inert.Message("it has ended: " + cmp.Or(v.relays[0].Status.Message, string(v.relays[0].Status.Phase)))
	default:
		return ""
	}
}

func obstacleOf(relay *corev1.Pod) string {
	scheduled := lifecycle.Condition(relay, corev1.PodScheduled)
	if scheduled != nil && scheduled.Status == corev1.ConditionFalse && relay.Status.PodIP == "" {
		return "it cannot be scheduled: " + scheduled.Message
	}
	for _, container := range relay.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" {
			return strings.TrimSuffix("it cannot start: "+waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return ""
}

// Overdue is empty unless a relay has been starting for too long. Only its Events say why, as for a node that is out of addresses.
func (v View) Overdue(now time.Time) string {
	const usualStart = time.Minute
	relay := v.live()
	if relay == nil || v.Running() || now.Sub(relay.CreationTimestamp.Time) < usualStart {
		return ""
	}
	return fmt.Sprintf("it is slow to start; `kubectl -n %s describe pod %s` says why", v1alpha1.Namespace, relay.Name)
}

// WhyUnready is for the condition of a Pod whose containers are ready. It is empty if the relay is too.
func (v View) WhyUnready() string {
	switch {
	case v.Ready():
		return ""
	case v.Running():
		return fmt.Sprintf("the Pod's relay has no link to its machine; `kubectl -n %s logs %s` says why", v1alpha1.Namespace, v.live().Name)
	default:
		return strings.TrimSuffix("the Pod's relay does not run: "+v.Obstacle(), ": ")
	}
}
