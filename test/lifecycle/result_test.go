package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func endsBy(cause providers.Cause, code *int32) func(*machine) {
	return func(m *machine) { m.end(cause, code) }
}

func TestEachEndGivesItsTrueResult(t *testing.T) {
	type result struct {
		Phase     corev1.PodPhase
		Reason    string
		Code      int32
		Disrupted bool
	}
	zero := new(int32(0))
	w := newWorld(t)
	for i, tc := range []struct {
		name string
		end  func(*machine)
		want result
	}{
		{"success", exits(0), result{corev1.PodSucceeded, "Completed", 0, false}},
		{"failure", exits(42), result{corev1.PodFailed, "Error", 42, false}},
		{"unknown-code", endsBy(providers.CauseExit, nil), result{corev1.PodFailed, "Error", 137, false}},
		{"unknown-cause", endsBy("", zero), result{corev1.PodFailed, "Lost", 0, true}},
		{"start-error", endsBy(providers.CauseStartError, new(int32(128))), result{corev1.PodFailed, "StartError", 128, false}},
		{"preempted", endsBy(providers.CausePreempted, zero), result{corev1.PodFailed, "Preempted", 0, true}},
		{"ended-in-the-console", endsBy(providers.CauseTerminated, nil), result{corev1.PodFailed, "Lost", 137, true}},
		{"vanished", func(m *machine) { m.end("", nil); hide(m) }, result{corev1.PodFailed, "Lost", 137, true}},
	} {
		pod := w.running(tc.name)
		w.alpha.edit(i, tc.end)
		state := w.Ended(pod, tc.want.Phase)
		check.Equal(w.T, tc.name, result{pod.Status.Phase, state.Reason, state.ExitCode, stack.Holds(pod, corev1.DisruptionTarget)}, tc.want)
		check.Equal(w.T, "the Pod's IP", pod.Status.PodIP, "")
		w.Released(pod)
	}
}

func TestAMachineThatOutlivesItsContainerIsReleasedAndBilledToItsEnd(t *testing.T) {
	w := newWorld(t)
	start := time.Now().Add(-2 * time.Hour).Truncate(time.Second)
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, func(m *machine) { m.StartedAt = start })}
	})
	w.alpha.on(terminate, func(_ call, next func() reply) reply {
		defer w.alpha.edit(0, func(m *machine) { m.EndedAt = start.Add(90 * time.Minute) })
		return next()
	})
	pod := w.running("train")
	w.alpha.edit(0, exits(0), func(m *machine) {
		m.State, m.FinishedAt, m.EndedAt = providers.Exited, start.Add(time.Hour), time.Time{}
	})
	state := w.Ended(pod, corev1.PodSucceeded)
	check.Equal(w.T, "the times", []int64{state.StartedAt.Unix(), state.FinishedAt.Unix()}, []int64{start.Unix(), start.Add(time.Hour).Unix()})
	w.has(w.alpha, ended)
	w.Released(pod)
	check.Equal(w.T, "90 minutes at $4", w.runs()[0].Cost.String(), "6")
}

func TestRestartPolicies(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		policy   corev1.RestartPolicy
		restarts int32
	}{{corev1.RestartPolicyOnFailure, 2}, {corev1.RestartPolicyAlways, 3}} {
		t.Run(string(tc.policy), func(t *testing.T) {
			w := newWorld(t)
			pod := w.running("train", policy(tc.policy))
			// A restart stays on its provider, even when the pool now prefers another.
			w.Patch(w.pool, `{"spec":{"strategy":"LowestPrice"}}`)
			for run, code := range []int32{1, 2, 0} {
				w.Await(pod, fmt.Sprint("to be in run ", run), func() bool { return check.Restarts(pod) == int32(run) && stack.Holds(pod, corev1.PodReady) })
				if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; run > 0 && last.ExitCode != int32(run) {
					t.Errorf("the last state in run %d is %v", run, last)
				}
				w.alpha.edit(run, exits(code))
			}
			if tc.policy == corev1.RestartPolicyOnFailure {
				w.Ended(pod, corev1.PodSucceeded)
			}
			w.Await(pod, "to have its restarts", func() bool { return check.Restarts(pod) == tc.restarts })
			// The Pod keeps whole seconds, so a wait can be up to one short.
			if machines := w.alpha.all(); machines[2].CreatedAt.Sub(machines[1].EndedAt) < time.Second {
				t.Errorf("the second restart did not back off: %+v", machines)
			}
			w.has(w.beta)
		})
	}
}

func TestARestartCountSurvivesTheManager(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train", policy(corev1.RestartPolicyAlways))
	w.manager.Kill()
	w.alpha.edit(0, exits(3))
	w.restart()
	w.Await(pod, "to restart", func() bool { return check.Restarts(pod) == 1 && stack.Holds(pod, corev1.PodReady) })
	w.restart()
	w.awaitCalls(w.alpha, list, 10)
	w.has(w.alpha, ended, running)
}

func TestActiveDeadlineSecondsFailsThePodUnderAnyPolicy(t *testing.T) {
	w := newWorld(t)
	const deadline = `{"spec":{"activeDeadlineSeconds":3}}`
	waiting, pod := w.running("between-runs", policy(corev1.RestartPolicyAlways)), w.running("running", policy(corev1.RestartPolicyOnFailure))
	w.alpha.on(launch, w.alpha.queue)
	w.alpha.edit(0, exits(1))
	w.awaitStates(w.alpha, ended, running, queued)
	w.Patch(waiting, deadline)
	w.Patch(pod, deadline)
	w.Ended(waiting, corev1.PodFailed)
	w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "the reasons", []string{waiting.Status.Reason, pod.Status.Reason}, []string{"DeadlineExceeded", "DeadlineExceeded"})
}

func TestAJobsFailurePolicyIgnoresPreemptionAndHeedsExitCodes(t *testing.T) {
	w := newWorld(t)
	job := &batchv1.Job{ObjectMeta: w.Meta("train"), Spec: batchv1.JobSpec{
		Template: w.Template("train", corev1.RestartPolicyNever), BackoffLimit: new(int32(0)),
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
			{Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}},
			{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{42}}},
		}},
	}}
	w.Create(job)
	w.awaitStates(w.alpha, running)
	w.alpha.edit(0, endsBy(providers.CausePreempted, nil))
	w.awaitStates(w.alpha, ended, running)
	w.alpha.edit(1, exits(42))
	w.Event(job, "PodFailurePolicy")
}

func TestReplacementsOfACrashingPodBackOffByOwner(t *testing.T) {
	// The last Pod gets its Event only if the manager sees it within the two seconds of its backoff.
	w := newSerialWorld(t)
	w.alpha.on(launch, func(c call, _ func() reply) reply { return reply{Instance: w.alpha.add(c, running, exits(1))} })
	owner := &corev1.ConfigMap{ObjectMeta: w.Meta("owner")}
	w.Create(owner)
	// The test replaces each Pod at once, as a ReplicaSet would. A Job has a backoff of its own.
	var pod *corev1.Pod
	for i := range 3 {
		pod = w.pod(fmt.Sprint("crash-", i), ownedBy(owner))
		w.Ended(pod, corev1.PodFailed)
	}
	w.Event(pod, "backing off, because other Pods of ConfigMap/owner keep failing")
	machines := w.alpha.all()
	for i, least := range []time.Duration{time.Second, 2 * time.Second} {
		if gap := machines[i+1].CreatedAt.Sub(machines[i].EndedAt); gap < least {
			t.Errorf("replacement %d launched after %s, want at least %s", i+1, gap, least)
		}
	}
}

func TestTheProviderIsToldADeadlineBehindThePods(t *testing.T) {
	w := newWorld(t)
	w.running("train", func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(3600)) })
	check.Equal(w.T, "the lifetime", w.alpha.all()[0].Workload.Lifetime, time.Hour+5*time.Minute+30*time.Second)
}

func TestAStableRunStartsTheBackoffAgain(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, first(3, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, exits(1), func(m *machine) {
			if m.ID == "alpha-1" {
				m.StartedAt = m.StartedAt.Add(-time.Hour)
			}
		})}
	}))
	pod := w.pod("train", policy(corev1.RestartPolicyAlways))
	w.Await(pod, "to be in its fourth run", func() bool { return check.Restarts(pod) == 3 })
	check.Equal(w.T, "the crashes since the stable run", w.Claim(pod).Spec.Crashes, 2)
}

func TestAMachineThatWasFoundStoppedIsNotBookedUntilItsDeletion(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	w.alpha.edit(0, func(m *machine) { m.Message = "it cannot be watched" })
	w.says(w.Claim(pod), "the instance is running; it cannot be watched")
	w.manager.Kill()
	finished := time.Now().Truncate(time.Millisecond)
	w.alpha.edit(0, func(m *machine) {
		m.State, m.Unsure, m.Cause, m.ExitCode, m.FinishedAt = providers.Exited, true, providers.CauseExit, new(int32(0)), finished
	})
	w.restart()
	w.Ended(pod, corev1.PodSucceeded)
	w.Released(pod)
	if run := w.runs()[0]; !run.Through.Equal(finished) || !run.Latest.After(finished) {
		t.Errorf("it finished at %s, and is booked through %s, or at most %s", finished, run.Through, run.Latest)
	}
}

func TestAMachineThatMayHaveBeenBilledBeforeItsContainerIsBookedWithBoundsAndFailsOver(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.MinimumBilled = time.Hour })
	w.alpha.on(launch, w.alpha.queue)
	pod := w.pod("train")
	w.awaitStates(w.alpha, queued)
	w.alpha.edit(0, func(m *machine) { m.end(providers.CauseTerminated, nil); m.Unsure = true })
	w.readyOn(pod, w.beta)
	w.Claim(pod)
	run := w.runs()[slices.IndexFunc(w.runs(), func(c accrual.Charge) bool { return c.Provider == "alpha" })]
	check.Equal(w.T, "its cost, and what more it may be", run.Cost.String()+" "+run.Doubt.String(), "0 4")
}

func TestTheBoundsOfAnUnknownEndAllowForSlowAnswers(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	// The machine ends in the middle of a Get.
	w.alpha.on(terminate, func(call, func() reply) reply { return reply{} })
	w.alpha.on(get, first(1, func(_ call, next func() reply) reply {
		w.awaitCalls(w.alpha, list, 3)
		w.alpha.edit(0, func(m *machine) {
			m.State = ended
			m.UntoldEnd = time.Now()
		})
		return next()
	}))
	w.Delete(pod)
	w.Released(pod)
	end := w.alpha.all()[0].UntoldEnd.Truncate(time.Millisecond)
	if run := w.runs()[0]; end.Before(run.Through) || end.After(run.Latest) {
		t.Errorf("it ended at %s, which is not from %s to %s", end, run.Through, run.Latest)
	}
}
