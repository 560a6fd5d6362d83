package lifecycle

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// The fields by which the manager's cache selects claims.
const (
	KeyField = "key"
	// KeyGenerationField is empty for a claim with no agent.
	KeyGenerationField = "spec.agent.keyGeneration"
)

// Claims are one Pod's attempts, oldest first.
type Claims []v1alpha1.NodeClaim

// ClaimsOf asks the API server for a Pod's attempts.
func ClaimsOf(ctx context.Context, reader client.Reader, pod types.UID) (Claims, error) {
	var list v1alpha1.NodeClaimList
	err := reader.List(ctx, &list, client.MatchingFields{"spec.podRef.uid": string(pod)})
	return InOrder(list.Items), err
}

// InOrder sorts one Pod's attempts in place.
func InOrder(claims []v1alpha1.NodeClaim) Claims {
	slices.SortFunc(claims, func(a, b v1alpha1.NodeClaim) int { return cmp.Compare(a.Spec.Attempt, b.Spec.Attempt) })
	return claims
}

// Last returns the newest attempt, or nil.
func (c Claims) Last() *v1alpha1.NodeClaim {
	if len(c) == 0 {
		return nil
	}
	return &c[len(c)-1]
}

// Before returns the attempts that are older than a claim.
func (c Claims) Before(claim *v1alpha1.NodeClaim) Claims {
	later := slices.IndexFunc(c, func(other v1alpha1.NodeClaim) bool { return other.Spec.Attempt >= claim.Spec.Attempt })
	if later < 0 {
		return c
	}
	return c[:later]
}

// AllEnded reports whether every attempt is confirmed over.
func (c Claims) AllEnded() bool {
	for i := range c {
		if !Ended(&c[i]) {
			return false
		}
	}
	return true
}

// Current returns the newest attempt that is a run of the Pod, or nil. It is the one that the Pod's status shows.
func (c Claims) Current(pod *corev1.Pod) *v1alpha1.NodeClaim {
	for i := range slices.Backward(c) {
		if IsRun(&c[i], pod) {
			return &c[i]
		}
	}
	return nil
}

// Connected returns the newest attempt whose agent has had its handshake, or nil. The Pod's gate is lifted for
// such an attempt before it is a run. One that is given up while the gate still holds does not count.
func (c Claims) Connected(pod *corev1.Pod) *v1alpha1.NodeClaim {
	for i := range slices.Backward(c) {
		if machine.Connected(c[i].Status) && (c[i].Status.Reason == "" || !Gated(pod)) {
			return &c[i]
		}
	}
	return nil
}

// AllowAnother reports whether the attempts so far leave room for a new one: a failover or a restart.
func (c Claims) AllowAnother(pod *corev1.Pod) bool {
	if !c.AllEnded() {
		return false
	}
	current := c.Current(pod)
	if current == nil {
		return true
	}
	// A restart must stay on the Pod's Node, so it waits until the Pod has one.
	return Bound(pod) && Restarts(current, pod)
}

// NextRestartCount returns the least that RestartCount can be in the Pod's next run.
func (c Claims) NextRestartCount(pod *corev1.Pod) int32 {
	var next int32
	if last := c.Last(); last != nil {
		next = RestartCount(last)
		if IsRun(last, pod) {
			next++
		}
	}
	// Someone may have deleted the latest claims. The Pod then has the only record of their runs.
	return max(next, ResultsShown(pod))
}

// FailedStarts counts the attempts since the Pod's last run that were billed, and never started.
func (c Claims) FailedStarts(pod *corev1.Pod) int32 {
	last := c.Last()
	switch {
	case last == nil || IsRun(last, pod):
		return 0
	case machine.FailedStart(last.Status):
		return last.Spec.FailedStarts + 1
	default:
		return last.Spec.FailedStarts
	}
}

// Has reports whether one of the attempts has the key.
func (c Claims) Has(key types.UID) bool {
	return slices.ContainsFunc(c, func(claim v1alpha1.NodeClaim) bool { return claim.Key() == key })
}

// Ended reports whether nothing runs for the claim, or ever will. It reads the phase,
// which a claim has even before its state is stored.
func Ended(claim *v1alpha1.NodeClaim) bool { return claim.Status.Phase == v1alpha1.Terminated }

// IsRun reports whether the attempt counts as a run of the Pod's container, and so
// gives the Pod a result. After any other attempt, the Pod fails over.
func IsRun(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	if !machine.Ran(claim.Status) {
		return false
	}
	// A Pod that always restarts would run again in any case. A run that nobody
	// saw is no reason to tie that Pod to the provider which lost it.
	unseen := Ended(claim) && machine.WorkloadState(claim.Status) == v1alpha1.WorkloadStartSent && !machine.Connected(claim.Status)
	return !unseen || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

// Restarts reports whether the Pod's restart policy asks for another run after an ended one.
func Restarts(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	if reasons.Of(claim.Status.Reason).NoRestart {
		return false
	}
	switch pod.Spec.RestartPolicy {
	case corev1.RestartPolicyAlways:
		return true
	case corev1.RestartPolicyOnFailure:
		// A workload that was not seen to finish may have succeeded, and must not run twice.
		finished := machine.WorkloadState(claim.Status) == v1alpha1.WorkloadFinished
		return finished && claim.Status.Reason != v1alpha1.ReasonCompleted && !lostHandover(claim, pod)
	default:
		return false
	}
}

// RestartCount returns the sum of the restart counts of the Pod's containers on the claim's machine.
// It is higher on each new machine, so it puts a Pod's runs in order.
func RestartCount(claim *v1alpha1.NodeClaim) int32 {
	if len(claim.Status.Workload.Containers) == 0 {
		return claim.Spec.RestartCount
	}
	var sum int32
	for _, container := range claim.Status.Workload.Containers {
		sum += container.RestartCount
	}
	return sum
}
