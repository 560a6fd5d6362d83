package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// OwnLifetime returns the Pod's max-lifetime, or 0 if it has none.
func OwnLifetime(pod *corev1.Pod) (time.Duration, error) {
	text, set := pod.Annotations[v1alpha1.MaxLifetimeAnnotation]
	if !set {
		return 0, nil
	}
	lifetime, err := time.ParseDuration(text)
	if err != nil || lifetime < time.Second {
		return 0, fmt.Errorf("the annotation %s is %q: write a duration from 1s, such as 90m or 12h", v1alpha1.MaxLifetimeAnnotation, text)
	}
	return lifetime, nil
}

// Lifetime is the shorter of the Pod's own and the one that its claim has from the pool, or 0.
func Lifetime(pod *corev1.Pod, claim *v1alpha1.NodeClaim) time.Duration {
	// Admission refuses a bad annotation, and a typo in a later edit must not end the Pod.
	own, _ := OwnLifetime(pod)
	if claim == nil || claim.Spec.MaxLifetime == nil {
		return own
	}
	return waits.Soonest(own, claim.Spec.MaxLifetime.Duration)
}

// Expiry returns when the Pod's lifetime runs out, if it has one and has started.
func Expiry(pod *corev1.Pod, claim *v1alpha1.NodeClaim) (time.Time, bool) {
	lifetime := Lifetime(pod, claim)
	switch {
	case lifetime == 0:
		return time.Time{}, false
	case claim != nil && claim.Spec.RestartCount == 0 && claim.Status.StartedAt != nil && !machine.FailedStart(claim.Status):
		// The Pod has its start time only once it is bound, and only to the second.
		return claim.Status.StartedAt.Add(lifetime), true
	case pod.Status.StartTime != nil:
		return pod.Status.StartTime.Add(lifetime), true
	default:
		return time.Time{}, false
	}
}

// deadline returns when activeDeadlineSeconds runs out, if the Pod has that and has started.
func deadline(pod *corev1.Pod) (time.Time, bool) {
	if pod.Spec.ActiveDeadlineSeconds == nil || pod.Status.StartTime == nil {
		return time.Time{}, false
	}
	return pod.Status.StartTime.Add(ActiveDeadline(pod)), true
}

// EndsAt returns when the Pod's deadline or its lifetime runs out, whichever comes first. It is zero if the Pod has neither.
func EndsAt(pod *corev1.Pod, claim *v1alpha1.NodeClaim) time.Time {
	at, set := deadline(pod)
	if !set && pod.Spec.ActiveDeadlineSeconds != nil && claim.Status.StartedAt != nil {
		// The Pod is about to get this start time.
		at = claim.Status.StartedAt.Truncate(time.Second).Add(ActiveDeadline(pod))
	}
	if expiry, limited := Expiry(pod, claim); limited && (at.IsZero() || expiry.Before(at)) {
		return expiry
	}
	return at
}

// ActiveDeadline returns the Pod's activeDeadlineSeconds, or 0 if it has none.
func ActiveDeadline(pod *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0)) * time.Second
}

// TimeLeft is the time until the Pod's deadline or its lifetime runs out. It is 0 if neither lies ahead.
func TimeLeft(pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) time.Duration {
	var left time.Duration
	if deadline, set := deadline(pod); set {
		left = waits.Soonest(left, deadline.Sub(now))
	}
	if expiry, set := Expiry(pod, claim); set {
		left = waits.Soonest(left, expiry.Sub(now))
	}
	return left
}

// GracePeriod is the time that the Pod asks for to shut down.
func GracePeriod(pod *corev1.Pod) time.Duration {
	// The cap keeps a huge value from overflowing a Duration.
	const year = 365 * 24 * 60 * 60
	seconds := cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)
	return time.Duration(min(ptr.Deref(seconds, 0), year)) * time.Second
}
