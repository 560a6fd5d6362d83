package lifecycle_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// storeOnlyThePhase stops the manager, and leaves the Pod's claim as the first release stored it.
func (w *world) storeOnlyThePhase(pod *corev1.Pod, phase v1alpha1.ClaimPhase) *v1alpha1.NodeClaim {
	w.Until("the phase "+string(phase), func() error {
		status := w.Claim(pod).Status
		return check.Want(status.Phase == phase, status)
	})
	w.manager.Kill()
	claim := w.Claim(pod)
	strip := client.RawPatch(types.MergePatchType, []byte(`{"status":{"state":null,"workload":null,"launch":null}}`))
	w.OK(w.Client.Status().Patch(w.Ctx(), claim, strip))
	return claim
}

func (w *world) awaitState(claim *v1alpha1.NodeClaim, state v1alpha1.ClaimState, workload v1alpha1.WorkloadState) {
	w.Helper()
	w.Until("the state "+string(state), func() error {
		w.OK(w.Refresh(claim))
		return check.Want(claim.Status.State == state && claim.Status.Workload.State == workload, claim.Status)
	})
}

// endsOnceWith lets the Pod's one machine on alpha exit, and checks the Pod's result.
func (w *world) endsOnceWith(pod *corev1.Pod, code int32) {
	w.Helper()
	w.readyOn(pod, w.alpha)
	w.alpha.edit(0, exits(code))
	check.Equal(w.T, "the exit code", w.Ended(pod, corev1.PodFailed).ExitCode, code)
	w.has(w.alpha, ended)
	w.has(w.beta)
}

func longLag(w *world) { w.alpha.capabilities.Lag = time.Minute }

func TestAStoredClaimWhoseLaunchHasNoAnswerFindsItsInstance(t *testing.T) {
	w := newWorld(t, longLag)
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		w.alpha.add(c, running, hide)
		return reply{Error: "500"}
	})
	pod := w.pod("train")
	w.says(w.Claim(pod), "the outcome of the launch is unknown")
	claim := w.storeOnlyThePhase(pod, v1alpha1.Provisioning)
	w.restart()
	w.awaitState(claim, v1alpha1.StateUnconfirmed, v1alpha1.WorkloadNotStarted)
	w.alpha.edit(0, reveal)
	w.endsOnceWith(pod, 3)
}

func TestAStoredClaimThatWasThrottledFailsOver(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, throttle(time.Minute))
	pod := w.pod("train")
	w.says(w.Claim(pod), "the launch will be sent again")
	w.storeOnlyThePhase(pod, v1alpha1.Provisioning)
	w.restart()
	w.readyOn(pod, w.beta)
	w.has(w.alpha)
}

func TestAStoredClaimInTheProvidersQueueStarts(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, w.alpha.queue)
	pod := w.pod("train")
	w.says(w.Claim(pod), "in the provider's queue")
	claim := w.storeOnlyThePhase(pod, v1alpha1.Provisioning)
	w.restart()
	w.awaitState(claim, v1alpha1.StateQueued, v1alpha1.WorkloadNotStarted)
	w.alpha.edit(0, (*machine).start)
	w.endsOnceWith(pod, 4)
}

func TestAStoredClaimThatIsBoundRunsOnUndisturbed(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	claim := w.storeOnlyThePhase(pod, v1alpha1.Bound)
	version := pod.ResourceVersion
	w.restart()
	w.awaitState(claim, v1alpha1.StateRunning, v1alpha1.WorkloadStarted)
	w.awaitCalls(w.alpha, list, 10)
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "the Pod's version", pod.ResourceVersion, version)
	w.endsOnceWith(pod, 5)
}

func TestAStoredClaimWhoseContainerEndsDuringTheUpgradeGivesItsResult(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train", policy(corev1.RestartPolicyOnFailure))
	w.storeOnlyThePhase(pod, v1alpha1.Bound)
	w.alpha.edit(0, exits(0))
	w.restart()
	w.Ended(pod, corev1.PodSucceeded)
	w.has(w.alpha, ended)
}

func TestAStoredClaimThatIsTerminatingKeepsItsResult(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	w.alpha.on(terminate, fail)
	w.alpha.edit(0, exits(6), func(m *machine) {
		m.State = providers.Exited
		m.FinishedAt = m.EndedAt
		m.EndedAt = time.Time{}
	})
	claim := w.storeOnlyThePhase(pod, v1alpha1.Terminating)
	w.restart()
	w.awaitState(claim, v1alpha1.StateStopping, v1alpha1.WorkloadFinished)
	w.alpha.on(terminate, nil)
	check.Equal(w.T, "the exit code", w.Ended(pod, corev1.PodFailed).ExitCode, 6)
	w.has(w.alpha, ended)
}

func TestAStoredClaimThatIsTerminatedIsFollowedByOneRestart(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train", policy(corev1.RestartPolicyOnFailure))
	// The pause keeps the ended claim the Pod's last one.
	w.Patch(w.pool, `{"metadata":{"annotations":{"`+v1alpha1.PausedAnnotation+`":"true"}}}`)
	w.says(w.pool, "new launches are held")
	w.alpha.edit(0, exits(7))
	claim := w.storeOnlyThePhase(pod, v1alpha1.Terminated)
	w.restart()
	w.awaitState(claim, v1alpha1.StateEnded, v1alpha1.WorkloadFinished)

	w.Patch(w.pool, `{"metadata":{"annotations":null}}`)
	w.Await(pod, "to restart", func() bool { return check.Restarts(pod) == 1 && stack.Holds(pod, corev1.PodReady) })
	check.Equal(w.T, "the last exit code", pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 7)
	w.alpha.edit(1, exits(0))
	w.Ended(pod, corev1.PodSucceeded)
	w.has(w.alpha, ended, ended)
}
