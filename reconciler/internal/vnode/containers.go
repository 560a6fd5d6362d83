package vnode

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// The reasons for which a container waits, in a kubelet's words.
const (
	containerCreating = "ContainerCreating"
	podInitializing   = "PodInitializing"
	crashLoopBackOff  = "CrashLoopBackOff"
)

// addContainers gives each of the Pod's containers a status, if it has none.
func (s podStatus) addContainers() {
	status := &s.pod.Status
	if len(status.ContainerStatuses) > 0 {
		return
	}
	waiting := func(spec corev1.Container) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, State: s.notBegun(), Started: new(false)}
	}
	for _, spec := range s.pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, waiting(spec))
	}
	for _, spec := range s.pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, waiting(spec))
	}
	// A kubelet lists these by name.
	slices.SortFunc(status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) })
}

// notBegun is the state of a container whose turn has not come.
func (s podStatus) notBegun() corev1.ContainerState {
	if len(s.pod.Spec.InitContainers) > 0 {
		return waitingFor(podInitializing, "")
	}
	return waitingFor(containerCreating, "")
}

func waitingFor(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// showContainers shows a run under the agent, container by container.
func (s podStatus) showContainers(claim *v1alpha1.NodeClaim) {
	for _, reported := range claim.Status.Workload.Containers {
		if shown := lifecycle.Container(s.pod, reported.Name); shown != nil {
			s.showContainer(shown, reported, claim)
		}
	}

	notYetRun := func(container corev1.ContainerStatus) bool {
		return container.State.Waiting != nil && container.LastTerminationState.Terminated == nil
	}
	if !slices.ContainsFunc(s.pod.Status.ContainerStatuses, notYetRun) {
		s.pod.Status.Phase = corev1.PodRunning
	}
	s.setCondition(corev1.PodReadyToStartContainers, corev1.ConditionTrue, "", "")
	s.showInitialized()
	s.showReadiness()
	s.showLink(claim)
}

func (s podStatus) showContainer(shown *corev1.ContainerStatus, reported v1alpha1.ContainerStatus, claim *v1alpha1.NodeClaim) {
	// Only the Pod's own status tells of a container that has succeeded on an earlier machine.
	if s.isFinal(reported.Name) && isMain(s.pod, reported.Name) && reported.Exit == nil {
		return
	}

	id := runID(claim, reported.Name, reported.RestartCount)
	shown.RestartCount = reported.RestartCount
	shown.Started = new(reported.Started)
	shown.Ready = reported.Ready
	if reported.State != v1alpha1.ContainerWaiting || reported.LastExit != nil {
		shown.ContainerID = id
		shown.ImageID = claim.Spec.Image
	}
	if reported.LastExit != nil {
		lastID := runID(claim, reported.Name, reported.RestartCount-1)
		if reported.BackoffSeconds > 0 {
			lastID = id
		}
		shown.LastTerminationState = corev1.ContainerState{Terminated: terminatedBy(reported.LastExit, lastID)}
	}

	switch {
	case s.isFinal(reported.Name) && (reported.Exit == nil || reported.Exit.Interrupted):
		// This is an init container that runs again on a new machine.
	case s.mayRunAgain(reported) && !lifecycle.Ended(claim):
		// To show its exit code of 0 would make it final.
	case reported.State == v1alpha1.ContainerRunning:
		shown.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: seconds(reported.StartedAt)}}
	case reported.State == v1alpha1.ContainerTerminated && reported.Exit != nil:
		terminate(shown, terminatedBy(reported.Exit, id))
		// A kubelet shows an init container that has done its work as ready.
		shown.Ready = reported.Exit.Code == 0 && !isMain(s.pod, reported.Name) && !isSidecar(s.pod, reported.Name)
	case reported.State == v1alpha1.ContainerTerminated:
		terminate(shown, s.cutShort(claim, reported))
	case reported.BackoffSeconds > 0:
		backoff := time.Duration(reported.BackoffSeconds) * time.Second
		shown.State = waitingFor(crashLoopBackOff, fmt.Sprintf("back-off %s restarting failed container=%s", backoff, reported.Name))
	case reported.LastExit != nil:
		shown.State = waitingFor(containerCreating, "")
	default:
		shown.State = s.notBegun()
	}
}

// runID names one run of one container.
func runID(claim *v1alpha1.NodeClaim, container string, restartCount int32) string {
	return containerID(claim) + "/" + container + "/" + strconv.Itoa(int(restartCount))
}

func terminatedBy(exit *v1alpha1.ContainerExit, id string) *corev1.ContainerStateTerminated {
	return &corev1.ContainerStateTerminated{
		ContainerID: id,
		ExitCode:    exit.Code,
		Reason:      exit.Reason,
		Message:     exit.Message,
		StartedAt:   seconds(exit.StartedAt),
		FinishedAt:  seconds(exit.FinishedAt),
	}
}

// cutShort is the end of a container that went with its machine.
func (s podStatus) cutShort(claim *v1alpha1.NodeClaim, container v1alpha1.ContainerStatus) *corev1.ContainerStateTerminated {
	result := resultOf(claim)
	if isSidecar(s.pod, container.Name) && claim.Status.ExitCode != nil {
		// That code is the other containers'.
		result.ExitCode = unknownExitCode
		result.Reason = string(v1alpha1.ReasonLost)
	}
	result.ContainerID = runID(claim, container.Name, container.RestartCount)
	result.StartedAt = seconds(cmp.Or(container.StartedAt, claim.Status.Workload.StartedAt))
	return result
}

// showUnseenEnds is for a result from the ledger, which has only the Pod's exit code. The containers may then be as they were before the run.
func (s podStatus) showUnseenEnds(claim *v1alpha1.NodeClaim) {
	containers := lifecycle.Containers(s.pod)
	hasFailed := func(container *corev1.ContainerStatus) bool {
		end := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		return end != nil && end.ExitCode != 0
	}
	succeeded := claim.Status.Reason == v1alpha1.ReasonCompleted
	failedUnseen := claim.Status.Reason == v1alpha1.ReasonError && claim.Status.ExitCode != nil && !slices.ContainsFunc(containers, hasFailed)

	for _, container := range containers {
		hasThatResult := succeeded && !isSidecar(s.pod, container.Name) || failedUnseen && isMain(s.pod, container.Name)
		if container.State.Waiting != nil && hasThatResult {
			terminate(container, s.cutShort(claim, v1alpha1.ContainerStatus{Name: container.Name, RestartCount: container.RestartCount}))
		}
	}
}

// showInitialized stays true once it is, as on a kubelet.
func (s podStatus) showInitialized() {
	if condition := s.condition(corev1.PodInitialized); condition != nil && condition.Status == corev1.ConditionTrue {
		return
	}
	var incomplete []string
	for _, container := range s.pod.Status.InitContainerStatuses {
		startedSidecar := isSidecar(s.pod, container.Name) && ptr.Deref(container.Started, false)
		if !container.Ready && !startedSidecar {
			incomplete = append(incomplete, container.Name)
		}
	}
	if len(incomplete) == 0 || s.pod.Status.Phase == corev1.PodRunning {
		s.setCondition(corev1.PodInitialized, corev1.ConditionTrue, "", "")
		return
	}
	s.setCondition(corev1.PodInitialized, corev1.ConditionFalse, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete))
}

func (s podStatus) showReadiness() {
	var unready []string
	for _, container := range lifecycle.Containers(s.pod) {
		if !container.Ready && (isMain(s.pod, container.Name) || isSidecar(s.pod, container.Name)) {
			unready = append(unready, container.Name)
		}
	}
	if len(unready) == 0 {
		s.markReady()
		return
	}
	message := fmt.Sprintf("containers with unready status: %s", unready)
	s.setCondition(corev1.ContainersReady, corev1.ConditionFalse, "ContainersNotReady", message)
	s.setCondition(corev1.PodReady, corev1.ConditionFalse, "ContainersNotReady", message)
}

// showLink says since when the rest of the status may be out of date.
func (s podStatus) showLink(claim *v1alpha1.NodeClaim) {
	since := claim.Status.Agent.UnreachableSince
	if since == nil {
		s.pod.Status.Conditions = slices.DeleteFunc(s.pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == v1alpha1.AgentReachableCondition
		})
		return
	}
	message := "the manager has had no link to the Pod's agent since " + since.UTC().Format(time.RFC3339) + "; the Pod goes on, and this status is from then"
	s.setCondition(v1alpha1.AgentReachableCondition, corev1.ConditionFalse, "LinkDown", message)
	s.condition(v1alpha1.AgentReachableCondition).LastTransitionTime = seconds(since)
}

func isMain(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == name })
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool {
		return container.Name == name && podspec.IsSidecar(&container)
	})
}
