package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/rig"
)

// killInLaunch creates a Pod, and kills the manager while the script answers its Launch.
func (w *world) killInLaunch(s script, changes ...func(*corev1.Pod)) *corev1.Pod {
	dead, died := w.barrier()
	entered, enter := w.barrier()
	w.alpha.on(launch, first(1, func(c call, next func() reply) reply {
		answer := s(c, next)
		enter()
		<-dead
		return answer
	}))
	pod := w.pod("train", changes...)
	w.awaitTotal(w.alpha, launch, 1)
	<-entered
	w.manager.Kill()
	died()
	return pod
}

func TestKilledBeforeTheProviderHeardTheLaunch(t *testing.T) {
	w := newWorld(t)
	pod := w.killInLaunch(fail)
	restarted := time.Now()
	w.restart()
	w.readyOn(pod, w.beta)
	w.has(w.alpha)
	if waited := w.beta.all()[0].CreatedAt.Sub(restarted); waited < w.alpha.capabilities.Settle() {
		t.Errorf("the next attempt came %s after the restart, inside the settle window", waited)
	}
}

func TestKilledBeforeAnIdempotentLaunchSendsItAgain(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.Idempotent = true })
	pod := w.killInLaunch(fail)
	w.restart()
	w.readyOn(pod, w.alpha)
	check.Equal(w.T, "the attempt", w.Claim(pod).Spec.Attempt, 1)
}

func TestKilledDuringALaunchThatLandsAfterTheRestart(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.Lag = time.Minute })
	pod := w.killInLaunch(fail)
	w.restart()
	w.awaitCalls(w.alpha, get, 5)
	w.alpha.add(w.alpha.received(launch)[0], running)
	w.readyOn(pod, w.alpha)
	w.has(w.alpha, running)
	w.has(w.beta)
}

func TestKilledAfterTheLaunchAdoptsTheInstance(t *testing.T) {
	w := newWorld(t)
	pod := w.killInLaunch(func(_ call, next func() reply) reply { return next() })
	w.restart()
	w.readyOn(pod, w.alpha)
	check.Equal(w.T, "launches", len(w.alpha.received(launch))+len(w.beta.received(launch)), 1)
}

func TestKilledAfterALaunchThatThenFinishesGivesItsResult(t *testing.T) {
	w := newWorld(t)
	pod := w.killInLaunch(func(_ call, next func() reply) reply { return next() })
	w.alpha.edit(0, exits(7))
	w.restart()
	check.Equal(w.T, "the exit code", w.Ended(pod, corev1.PodFailed).ExitCode, 7)
	check.Equal(w.T, "the Node", pod.Spec.NodeName, "nebula-alpha")
	w.has(w.beta)
}

func TestAPodThatMayHaveRunUnwatchedIsLostAndNotRunAgain(t *testing.T) {
	w := newWorld(t, func(w *world) {
		w.alpha.capabilities.Retention, w.alpha.capabilities.Idempotent = time.Millisecond, true
	})
	pod := w.killInLaunch(func(_ call, next func() reply) reply { return next() })
	w.alpha.edit(0, exits(0), hide)
	w.restart()
	check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Lost")
	check.Equal(w.T, "launches", len(w.alpha.received(launch))+len(w.beta.received(launch)), 1)
}

func TestALaunchThatTimesOutButSucceededIsAdopted(t *testing.T) {
	w := newWorld(t)
	never, _ := w.barrier()
	w.alpha.on(launch, func(_ call, next func() reply) reply {
		defer func() { <-never }()
		return next()
	})
	w.readyOn(w.pod("train"), w.alpha)
	w.has(w.alpha, running)
	w.has(w.beta)
}

func TestAnInstanceMissingFromTheFirstListsIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]func(providers.Instance) reply{
		"the launch was answered": func(i providers.Instance) reply { return reply{Instance: i} },
		"the launch got a 5xx":    func(providers.Instance) reply { return reply{Error: "500"} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, func(w *world) { w.alpha.capabilities.Lag = time.Minute })
			w.alpha.on(launch, func(c call, _ func() reply) reply { return answer(w.alpha.add(c, running, hide)) })
			pod := w.pod("train")
			w.awaitTotal(w.alpha, get, 10)
			w.alpha.edit(0, reveal)
			w.readyOn(pod, w.alpha)
			w.has(w.alpha, running)
			w.has(w.beta)
		})
	}
}

func TestErrorsDoNotCountTowardsTheSettleWindow(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, fail)
	w.alpha.on(get, fail)
	pod := w.pod("train")
	w.awaitTotal(w.alpha, get, 2*int(w.alpha.capabilities.Settle()/timing().Recheck))
	w.says(w.Claim(pod), "502 Bad Gateway")
	w.has(w.beta)
	w.alpha.on(get, nil)
	w.readyOn(pod, w.beta)
	w.Event(pod, "NeverStarted: no instance came of the launch: 502 Bad Gateway")
}

func TestAListThatFailsHalfwayEndsNothing(t *testing.T) {
	w := newWorld(t)
	pods := []*corev1.Pod{w.running("a"), w.running("b")}
	w.alpha.on(list, func(_ call, next func() reply) reply {
		return reply{Instances: next().Instances[:1], Error: "page 2: reset"}
	})
	w.says(w.pool, "alpha: page 2: reset")
	w.awaitCalls(w.alpha, list, 40)
	w.has(w.alpha, running, running)

	// Each claim asks by name meanwhile, and new Pods go elsewhere.
	w.alpha.edit(0, exits(0))
	w.Ended(pods[0], corev1.PodSucceeded)
	w.readyOn(w.pod("c"), w.beta)
	w.Ready(pods[1])
}

func TestAProviderOutageLeavesTheNodeAndThePodReady(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	version := pod.ResourceVersion
	w.alpha.onAll(fail)
	w.says(w.Claim(pod), "cannot ask alpha about the instance: 502 Bad Gateway")
	// Kubernetes judges a Node by its lease, so two renewals show that the heartbeat goes on.
	lease, renewals := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "nebula-alpha"}}, map[string]bool{}
	w.Until("the lease to be renewed twice", func() error {
		w.OK(w.Refresh(lease))
		renewals[lease.ResourceVersion] = true
		return check.Want(len(renewals) > 2, renewals)
	})
	ready, err := w.Kubectl("get", "node", "nebula-alpha", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	w.OK(err)
	check.Equal(w.T, "the Node's readiness", ready, "True")

	w.alpha.onAll(nil)
	w.says(w.Claim(pod), "the instance is running")
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "the Pod's version", pod.ResourceVersion, version)
}

func TestATerminateThatDoesNotWorkIsRepeatedAndReported(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]script{"it fails": fail, "it does nothing": func(call, func() reply) reply { return reply{} }} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pod := w.running("train", func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
			claim := w.Claim(pod)
			w.alpha.on(terminate, broken)
			w.Delete(pod)
			w.AwaitMetric(w.manager, `nebula_stuck_terminations{provider="alpha"}`, 1)
			w.Event(claim, "StuckTerminating")
			w.OK(w.Refresh(claim))
			w.OK(w.Refresh(pod))
			check.Equal(w.T, "the claim's phase", claim.Status.Phase, v1alpha1.Terminating)
			check.Equal(w.T, "the Pod's phase", pod.Status.Phase, corev1.PodRunning)

			w.alpha.on(terminate, nil)
			w.Gone(claim)
			w.Gone(pod)
			w.AwaitMetric(w.manager, `nebula_stuck_terminations{provider="alpha"}`, 0)
		})
	}
}

func TestRestartWithoutTheProviderKeepsTheFinalizerAndSaysWhy(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		restart func(*world)
		why     string
	}{
		"its credentials are refused": {func(w *world) { w.alpha.onAll(refuse(providers.Unauthorized)); w.restart() }, "Unauthorized: not today"},
		"it is not enabled":           {func(w *world) { w.restart("--clouds=" + w.urls[1]) }, "alpha is not in the manager's --providers"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pod := w.running("train")
			claim := w.Claim(pod)
			tc.restart(w)
			w.Delete(pod)
			w.Delete(claim)
			w.Until("the claim to be Terminating", func() error {
				w.OK(w.Refresh(claim))
				return check.Want(claim.Status.Phase == v1alpha1.Terminating, claim.Status)
			})
			w.says(claim, tc.why)
			check.Equal(w.T, "the finalizers", claim.Finalizers, []string{v1alpha1.TerminateFinalizer})
			w.has(w.alpha, running)

			w.alpha.onAll(nil)
			w.restart()
			w.Gone(claim)
			w.has(w.alpha, ended)
		})
	}
}

func TestAProviderThatHangsHoldsUpNoOther(t *testing.T) {
	// More Pods than a controller has workers.
	const many, workers = 20, 16
	w := newWorld(t, func(w *world) { w.alpha.capabilities.CallTimeout = time.Hour })
	never, _ := w.barrier()
	hang := func(_ call, next func() reply) reply { <-never; return next() }
	var stuck []*corev1.Pod
	for i := range 2*many + 1 {
		stuck = append(stuck, w.pod(fmt.Sprint("stuck-", i)))
	}
	w.AwaitMetric(w.manager, "nebula_pod_ready_seconds_count", float64(len(stuck)))

	t.Log("launches that hang do not even hold up an end on the same provider")
	w.alpha.on(launch, hang)
	for i := range many {
		w.pod(fmt.Sprint("launching-", i))
	}
	w.awaitTotal(w.alpha, launch, len(stuck)+many)
	w.Delete(stuck[2*many])
	w.Released(stuck[2*many])

	for i, method := range []string{rig.Forget, terminate} {
		w.alpha.on(method, hang)
		before := len(w.alpha.received(method))
		for _, pod := range stuck[i*many : (i+1)*many] {
			w.Delete(pod)
		}
		w.awaitTotal(w.alpha, method, before+workers)
	}
	w.alpha.onAll(hang)
	pod := w.running("free", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: "beta"} })
	w.Delete(pod)
	w.Gone(pod)
	w.Released(pod)
}

func TestAResendThatCannotBeBuiltSparesTheFirstLaunch(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.Idempotent, w.alpha.capabilities.Lag = true, time.Minute })
	secret := &corev1.Secret{ObjectMeta: w.Meta("keys")}
	w.Create(secret)
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		w.alpha.add(c, running, hide)
		return reply{Error: fmt.Sprint("500; deleting the Secret: ", w.Client.Delete(w.Ctx(), secret))}
	})
	pod := w.pod("train", func(p *corev1.Pod) {
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}}}}
	})
	w.awaitTotal(w.alpha, get, 10)
	w.alpha.edit(0, reveal)
	w.readyOn(pod, w.alpha)
	w.has(w.alpha, running)
}
