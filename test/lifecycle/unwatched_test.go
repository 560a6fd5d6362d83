package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// These tests are about the time in which no manager watches an instance, and its provider may forget it.

func retention(d time.Duration) func(*world) {
	return func(w *world) { w.alpha.capabilities.Retention = d }
}

func throttle(retryAfter time.Duration) script {
	return func(call, func() reply) reply {
		return reply{Refusal: &providers.Refusal{Kind: providers.Throttled, Message: "slow down", RetryAfter: retryAfter}}
	}
}

func unscripted(_ call, next func() reply) reply { return next() }

func TestALaunchThatFailsAfterLongThrottlingFailsOver(t *testing.T) {
	const remembers = 5 * time.Second
	w := newWorld(t, retention(remembers))
	w.alpha.on(launch, first(1, throttle(remembers+time.Second)))
	pod := w.pod("train")
	w.says(w.Claim(pod), "the launch will be sent again")
	w.alpha.on(launch, fail)
	w.readyOn(pod, w.beta)
	w.has(w.alpha)
}

func TestARestartDuringLongThrottlingSendsTheLaunchAgain(t *testing.T) {
	const remembers = time.Millisecond
	w := newWorld(t, retention(remembers))
	w.alpha.on(launch, first(1, throttle(5*time.Second)))
	pod := w.pod("train")
	w.says(w.Claim(pod), "the launch will be sent again")
	w.restart()
	w.readyOn(pod, w.alpha)
	check.Equal(w.T, "the attempt", w.Claim(pod).Spec.Attempt, 1)
}

// runUnwatched has a Pod's container succeed, and its provider forget it, while the manager is down.
func (w *world) runUnwatched(restartPolicy corev1.RestartPolicy) *corev1.Pod {
	pod := w.killInLaunch(unscripted, policy(restartPolicy))
	w.alpha.edit(0, exits(0), hide)
	return pod
}

// bookedWithDoubt checks the ledger's row of the attempt that alpha forgot.
func (w *world) bookedWithDoubt() {
	w.Helper()
	w.Until("the run to be booked with doubt", func() error {
		runs := w.runs()
		forgotten := slices.IndexFunc(runs, func(run accrual.Charge) bool { return run.Claim == w.alpha.all()[0].Claim })
		return check.Want(forgotten >= 0 && runs[forgotten].Estimated && runs[forgotten].Doubt > 0, runs)
	})
}

func TestAnOnFailurePodThatMayHaveSucceededUnwatchedIsNotRunAgain(t *testing.T) {
	w := newWorld(t, retention(time.Millisecond))
	pod := w.runUnwatched(corev1.RestartPolicyOnFailure)
	w.restart()
	w.bookedWithDoubt()
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	check.Equal(w.T, "launches", len(w.alpha.received(launch))+len(w.beta.received(launch)), 1)
}

func TestAnOnFailurePodWhoseEndWasNotWatchedIsNotRunAgain(t *testing.T) {
	w := newWorld(t, retention(time.Millisecond))
	pod := w.running("train", policy(corev1.RestartPolicyOnFailure))
	w.manager.Kill()
	w.alpha.edit(0, exits(0), hide)
	w.restart()
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	w.has(w.alpha, ended)
}

func TestAnAlwaysPodThatMayHaveRunUnwatchedIsBookedAndFailsOver(t *testing.T) {
	w := newWorld(t, retention(time.Millisecond))
	pod := w.runUnwatched(corev1.RestartPolicyAlways)
	w.restart()
	w.readyOn(pod, w.beta)
	w.bookedWithDoubt()
}

func TestADeletedPodThatMayHaveRunUnwatchedIsBooked(t *testing.T) {
	w := newWorld(t, retention(time.Millisecond))
	w.Delete(w.runUnwatched(corev1.RestartPolicyNever))
	w.restart()
	w.bookedWithDoubt()
}

func TestACleanStopWaitsForItsLaunchesAndStoresTheirOutcome(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		answer script
		// stored is the claim's instance and reason, and the Pod ends up on the cloud of this Node.
		stored string
		node   string
	}{
		"an instance": {unscripted, "alpha-0/", "nebula-alpha"},
		"a refusal":   {refuse(providers.NoCapacity), "/NoCapacity", "nebula-beta"},
	} {
		t.Run(name, func(t *testing.T) {
			// With this retention, an unknown outcome would fail the Pod as Lost.
			w := newWorld(t, retention(time.Millisecond), func(w *world) { w.alpha.capabilities.CallTimeout = time.Minute })
			stopping, stop := w.barrier()
			w.alpha.on(launch, func(c call, next func() reply) reply {
				<-stopping
				return tc.answer(c, next)
			})
			pod := w.pod("train")
			w.awaitTotal(w.alpha, launch, 1)

			exitCode := make(chan int, 1)
			go func() { exitCode <- w.manager.Interrupt() }()
			w.Until("the controllers to stop", func() error {
				return check.Want(strings.Contains(w.manager.Output(), `"All workers finished" controller=claim-alpha`), w.manager.Tail())
			})
			stop()
			check.Equal(w.T, "the exit code", <-exitCode, 0)
			status := w.Claim(pod).Status
			check.Equal(w.T, "what is stored", fmt.Sprint(status.InstanceID, "/", status.Reason), tc.stored)

			w.restart()
			w.Ready(pod)
			check.Equal(w.T, "the Pod's Node", pod.Spec.NodeName, tc.node)
		})
	}
}
