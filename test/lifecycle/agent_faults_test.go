package lifecycle_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

func TestAManagerKilledAroundTheStartRunsThePodOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault host.Fault
		// before is how far the claim has got when the manager dies, and ran what has run by then.
		before v1alpha1.WorkloadState
		ran    []string
	}{
		"before the handshake":         {host.Silent, v1alpha1.WorkloadNotStarted, nil},
		"before the start has arrived": {host.DropsLargeUploads, v1alpha1.WorkloadStartSent, nil},
		"after the start has arrived":  {host.MuteAfterLargeUpload, v1alpha1.WorkloadStartSent, []string{"train"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, agents(tc.fault))
			// The provider's log is late, so only the link could tell of the start.
			w.alpha.withholdNotices()
			pod := w.agentPod("train", untilDone)
			w.awaitWorkload(pod, tc.before)
			w.awaitRuns(tc.ran...)
			w.manager.Kill()
			w.OK(w.Refresh(pod))
			check.Equal(w.T, "the gate holds", len(pod.Spec.SchedulingGates) > 0, tc.fault == host.Silent)

			w.host(0).Fail(host.None)
			w.restart()
			w.Ready(pod)
			w.done(0)
			w.Ended(pod, corev1.PodSucceeded)
			w.awaitRuns("train")
			w.has(w.alpha, ended)
		})
	}
}

func TestALostLinkKillsNothing(t *testing.T) {
	w := newWorld(t, agents())
	// The first run fails when it is told to, and the second goes on.
	pod := w.agentPod("serve", "test -f done && exec sleep 600; "+untilDone+"; exit 1", policy(corev1.RestartPolicyAlways))
	w.Ready(pod)

	w.host(0).Fail(host.Silent)
	w.Await(pod, "to say that the link is down", func() bool { return isUnreachable(pod) })
	_, err := w.Kubectl("logs", "serve")
	w.Refused(err, "the link to the Pod's agent is down since")
	w.done(0)
	w.awaitRuns("serve", "serve")
	// A new manager cannot link up either, and waits for longer than it would for a first handshake.
	w.restart()
	w.awaitCalls(w.alpha, list, int(timing().Handshake/w.alpha.capabilities.PollInterval))
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "ready, restarts and the link", []any{stack.Holds(pod, corev1.PodReady), check.Restarts(pod), isUnreachable(pod)}, []any{true, int32(0), true})

	w.host(0).Fail(host.None)
	w.Await(pod, "to catch up", func() bool { return check.Restarts(pod) == 1 && !isUnreachable(pod) })
	w.has(w.alpha, running)
}

func TestAResultArrivesThroughTheProviderWhenTheLinkIsDown(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.agentPod("train", untilDone+"; exit 3")
	w.Ready(pod)
	w.host(0).Fail(host.Silent)
	w.done(0)
	check.Equal(w.T, "the exit code", w.Ended(pod, corev1.PodFailed).ExitCode, 3)
	w.has(w.alpha, ended)
}

func TestAMachineThatRebootsNeverRunsItsPodAgain(t *testing.T) {
	t.Parallel()
	t.Run("during the run it is a preemption", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("train", untilDone)
		w.Ready(pod)
		w.awaitRuns("train")
		w.alpha.edit(0, w.reboots)
		check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodFailed).Reason, "Preempted")
		check.Equal(w.T, "DisruptionTarget", stack.Holds(pod, corev1.DisruptionTarget), true)
		w.awaitRuns("train")
		w.has(w.alpha, ended)
	})
	t.Run("after the exit the provider's record has the result", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("train", untilDone, policy(corev1.RestartPolicyOnFailure))
		w.Ready(pod)
		w.manager.Kill()
		w.done(0)
		w.Until("the result", func() error { return check.Want(w.host(0).Record().Run.Finished, w.host(0).Record()) })
		w.alpha.edit(0, w.reboots)
		w.restart()
		check.Equal(w.T, "the reason", w.Ended(pod, corev1.PodSucceeded).Reason, "Completed")
		w.awaitRuns("train")
		w.has(w.alpha, ended)
	})
	t.Run("before the start the new boot is pinned", func(t *testing.T) {
		w := newWorld(t, agents(host.Silent))
		pod := w.agentPod("train", "true")
		uncordon := w.holdBinding(pod)
		w.alpha.edit(0, w.reboots)
		w.Until("the new boot", func() error {
			boot := w.Claim(pod).Status.Agent.BootID
			return check.Want(boot == w.host(0).Record().Boot, boot)
		})
		uncordon()
		w.Ended(pod, corev1.PodSucceeded)
		w.awaitRuns("train")
		w.has(w.alpha, ended)
	})
	t.Run("a container that has succeeded stays done on the next machine", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("first", "true", policy(corev1.RestartPolicyOnFailure), func(pod *corev1.Pod) {
			pod.Spec.Containers = append(pod.Spec.Containers, w.container("second", untilDone))
		})
		w.Await(pod, "to be half done", func() bool {
			return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil && len(w.ran()) == 2
		})
		w.alpha.edit(0, w.reboots)
		w.done(1)
		w.Ended(pod, corev1.PodSucceeded)
		first, second := pod.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[1]
		check.Equal(w.T, "the restarts", []int32{first.RestartCount, second.RestartCount}, []int32{0, 1})
		check.Equal(w.T, "the second's last state", second.LastTerminationState.Terminated.Reason, "Preempted")
		check.Equal(w.T, "the runs", strings.Join(slices.Sorted(slices.Values(w.ran())), " "), "first second second")
		w.Released(pod)
	})
}

func TestAPodFailsRatherThanGoOnWithoutWhatAContainerHadLeftInAnEmptyDir(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.agentPod("prepare", "true", policy(corev1.RestartPolicyOnFailure), func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		pod.Spec.Containers = append(pod.Spec.Containers, w.container("train", untilDone))
		for i := range pod.Spec.Containers {
			container := &pod.Spec.Containers[i]
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "work", MountPath: "/work"})
		}
	})
	w.Await(pod, "to have prepared", func() bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil
	})
	w.alpha.edit(0, w.reboots)
	w.Ended(pod, corev1.PodFailed)
	w.awaitStates(w.alpha, ended)
}

func TestAnOnFailurePodGoesOnAfterAnExitOfZeroThatDidNotFinishItsWork(t *testing.T) {
	t.Parallel()
	t.Run("an init container runs again on each machine", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("train", untilDone, policy(corev1.RestartPolicyOnFailure), func(pod *corev1.Pod) {
			pod.Spec.InitContainers = []corev1.Container{w.container("fetch", "until test -f fetched; do sleep 0.05; done")}
		})
		w.touch(0, "fetched")
		w.Ready(pod)
		w.awaitRuns("fetch", "train")
		w.alpha.edit(0, w.reboots)
		w.awaitRuns("fetch", "train", "fetch")
		w.Await(pod, "to count the init container's run", func() bool { return pod.Status.InitContainerStatuses[0].RestartCount == 1 })
		w.alpha.edit(1, w.reboots)
		w.touch(2, "fetched")
		w.done(2)
		w.Ended(pod, corev1.PodSucceeded)
		w.awaitRuns("fetch", "train", "fetch", "fetch", "train")
		w.Released(pod)
	})
	t.Run("a container that saves its work at the provider's SIGTERM runs again", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("train", "trap 'exit 0' TERM; echo trapped >>"+w.journal+"; "+untilDone, policy(corev1.RestartPolicyOnFailure), w.slowSidecar)
		w.Ready(pod)
		w.awaitRuns("flush", "train", "trapped")
		w.host(0).Signal(syscall.SIGTERM)
		w.Await(pod, "to turn unready", func() bool { return !stack.Holds(pod, corev1.PodReady) })
		w.touch(0, "flushed")
		w.touch(1, "flushed")
		w.awaitRuns("flush", "train", "trapped", "flush", "train", "trapped")
		w.done(1)
		w.Ended(pod, corev1.PodSucceeded)
	})
}

// slowSidecar adds one that ignores SIGTERM until the machine has the file "flushed".
func (w *world) slowSidecar(pod *corev1.Pod) {
	sidecar := w.container("flush", "trap 'until test -f flushed; do sleep 0.05; done; exit' TERM; touch flushing; while :; do sleep 0.05; done")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	sidecar.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "until test -f flushing; do sleep 0.05; done"}},
	}}
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
}

func TestAMachineThatVanishesWhileASidecarStopsHasDoneItsWork(t *testing.T) {
	t.Parallel()
	for _, restartPolicy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
		t.Run(string(restartPolicy), func(t *testing.T) {
			w := newWorld(t, agents())
			pod := w.agentPod("train", "true", policy(restartPolicy), w.slowSidecar)
			w.Await(pod, "to show the exit", func() bool {
				return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil
			})
			// A new manager has heard nothing from the agent.
			w.manager.Kill()
			w.alpha.edit(0, exits(0), hide)
			w.restart()
			w.Ended(pod, corev1.PodSucceeded)
			w.awaitRuns("flush", "train")
		})
	}
}

func TestTheEndOfALogIsSavedOverALinkThatIsTooSlowForAllOfIt(t *testing.T) {
	w := newWorld(t, agents(host.MuteAfterLargeDownload))
	pod := w.agentPod("train", "seq 500000; echo traceback; exit 1")
	w.Ended(pod, corev1.PodFailed)
	output, err := w.Kubectl("logs", "train")
	w.OK(err)
	if !strings.HasPrefix(output, providers.CutMark) || !strings.HasSuffix(output, "\n500000\ntraceback\n") {
		t.Errorf("got %.200q", output)
	}
}

// holdBinding takes a Pod whose first machine is Silent past its handshake and its gate, and keeps it from binding.
func (w *world) holdBinding(pod *corev1.Pod) (uncordon func()) {
	w.Helper()
	first := w.host(0)
	uncordon = w.cordonAlpha()
	first.Fail(host.None)
	w.Await(pod, "to lose its gate", func() bool { return len(pod.Spec.SchedulingGates) == 0 })
	check.Equal(w.T, "what has run", len(w.ran()), 0)
	return uncordon
}

func TestAPodFailsOverAfterItsGateIfItsMachineEndsBeforeTheStart(t *testing.T) {
	w := newWorld(t, agents(host.Silent), failover(time.Minute, time.Second))
	pod := w.agentPod("train", "true")
	uncordon := w.holdBinding(pod)
	w.host(0).Kill()
	w.awaitStates(w.alpha, ended)
	uncordon()
	w.Ended(pod, corev1.PodSucceeded)
	check.Equal(w.T, "the restarts", check.Restarts(pod), 0)
	w.awaitRuns("train")
	w.has(w.alpha, ended, ended)
}

func TestADeadAgentIsLostAndTakesItsContainersAlong(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.agentPod("train", "echo $$$$ >pid; "+untilDone)
	w.Ready(pod)
	var pid int
	w.Until("the container", func() error {
		text, _ := os.ReadFile(filepath.Join(w.host(0).Root, "pid"))
		_, err := fmt.Sscan(string(text), &pid)
		return err
	})
	w.host(0).Kill()
	// The machine's own exit code is 0, and is not the Pod's.
	result := w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "the result", []any{result.Reason, result.ExitCode}, []any{"Lost", int32(137)})
	w.Until("the container to be gone", func() error { return check.Want(syscall.Kill(pid, 0) != nil, pid) })
}

func TestAFirewallBuysOnlyAFewMachines(t *testing.T) {
	w := newWorld(t, agents(host.Silent, host.Silent), failover(time.Minute, time.Second))
	pod := w.agentPod("train", "true")
	w.Event(pod, "LaunchFailed: alpha/OnDemand: AgentUnreachable: no handshake with the agent")
	w.Event(pod, "the agent is blocked (AgentUnreachable)")
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "the gate holds", len(pod.Spec.SchedulingGates), 1)

	w.Log("a Pod that only declares a port runs directly meanwhile")
	server := w.running("server", func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}} })
	w.Event(server, "NoAgent: alpha runs the Pod directly")

	w.Log("one behind a Service would be of no use that way")
	service := &corev1.Service{
		ObjectMeta: w.Meta("chat"),
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "chat"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	w.Create(service)
	// The Event shows that the manager has seen the Service.
	w.Patch(server, `{"metadata":{"labels":{"app":"chat"}}}`)
	w.Event(server, "ServiceCannotReachPod")
	replica := w.pod("replica", func(pod *corev1.Pod) {
		pod.Labels["app"] = "chat"
		pod.Spec.Containers[0].Ports = server.Spec.Containers[0].Ports
	})
	w.Waits(replica, "cannot honour the Service that selects the Pod (the agent is blocked")
	w.has(w.alpha, ended, ended, running)
	w.Delete(service)
	w.Ready(replica)
	w.awaitRuns()
}

func TestAPodThatOnlyGainsByTheAgentDoesNotFailForIt(t *testing.T) {
	// Each provider fails once, which is too seldom to block its agent.
	w := newWorld(t, func(w *world) {
		both := w.pool.Spec.Providers
		agents(host.Silent)(w)
		w.pool.Spec.Providers = both
		w.beta.capabilities.Features = w.alpha.capabilities.Features
		w.beta.boot = w.alpha.boot
	}, failover(time.Minute, time.Second))

	server := w.running("server", func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}} })
	w.Event(server, "NoAgent: alpha runs the Pod directly, as its earlier machines did not start it")
	w.has(w.alpha, ended, running)
	w.has(w.beta, ended)
	w.beta.all()[0].host.Close()
}

func TestAStrangerAtTheAgentsAddressGetsNothing(t *testing.T) {
	w := newWorld(t, agents(host.Silent), failover(time.Minute, time.Second))
	pod := w.agentPod("train", "true")
	first := w.host(0)
	// The stranger is a real agent that would take the manager's key, as that is in the provider's record.
	stranger := w.alpha.boot(*w.alpha.all()[0].Workload.Agent, 1)
	defer stranger.Close()
	first.Redirect(stranger.Inside())
	first.Fail(host.None)

	w.Event(pod, "the host key is not the one in the provider's record")
	w.Ended(pod, corev1.PodSucceeded)
	check.Equal(w.T, "the stranger was given a Pod", stranger.Record().Run != nil, false)
	w.awaitRuns("train")
}

func TestTooLittleSharedMemoryKeepsTheGate(t *testing.T) {
	w := newWorld(t, agents(), failover(time.Minute, time.Hour))
	pod := w.agentPod("train", "true", func(pod *corev1.Pod) {
		huge := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("10Ti"))}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "shm", VolumeSource: corev1.VolumeSource{EmptyDir: huge}})
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "shm", MountPath: "/dev/shm"}}
	})
	w.Event(pod, "the Pod's sizeLimit for it is 10Ti")
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "the gate holds", len(pod.Spec.SchedulingGates), 1)
	w.has(w.alpha, ended)
	w.awaitRuns()
}

func TestAGPUIsNotPaidToCrashLoop(t *testing.T) {
	t.Parallel()
	gpu := corev1.ResourceList{v1alpha1.GPUResource: resource.MustParse("1")}
	t.Run("the machine is released, and the next one sooner", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("crash", "echo why; exit 1", policy(corev1.RestartPolicyAlways))
		w.Until("two machines to end", func() error { return check.Want(len(w.alpha.all()) == 3, w.alpha.states()) })
		// The waits are 0, 1 and 2 s on the first machine, and 0 and 1 s on the second.
		for number, want := range []int32{3, 6} {
			run := w.host(number).Record().Run
			check.Equal(w.T, "the end and the restarts", []any{string(run.End), run.Containers[0].RestartCount}, []any{"CrashLoop", want})
		}
		w.Await(pod, "to count on", func() bool { return check.Restarts(pod) >= 7 && pod.Status.Phase == corev1.PodRunning })
		w.Event(pod, "BackOff")
	})
	t.Run("not while a container with a GPU runs", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("helper", "exit 1", policy(corev1.RestartPolicyAlways), func(pod *corev1.Pod) {
			trainer := w.container("train", untilDone)
			trainer.Resources.Limits = gpu
			pod.Spec.Containers = append(pod.Spec.Containers, trainer)
		})
		w.Await(pod, "to outlast the longest wait", func() bool { return check.Restarts(pod) >= 4 })
		w.has(w.alpha, running)
	})
}

func TestAGracePeriodOutlastsTheManager(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.agentPod("train", "trap 'echo term >>"+w.journal+"; "+untilDone+"; exit 0' TERM; touch trapped; while :; do sleep 0.05; done",
		func(pod *corev1.Pod) {
			pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
			pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 30}
			pod.Spec.Containers[0].ReadinessProbe.Exec = &corev1.ExecAction{Command: []string{"test", "-f", "trapped"}}
		})
	w.Ready(pod)
	w.Delete(pod)
	w.awaitRuns("train", "term")
	// This provider has no grace period, so it must not be asked while the container saves its work, link or no link.
	w.host(0).Fail(host.Silent)
	w.restart()
	w.Await(pod, "to say that the link is down", func() bool { return isUnreachable(pod) })
	w.has(w.alpha, running)
	w.done(0)
	w.Gone(pod)
	w.awaitRuns("train", "term")
}

func TestADeadlineHoldsWithoutTheManager(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.agentPod("train", untilDone, func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(10)) })
	w.awaitRuns("train")
	w.manager.Kill()
	w.Until("the agent to stop the Pod", func() error { return check.Want(w.host(0).Record().Run.Finished, w.host(0).Record()) })
	w.restart()
	w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "the reason", pod.Status.Reason, "DeadlineExceeded")
}

func TestAnEditOfASecretArrivesAndItsDeletionTakesNothingAway(t *testing.T) {
	w := newWorld(t, agents())
	settings := &corev1.ConfigMap{ObjectMeta: w.Meta("settings")}
	w.Create(settings)
	script := "until grep -q renewed keys/token; do sleep 0.05; done; echo seen >>" + w.journal + "; until test -f settings/new; do sleep 0.05; done; test -s keys/token"
	pod := w.agentPod("train", script, func(pod *corev1.Pod) {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: settings.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "settings", MountPath: "/settings"})
	})
	w.Ready(pod)
	secret := &corev1.Secret{ObjectMeta: w.Meta("keys")}
	w.Patch(secret, `{"stringData":{"token":"renewed"}}`)
	w.awaitRuns("train", "seen")
	w.Delete(secret)
	w.Event(pod, `Secret "keys" does not exist; the Pod keeps the values that it has`)
	w.Patch(settings, `{"data":{"new":"another volume still follows its source"}}`)
	w.Ended(pod, corev1.PodSucceeded)
}

func TestAKeyIsKeptWhileAClaimUsesIt(t *testing.T) {
	w := newWorld(t, agents())
	old := w.agentPod("old", untilDone)
	w.Ready(old)
	generation := w.Claim(old).Spec.Agent.KeyGeneration
	keys := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentKeysSecret}}
	has := func(want bool) func() error {
		return func() error {
			keys.Data = nil
			return errors.Join(w.Refresh(keys), check.Want((keys.Data[generation] != nil) == want, slices.Collect(maps.Keys(keys.Data))))
		}
	}

	w.Patch(keys, `{"data":null}`)
	w.Until("the generation to be put back", has(true))
	w.restart()
	next := w.agentPod("next", untilDone)
	w.Ready(next)
	check.Equal(w.T, "the new claim has the old generation", w.Claim(next).Spec.Agent.KeyGeneration == generation, false)
	w.Until("exec through the old key", func() error {
		_, err := w.Kubectl("exec", "old", "--", "touch", "done")
		return err
	})
	w.Ended(old, corev1.PodSucceeded)
	w.Until("the generation to go", has(false))
}

func TestARestoreOfEtcdAdoptsAnAgentsPod(t *testing.T) {
	w := newWorld(t, agents())
	w.pause(true)
	w.says(w.pool, "paused")
	// The snapshot must have the seed of the keys.
	w.Patch(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentKeysSecret}},
		`{"stringData":{"current":"own","own":"a seed that the test has chosen"}}`)
	pod := w.agentPod("train", untilDone+"; echo finished")
	w.Waits(pod, "PoolPaused")
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.pause(false)
	w.Ready(pod)

	w.manager.Kill()
	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
	w.restart()
	w.Event(pod, "Adopted")
	w.Ready(pod)
	w.done(0)
	w.Ended(pod, corev1.PodSucceeded)
	output, err := w.Kubectl("logs", "train")
	w.OK(err)
	check.Equal(w.T, "the output", output, "finished\n")
	w.awaitRuns("train")
	w.has(w.alpha, ended)
}

func TestThePoolDecidesWhoGetsTheAgent(t *testing.T) {
	w := newWorld(t, agents())
	w.running("plain")
	w.Ready(w.pod("user", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Command = []string{"sleep", "600"}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}}
	}))
	var withAgent []bool
	for _, m := range w.alpha.all() {
		withAgent = append(withAgent, m.Agent != providers.AgentRecord{})
	}
	check.Equal(w.T, "who has the agent under Auto", withAgent, []bool{false, true})

	w.Patch(w.pool, `{"spec":{"agent":"Never"}}`)
	w.Until("the pool", func() error {
		return errors.Join(w.Refresh(w.pool), check.Want(w.pool.Status.ObservedGeneration == 2, w.pool.Status))
	})
	w.Waits(w.pod("nonroot", func(pod *corev1.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	}), "cannot honour securityContext.runAsUser (the pool has agent: Never)")
}
