package vnode

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// The methods here say which of a Pod's containers run again on its next machine, and show that they wait for it.

// awaitNewMachine is for a Pod whose work is not done, so at least one of its containers waits.
func (s podStatus) awaitNewMachine(claim *v1alpha1.NodeClaim) {
	var first *corev1.ContainerStatus
	for _, shown := range lifecycle.Containers(s.pod) {
		if s.isFinal(shown.Name) || s.hasSucceeded(shown.Name, claim) {
			continue
		}
		if shown.State.Terminated != nil {
			shown.LastTerminationState = shown.State
		}
		first = cmp.Or(first, shown)
		awaitInstance(shown)
	}
	if first != nil && !lifecycle.Restarting(s.pod) {
		// No container had its turn. The run still counts, so one of them shows its end.
		first.LastTerminationState.Terminated = s.cutShort(claim, v1alpha1.ContainerStatus{Name: first.Name, RestartCount: first.RestartCount})
		awaitInstance(first)
	}
	s.markNotReady("ContainersNotReady")
}

// awaitFirstMachine is for a bound Pod whose machine has ended before it was told to start.
func (s podStatus) awaitFirstMachine() {
	s.addContainers()
	for _, container := range lifecycle.Containers(s.pod) {
		awaitInstance(container)
	}
	s.markNotReady("ContainersNotReady")
}

func awaitInstance(container *corev1.ContainerStatus) {
	reason := containerCreating
	if container.LastTerminationState.Terminated != nil {
		reason = crashLoopBackOff
	}
	container.State = waitingFor(reason, lifecycle.AwaitingInstance)
}

// workIsDone reports whether every main container has succeeded for good.
func (s podStatus) workIsDone(claim *v1alpha1.NodeClaim) bool {
	return !slices.ContainsFunc(s.pod.Spec.Containers, func(container corev1.Container) bool { return !s.hasSucceeded(container.Name, claim) })
}

// hasSucceeded reports whether a main container has done its work under the agent, on this machine or an earlier one.
func (s podStatus) hasSucceeded(name string, claim *v1alpha1.NodeClaim) bool {
	if claim.Spec.Agent == nil || !isMain(s.pod, name) || s.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return false
	}
	return s.isFinal(name) || lifecycle.SucceededOn(claim, name)
}

// mayRunAgain reports whether a container has exited with 0 only because it was told to stop.
func (s podStatus) mayRunAgain(container v1alpha1.ContainerStatus) bool {
	return s.successIsFinal(container.Name) && container.Exit != nil && container.Exit.Code == 0 && container.Exit.Interrupted
}

// isFinal reports whether the API server has a success of the container, which it never lets a status take back.
func (s podStatus) isFinal(name string) bool {
	stored := lifecycle.Container(s.stored, name)
	return s.successIsFinal(name) && stored != nil && stored.State.Terminated != nil && stored.State.Terminated.ExitCode == 0
}

func (s podStatus) successIsFinal(name string) bool {
	return s.pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure && !isSidecar(s.pod, name)
}
