package vnode

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
)

// moment is all that project knows of time.
type moment struct {
	now            time.Time
	managerStarted time.Time
	bindTimeout    time.Duration
}

// project returns a copy of the Pod with the status that its claims and the relays of its current run call for,
// and the time after which that would change by itself. It is a pure function.
func project(before *corev1.Pod, claims lifecycle.Claims, relays relay.View, at moment) (*corev1.Pod, time.Duration) {
	pod := before.DeepCopy()
	status := podStatus{pod: pod, stored: before, now: at.now}
	stop := lifecycle.Stop(pod, claims.Last(), at.now)
	current := currentRun(pod, claims)
	connected := claims.Connected(pod)
	bound := lifecycle.Bound(pod)
	relayed := bound && current != nil && lifecycle.WantsRelay(current)

	if relayed {
		status.relayFault = relays.WhyUnready()
	}
	if bound {
		status.refuseEphemeralContainers()
	}
	switch {
	case lifecycle.Terminal(pod):
	case !bound && stop.Reason == v1alpha1.ReasonPodDeleted:
		// The API server removes a Pod with no Node by itself.
	case !bound && stop.Reason != "":
		status.fail(string(stop.Reason), stop.Message)
	case lacksClaim(pod, claims):
		showLackOfClaim(status)
	case !bound && cmp.Or(current, connected) != nil:
		return pod, awaitBind(status, cmp.Or(current, connected), at)
	case !bound:
	case current != nil:
		showRun(status, current, claims, stop)
	case stop.Reason != "" && claims.AllEnded():
		status.fail(string(stop.Reason), stop.Message)
	case connected != nil && lifecycle.Ended(connected) && len(lifecycle.Containers(pod)) == 0:
		status.awaitFirstMachine()
	case !wasAdmitted(pod, claims):
		status.notRun()
	}

	status.showAddresses(nil)
	if relayed && !lifecycle.Terminal(pod) {
		status.showAddresses(relays.Addresses())
	}

	if lifecycle.AwaitsInstance(pod) {
		// With no instance, nothing else would notice the Pod's deadline.
		return pod, lifecycle.TimeLeft(pod, claims.Last(), at.now)
	}
	return pod, 0
}

// currentRun returns the claim that the Pod's status must show, or nil.
func currentRun(pod *corev1.Pod, claims lifecycle.Claims) *v1alpha1.NodeClaim {
	current := claims.Current(pod)
	if current == nil {
		return nil
	}
	resultsKnown := lifecycle.RestartCount(current)
	if lifecycle.Ended(current) {
		resultsKnown++
	}
	if lifecycle.ResultsShown(pod) > resultsKnown || lifecycle.RestartsShown(pod) > lifecycle.RestartCount(current) {
		// The cache is behind, or someone has removed a later claim. The Pod's status must not go back.
		return nil
	}
	return current
}

// wasAdmitted tells a Pod that went through Nebula's admission from one that only landed on the Node.
func wasAdmitted(pod *corev1.Pod, claims lifecycle.Claims) bool {
	if !lifecycle.Confined(pod) || podspec.IsDaemon(pod) {
		return false
	}
	return podspec.OptedIn(pod) || len(claims) > 0 || len(lifecycle.Containers(pod)) > 0
}

// lacksClaim reports whether the Pod is past its gate, and has no claim behind it.
func lacksClaim(pod *corev1.Pod, claims lifecycle.Claims) bool {
	if !wasAdmitted(pod, claims) || lifecycle.Gated(pod) || lifecycle.Terminal(pod) || lifecycle.AwaitsInstance(pod) {
		return false
	}
	current := currentRun(pod, claims)
	if len(lifecycle.Containers(pod)) == 0 {
		current = cmp.Or(current, claims.Connected(pod))
	}
	return current == nil || pod.Spec.NodeSelector[v1alpha1.ProviderLabel] != current.Spec.Provider
}

func showLackOfClaim(status podStatus) {
	if len(lifecycle.Containers(status.pod)) > 0 {
		status.disrupt(v1alpha1.ReasonLost, "the Pod's NodeClaim was removed while it ran")
		return
	}
	status.fail(v1alpha1.PodGateLifted,
		"someone else lifted the gate "+v1alpha1.SchedulingGate+" before Nebula had placed the Pod; create it again")
}

// awaitBind counts from when Nebula learnt of the capacity, and not while no manager ran.
func awaitBind(status podStatus, claim *v1alpha1.NodeClaim, at moment) time.Duration {
	since := at.managerStarted
	if learnt := conditions.GetLastTransitionTime(claim, meta.ReadyCondition); learnt != nil && learnt.After(since) {
		since = learnt.Time
	}
	if rest := since.Add(at.bindTimeout).Sub(at.now); rest > 0 {
		return rest
	}
	node := v1alpha1.NodeName(claim.Spec.Provider)
	message := fmt.Sprintf("the Pod did not bind to Node %s within %s of getting an instance", node, at.bindTimeout)
	if scheduled := status.condition(corev1.PodScheduled); scheduled != nil && scheduled.Message != "" {
		message += ": " + scheduled.Message
	}
	status.fail(v1alpha1.PodBindTimeout, message)
	return 0
}

// showRun shows the Pod's newest run: as running, as waiting for a restart, or as the Pod's result.
func showRun(status podStatus, claim *v1alpha1.NodeClaim, claims lifecycle.Claims, stop machine.Stop) {
	pod := status.pod
	wasWaiting := lifecycle.ResultsShown(pod) > lifecycle.RestartCount(claim)
	status.beginRun(claim)
	// A claim that was found in the ledger, or given up unseen, has no containers to show.
	underAgent := claim.Spec.Agent != nil && len(claim.Status.Workload.Containers) > 0
	if underAgent {
		status.showContainers(claim)
	} else {
		status.showDirect(claim, claims.Before(claim).Current(pod))
	}
	if !lifecycle.Ended(claim) {
		return
	}
	if underAgent && status.workIsDone(claim) {
		// The machine went before its agent could say so, as while a sidecar was stopping.
		status.succeed()
		return
	}

	restarts := lifecycle.Restarts(claim, pod)
	// A Pod that must stop has no result until its next attempt has ended too.
	if restarts && (stop.Reason == "" || !claims.AllEnded()) {
		status.awaitNewMachine(claim)
		return
	}
	outOfTime := stop.Reason == v1alpha1.ReasonDeadlineExceeded || stop.Reason == v1alpha1.ReasonMaxLifetime
	if restarts && (outOfTime || wasWaiting) {
		// The Pod would have gone on, so it ends by its stop and not by this run.
		status.fail(string(stop.Reason), stop.Message)
		return
	}
	showResult(status, claim)
}

// showResult ends the Pod as its container has ended.
func showResult(status podStatus, claim *v1alpha1.NodeClaim) {
	reason := claim.Status.Reason
	meaning := reasons.Of(reason)
	status.showUnseenEnds(claim)
	switch {
	case resultOf(claim).Reason == string(v1alpha1.ReasonCompleted):
		status.succeed()
	case meaning.Disruption:
		status.disrupt(reason, claim.Status.Message)
	case meaning.ContainerOnly:
		status.fail("", "")
	default:
		status.fail(string(reason), claim.Status.Message)
	}
}

// resultOf is an ended claim as its container's last state.
func resultOf(claim *v1alpha1.NodeClaim) *corev1.ContainerStateTerminated {
	status := claim.Status
	result := &corev1.ContainerStateTerminated{
		ContainerID: containerID(claim),
		ExitCode:    ptr.Deref(status.ExitCode, unknownExitCode),
		Reason:      string(status.Reason),
		Message:     status.Message,
		StartedAt:   seconds(machine.WorkloadStartedAt(status)),
		FinishedAt:  seconds(cmp.Or(status.FinishedAt, status.EndedAt)),
	}
	if status.Reason != v1alpha1.ReasonPodDeleted {
		return result
	}
	// As on a real node, only the exit code counts, so a clean exit on SIGTERM is a success.
	result.Message = ""
	result.Reason = string(v1alpha1.ReasonError)
	if result.ExitCode == 0 {
		result.Reason = string(v1alpha1.ReasonCompleted)
	}
	return result
}

func containerID(claim *v1alpha1.NodeClaim) string {
	return lifecycle.ContainerID(claim.Spec.Provider, claim.Status.InstanceID)
}
