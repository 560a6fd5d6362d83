package vnode

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

const (
	// unknownExitCode is what a kubelet reports for a container whose end it did not see.
	unknownExitCode = 137
	// startErrorCode is what it reports for one that could not be started.
	startErrorCode = 128

	noEphemeralContainers = "a virtual node runs no ephemeral containers, so kubectl debug does not work: use kubectl exec"
)

// podStatus edits a Pod's status in memory, as a kubelet would. It leaves alone what others wrote there.
type podStatus struct {
	pod *corev1.Pod
	// stored is the Pod as the API server has it.
	stored *corev1.Pod
	now    time.Time
	// relayFault says why the Pod's address leads nowhere. It is empty if all is well, or the Pod has no relay.
	relayFault string
}

// beginRun makes the claim's run the Pod's current one.
func (s podStatus) beginRun(claim *v1alpha1.NodeClaim) {
	if s.pod.Status.StartTime == nil {
		s.pod.Status.StartTime = new(seconds(cmp.Or(claim.Status.StartedAt, claim.Status.EndedAt)))
	}
	s.addContainers()
	lifecycle.Annotate(s.pod, claim)
}

// showDirect shows a run in which the machine's container is the Pod's. The previous run may be nil.
func (s podStatus) showDirect(claim, previous *v1alpha1.NodeClaim) {
	spec := s.pod.Spec.Containers[0]
	container := &s.pod.Status.ContainerStatuses[0]
	s.pod.Status.Phase = corev1.PodRunning
	s.setCondition(corev1.PodInitialized, corev1.ConditionTrue, "", "")
	if container.ContainerID != containerID(claim) {
		// The image is copied only once, as an edit during the run does not change what runs.
		container.ContainerID = containerID(claim)
		container.Image = spec.Image
		container.ImageID = claim.Spec.Image
	}
	container.RestartCount += lifecycle.RestartCount(claim) - lifecycle.RestartsShown(s.pod)
	if previous != nil {
		container.LastTerminationState = corev1.ContainerState{Terminated: resultOf(previous)}
	}
	if lifecycle.Ended(claim) {
		terminate(container, resultOf(claim))
		return
	}

	container.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: seconds(machine.WorkloadStartedAt(claim.Status))}}
	probed := spec.ReadinessProbe == nil || claim.Status.ReadyAt != nil
	if !probed || machine.WorkloadState(claim.Status) != v1alpha1.WorkloadStarted {
		s.markNotReady("ContainersNotReady")
		return
	}
	container.Started = new(true)
	container.Ready = true
	s.markReady()
}

// terminate gives a container its final state.
func terminate(container *corev1.ContainerStatus, result *corev1.ContainerStateTerminated) {
	container.State = corev1.ContainerState{Terminated: result}
	if last := container.LastTerminationState.Terminated; last != nil && last.ContainerID == result.ContainerID {
		// The Pod was waiting for a restart after this very run.
		container.LastTerminationState = corev1.ContainerState{}
	}
}

func (s podStatus) succeed() {
	s.pod.Status.Phase = corev1.PodSucceeded
	s.setCondition(corev1.PodInitialized, corev1.ConditionTrue, "PodCompleted", "")
	s.markEnded("PodCompleted")
}

// fail ends the Pod, and each container with it that has run and has no final state yet.
func (s podStatus) fail(reason, message string) {
	status := &s.pod.Status
	status.Phase = corev1.PodFailed
	status.Reason = reason
	status.Message = message

	for _, container := range lifecycle.Containers(s.pod) {
		state := container.State
		switch last := container.LastTerminationState.Terminated; {
		case state.Waiting != nil && last != nil:
			terminate(container, last)
		case state.Waiting != nil:
			container.State = s.notBegun()
		case state.Running != nil:
			terminate(container, &corev1.ContainerStateTerminated{
				ExitCode:   unknownExitCode,
				Reason:     reason,
				StartedAt:  state.Running.StartedAt,
				FinishedAt: metav1.NewTime(s.now),
			})
		}
	}
	if !lifecycle.Bound(s.pod) {
		// Without this, kubectl would go on showing SchedulingGated.
		s.setCondition(corev1.PodScheduled, corev1.ConditionFalse, reason, message)
	}
	s.markEnded("PodFailed")
}

func (s podStatus) markEnded(reason string) {
	s.markNotReady(reason)
	if s.condition(corev1.PodReadyToStartContainers) != nil {
		s.setCondition(corev1.PodReadyToStartContainers, corev1.ConditionFalse, "", "")
	}
}

// disrupt fails a Pod through no fault of its own, which a Job may choose to ignore.
func (s podStatus) disrupt(reason v1alpha1.Reason, message string) {
	s.fail(string(reason), message)
	s.setCondition(corev1.DisruptionTarget, corev1.ConditionTrue, string(reason), message)
}

// notRun is for a Pod that landed on the Node without opting in. It is not failed, as its owner would only make another.
func (s podStatus) notRun() {
	status := &s.pod.Status
	status.Reason = v1alpha1.PodNotRun
	status.Message = "a virtual node runs only Pods created with the label " + v1alpha1.EnabledLabel + "=true"
	ready := corev1.ConditionFalse
	if podspec.IsDaemon(s.pod) {
		// A DaemonSet's rollout would wait for this Pod for ever.
		ready = corev1.ConditionTrue
	}
	s.setCondition(corev1.PodReady, ready, status.Reason, status.Message)
}

// refuseEphemeralContainers ends each at once, or kubectl debug would wait for it for ever.
func (s podStatus) refuseEphemeralContainers() {
	status := &s.pod.Status
	for _, container := range s.pod.Spec.EphemeralContainers {
		shown := func(other corev1.ContainerStatus) bool { return other.Name == container.Name }
		if slices.ContainsFunc(status.EphemeralContainerStatuses, shown) {
			continue
		}
		refusal := &corev1.ContainerStateTerminated{
			ExitCode: startErrorCode,
			Reason:   string(v1alpha1.ReasonStartError),
			Message:  noEphemeralContainers,
		}
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, corev1.ContainerStatus{
			Name:  container.Name,
			Image: container.Image,
			State: corev1.ContainerState{Terminated: refusal},
		})
	}
}

// markReady is for containers that are all ready. The Pod is ready only if its relay and its readiness gates are too.
func (s podStatus) markReady() {
	s.setCondition(corev1.ContainersReady, corev1.ConditionTrue, "", "")
	if s.relayFault != "" {
		s.setCondition(corev1.PodReady, corev1.ConditionFalse, v1alpha1.RelayNotReadyReason, s.relayFault)
		return
	}
	for _, gate := range s.pod.Spec.ReadinessGates {
		if condition := s.condition(gate.ConditionType); condition == nil || condition.Status != corev1.ConditionTrue {
			s.setCondition(corev1.PodReady, corev1.ConditionFalse, "ReadinessGatesNotReady", "")
			return
		}
	}
	s.setCondition(corev1.PodReady, corev1.ConditionTrue, "", "")
}

func (s podStatus) markNotReady(reason string) {
	for _, container := range lifecycle.Containers(s.pod) {
		// An init container that has done its work stays ready.
		container.Ready = container.Ready && container.State.Terminated != nil && !isMain(s.pod, container.Name)
		container.Started = new(container.State.Running != nil)
	}
	s.setCondition(corev1.ContainersReady, corev1.ConditionFalse, reason, "")
	s.setCondition(corev1.PodReady, corev1.ConditionFalse, reason, "")
}

// showAddresses takes none for a Pod that has ended. A kubelet would leave the last, which may by now be a stranger's.
func (s podStatus) showAddresses(addresses []corev1.PodIP) {
	s.pod.Status.PodIPs = addresses
	s.pod.Status.PodIP = ""
	if len(addresses) > 0 {
		s.pod.Status.PodIP = addresses[0].IP
	}
}

func (s podStatus) condition(kind corev1.PodConditionType) *corev1.PodCondition {
	return lifecycle.Condition(s.pod, kind)
}

func (s podStatus) setCondition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) {
	if s.condition(kind) == nil {
		s.pod.Status.Conditions = append(s.pod.Status.Conditions, corev1.PodCondition{Type: kind})
	}
	condition := s.condition(kind)
	if condition.Status != status {
		condition.Status = status
		condition.LastTransitionTime = metav1.NewTime(s.now)
	}
	condition.Reason = reason
	condition.Message = message
}

// seconds cuts a time to what a Pod's status can hold, so that it compares equal when read back.
func seconds(t *metav1.MicroTime) metav1.Time {
	if t == nil {
		return metav1.Time{}
	}
	return metav1.NewTime(t.Truncate(time.Second))
}
