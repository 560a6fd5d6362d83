package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

var oneGPU = atMostGPUs(1)

// strip removes the Pod's claim by force.
func (w *world) strip(pod *corev1.Pod) {
	claim := w.Claim(pod)
	w.Patch(claim, `{"metadata":{"finalizers":null}}`)
	w.Delete(claim)
}

// ignore accepts a termination, and lets the machine run on.
func ignore(call, func() reply) reply { return reply{} }

// runOf waits until the ledger has exactly one run of the Pod, with an outcome.
func (w *world) runOf(pod *corev1.Pod, outcome v1alpha1.Reason) accrual.Charge {
	w.Helper()
	var runs []accrual.Charge
	w.Until("the run of "+pod.Name, func() error {
		runs = slices.DeleteFunc(w.runs(), func(run accrual.Charge) bool { return run.Pod.UID != pod.UID })
		return check.Want(len(runs) == 1 && runs[0].Outcome == outcome, runs)
	})
	return runs[0]
}

func TestAStrippedClaimIsCountedAndBookedUntilItsMachineHasEnded(t *testing.T) {
	w := newWorld(t, oneGPU, budget(100_000, v1alpha1.Hold))
	w.alpha.on(launch, first(1, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, aged, billedSince(time.Minute))}
	}))
	pod := w.running("train")
	w.alpha.on(terminate, ignore)
	w.strip(pod)

	next := w.pod("next")
	w.Waits(next, "LimitReached")
	w.awaitCalls(w.alpha, terminate, 10)
	w.has(w.alpha, running)
	check.Equal(w.T, "the rate in the ledger", w.runOf(pod, "").Rate.String(), "900")
	w.AwaitMetric(w.manager, "nebula_nodepool_burn_rate_usd_per_hour", 900)
	w.Ready(pod)

	w.alpha.on(terminate, nil)
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	w.runOf(pod, v1alpha1.ReasonClaimDeleted)
	w.Ready(next)
}

func TestAPodWhoseClaimIsStrippedDuringTheLaunchDoesNotRunAgain(t *testing.T) {
	w := newWorld(t)
	answer, release := w.barrier()
	w.alpha.on(launch, func(_ call, next func() reply) reply {
		launched := next()
		<-answer
		return launched
	})
	pod := w.pod("train")
	w.awaitStates(w.alpha, running)
	w.strip(pod)
	release()
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "ClaimDeleted")
	w.has(w.alpha, ended)
	w.has(w.beta)
}

func TestAStrippedClaimIsGivenUpIfItsProviderDoesNotAnswer(t *testing.T) {
	w := newWorld(t, oneGPU)
	pod := w.running("train")
	w.alpha.edit(0, aged)
	w.alpha.onAll(fail)
	w.strip(pod)
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	check.Equal(w.T, "the rate in the ledger", w.runOf(pod, v1alpha1.ReasonVanished).Rate.String(), "4")

	w.alpha.onAll(nil)
	w.awaitStates(w.alpha, ended)
}

func TestAClaimStrippedWhileNoManagerRanStillCountsAgainstTheLimit(t *testing.T) {
	w := newWorld(t, oneGPU)
	pod := w.running("train")
	w.manager.Interrupt()
	w.strip(pod)
	w.restart()
	next := w.pod("next")
	w.Waits(next, "LimitReached")
	w.awaitCalls(w.alpha, list, 10)
	w.Ready(pod)

	w.alpha.edit(0, aged)
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	w.Ready(next)
	w.has(w.alpha, ended, running)
}

func TestAStrippedRunThatEndedWhileNoManagerRanIsBookedToItsEnd(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	w.manager.Interrupt()
	w.strip(pod)
	w.alpha.edit(0, exits(0))
	w.restart()
	run := w.runOf(pod, v1alpha1.ReasonVanished)
	check.Equal(w.T, "its end", run.Through.UnixMilli(), w.alpha.all()[0].EndedAt.UnixMilli())
}

func TestAPodKeepsItsResultThoughItsStuckClaimIsStripped(t *testing.T) {
	t.Parallel()
	for name, providerAnswers := range map[string]bool{"the machine ends": true, "the provider never answers": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pod := w.running("train")
			w.alpha.on(terminate, fail)
			w.alpha.edit(0, aged, exits(0), func(m *machine) {
				m.State = providers.Exited
				m.EndedAt = time.Time{}
			})
			w.awaitCalls(w.alpha, terminate, 1)
			w.alpha.onAll(fail)
			w.strip(pod)
			if providerAnswers {
				w.alpha.onAll(nil)
			}
			w.Ended(pod, corev1.PodSucceeded)

			w.alpha.onAll(nil)
			w.awaitStates(w.alpha, ended)
		})
	}
}

func TestAWaitingPodIsLostOnceItsStrippedClaimIsGivenUp(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, w.alpha.pull(aged))
	pod := w.pod("train")
	w.Event(pod, "Pulling")
	w.alpha.onAll(fail)
	w.strip(pod)
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	check.Equal(w.T, "its claims", len(w.Claims(pod)), 0)
	w.has(w.beta)

	w.alpha.onAll(nil)
	w.awaitStates(w.alpha, ended)
}
