// Package lifecycle holds the rules that placement, claims and vnode must agree on:
// what a Pod still wants, and what its claims mean for it. It reads the objects alone.
//
// Several questions sound alike:
//
//	machine.Ran     Has this claim's workload started, or may it have?
//	IsRun           Does that count as a run of this Pod, so that the Pod must not fail over?
//	Claims.Current  Which is the Pod's newest run?
//	Restarts        Does the Pod's restart policy ask for another run after this one?
//	AwaitsInstance  Has a bound Pod been told that it needs another machine?
//	Restarting      Has it had a run before that?
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// RefOf returns the key under which the controllers queue a Pod.
func RefOf(pod *corev1.Pod) v1alpha1.PodRef {
	return v1alpha1.PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// Gate returns Nebula's scheduling gate.
func Gate() corev1.PodSchedulingGate { return corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate} }

// Gated reports whether Nebula's gate holds the Pod.
func Gated(pod *corev1.Pod) bool { return slices.Contains(pod.Spec.SchedulingGates, Gate()) }

// Bound reports whether the scheduler has given the Pod a Node.
func Bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// Terminal reports whether the Pod has ended for good.
func Terminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Condition returns one of the Pod's conditions, or nil.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	at := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == kind })
	if at < 0 {
		return nil
	}
	return &pod.Status.Conditions[at]
}

// Stop says why nothing may run for the Pod any more. It has no reason if the Pod may go on.
// A nil Pod is gone. The claim is the Pod's latest, and may be nil.
func Stop(pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) machine.Stop {
	if pod == nil || pod.DeletionTimestamp != nil {
		return machine.Stop{Reason: v1alpha1.ReasonPodDeleted, Message: "the Pod was deleted"}
	}
	if Terminal(pod) {
		return machine.Stop{Reason: v1alpha1.ReasonPodFinished, Message: "the Pod has ended"}
	}
	if claim != nil && machine.GaveUp(claim.Status) {
		return machine.Stop{Reason: claim.Status.Reason, Message: claim.Status.Message}
	}
	if deadline, set := deadline(pod); set && !now.Before(deadline) {
		return machine.Stop{Reason: v1alpha1.ReasonDeadlineExceeded, Message: "the Pod ran for longer than its activeDeadlineSeconds"}
	}
	if expiry, set := Expiry(pod, claim); set && !now.Before(expiry) {
		message := "the Pod reached its maximum lifetime of " + Lifetime(pod, claim).String()
		return machine.Stop{Reason: v1alpha1.ReasonMaxLifetime, Message: message}
	}
	return machine.Stop{}
}

// NeedsInstance reports whether the Pod waits for an instance: behind Nebula's gate alone, or on its Node.
func NeedsInstance(pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) bool {
	if Stop(pod, claim, now).Reason != "" {
		return false
	}
	onlyOurGate := Gated(pod) && len(pod.Spec.SchedulingGates) == 1
	return onlyOurGate || AwaitsInstance(pod)
}

// Annotate tells the Pod's readers where it runs, and at which price.
func Annotate(pod *corev1.Pod, claim *v1alpha1.NodeClaim) {
	kube.Annotate(&pod.ObjectMeta, v1alpha1.CapacityTypeAnnotation, string(claim.Spec.CapacityType))
	kube.Annotate(&pod.ObjectMeta, v1alpha1.RegionAnnotation, claim.Spec.Region)
	kube.Annotate(&pod.ObjectMeta, v1alpha1.InstanceIDAnnotation, claim.Status.InstanceID)
	kube.Annotate(&pod.ObjectMeta, v1alpha1.EndpointAnnotation, claim.Status.Endpoint)
	kube.Annotate(&pod.ObjectMeta, v1alpha1.PriceAnnotation, claim.Price())
}

// AnnotateCost tells the readers of a Pod that has ended what it has cost.
func AnnotateCost(pod *corev1.Pod, claims Claims, now time.Time) {
	cost, known := claims.Cost(now)
	if !known {
		// The Pod may have been copied from one that had a cost.
		delete(pod.Annotations, v1alpha1.CostAnnotation)
		return
	}
	kube.Annotate(&pod.ObjectMeta, v1alpha1.CostAnnotation, cost.String())
}
