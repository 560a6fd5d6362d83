package lifecycle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// The functions here say what a Pod has been told so far. That is a receipt: a claim is not removed, and
// the next run is not launched, until the Pod has the last one's result, and no run is numbered twice.
// They never say where a claim stands. Only the claim's own status does.

// AwaitingInstance is the message of a container that waits for a new machine, and not for a restart in place.
const AwaitingInstance = "waiting for a new instance"

// Containers returns the statuses of the Pod's init containers and then of its others. There are none before it has a machine.
func Containers(pod *corev1.Pod) []*corev1.ContainerStatus {
	var all []*corev1.ContainerStatus
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			all = append(all, &statuses[i])
		}
	}
	return all
}

// Container returns the status of one of the Pod's containers, or nil.
func Container(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for _, container := range Containers(pod) {
		if container.Name == name {
			return container
		}
	}
	return nil
}

// AwaitsInstance reports whether the Pod shows that it waits for a new machine at its Node's provider.
func AwaitsInstance(pod *corev1.Pod) bool {
	return !Terminal(pod) && slices.ContainsFunc(Containers(pod), awaitsInstance)
}

func awaitsInstance(container *corev1.ContainerStatus) bool {
	return container.State.Waiting != nil && container.State.Waiting.Message == AwaitingInstance
}

// LastResult returns the end of the Pod's last run, while the Pod is between two. Otherwise it returns nil.
func LastResult(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	for _, container := range slices.Backward(Containers(pod)) {
		if last := container.LastTerminationState.Terminated; last != nil && awaitsInstance(container) {
			return last
		}
	}
	return nil
}

// Restarting reports whether the Pod shows that it is between two runs.
func Restarting(pod *corev1.Pod) bool { return LastResult(pod) != nil }

// RestartsShown is the sum of the restart counts in the Pod's status.
func RestartsShown(pod *corev1.Pod) int32 {
	var sum int32
	for _, container := range Containers(pod) {
		sum += container.RestartCount
	}
	return sum
}

// ResultsShown is above the RestartCount of each claim whose result a Pod that goes on has been given.
func ResultsShown(pod *corev1.Pod) int32 {
	if Restarting(pod) {
		return RestartsShown(pod) + 1
	}
	return RestartsShown(pod)
}

// NextContainers returns the Pod's containers as they stand at the start of a new machine.
// A main one that has succeeded for good is Terminated, and is not run again.
func NextContainers(pod *corev1.Pod) []v1alpha1.ContainerStatus {
	var next []v1alpha1.ContainerStatus
	for i, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		container := v1alpha1.ContainerStatus{Name: spec.Name, State: v1alpha1.ContainerWaiting}
		if shown := Container(pod, spec.Name); shown != nil {
			container.RestartCount = shown.RestartCount
			switch {
			case shown.State.Terminated != nil && i < len(pod.Spec.InitContainers) && AwaitsInstance(pod):
				// What an init container has prepared is gone with its machine.
				container.RestartCount++
			case shown.State.Terminated != nil:
				container.State = v1alpha1.ContainerTerminated
			case shown.LastTerminationState.Terminated != nil:
				container.RestartCount++
			}
		}
		next = append(next, container)
	}
	return next
}

// Shows reports whether an instance is the one that the Pod's status tells of.
func Shows(pod *corev1.Pod, provider, instanceID string) bool {
	return slices.ContainsFunc(Containers(pod), func(container *corev1.ContainerStatus) bool {
		return strings.HasPrefix(container.ContainerID+"/", ContainerID(provider, instanceID)+"/")
	})
}

// ContainerID is an instance's name in a Pod's status. Under the agent, a slash and the name of one run of one container follow.
func ContainerID(provider, instanceID string) string { return provider + "://" + instanceID }
