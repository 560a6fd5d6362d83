package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestOnlyOneMachineAtATimeHasAReadWriteOnceVolume(t *testing.T) {
	t.Parallel()
	for _, mode := range []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadWriteOncePod} {
		t.Run(string(mode), func(t *testing.T) {
			w := newWorld(t, withVolumes())
			w.pvc("data", mode)
			var pods []*corev1.Pod
			for i := range 4 {
				pods = append(pods, w.writer(fmt.Sprint("pod-", i), "true"))
			}
			for _, pod := range pods {
				w.Ended(pod, corev1.PodSucceeded)
			}
			w.awaitVolumes(w.alpha, true)
			w.logHas(w.alpha, 0, w.ran()...)
			w.has(w.alpha, ended, ended, ended, ended)
		})
	}
}

func TestAVolumeIsHeldUntilItsMachineIsConfirmedEnded(t *testing.T) {
	t.Parallel()
	ends := map[string]func(*world, *corev1.Pod){
		"its Pod is deleted by force": func(w *world, pod *corev1.Pod) { w.Delete(pod, client.GracePeriodSeconds(0)) },
		"its claim is removed too": func(w *world, pod *corev1.Pod) {
			w.strip(pod)
			w.Delete(pod, client.GracePeriodSeconds(0))
		},
		"both go while no manager runs": func(w *world, pod *corev1.Pod) {
			w.manager.Interrupt()
			w.strip(pod)
			w.Delete(pod, client.GracePeriodSeconds(0))
			w.restart()
		},
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withVolumes())
			w.pvc("data")
			other := w.pvc("other")
			holder := w.writer("holder", untilDone, mounting("other"))
			w.Ready(holder)
			w.logHas(w.alpha, 0, "holder")
			w.alpha.on(terminate, ignore)
			end(w, holder)
			w.Delete(other)
			w.Gone(other)

			next := w.writer("next", "true")
			w.waitsForVolume(next, "VolumeInUse", `PersistentVolumeClaim "data"`)
			w.awaitCalls(w.alpha, list, 20)
			w.has(w.alpha, running)
			w.awaitVolumes(w.alpha, true, true)

			w.alpha.on(terminate, nil)
			w.alpha.edit(0, aged)
			w.Ended(next, corev1.PodSucceeded)
			w.awaitVolumes(w.alpha, true, false)
			w.logHas(w.alpha, 0, "holder", "next")
		})
	}
}

func TestAPodKeepsItsVolumeBetweenMachinesThoughItsPVCIsDeleted(t *testing.T) {
	w := newWorld(t, withVolumes())
	pvc := w.pvc("data")
	server := w.writer("server", untilDone, policy(corev1.RestartPolicyAlways))
	w.Ready(server)
	w.logHas(w.alpha, 0, "server")
	rival := w.writer("rival", "true")
	w.waitsForVolume(rival, "VolumeInUse", `Pod "server" has it`)

	w.host(0).Kill()
	w.logHas(w.alpha, 0, "server", "server")
	w.Delete(pvc)
	w.host(1).Kill()
	w.logHas(w.alpha, 0, "server", "server", "server")
	w.awaitVolumes(w.alpha, true)
	w.waitsForVolume(rival, "VolumePending", "is being deleted")
}

func TestPodsShareAVolumeAsFarAsItsModesAllow(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.pvc("data", corev1.ReadWriteMany)
	pods := []*corev1.Pod{w.writer("one", untilDone), w.writer("two", untilDone), w.writer("three", untilDone)}
	for _, pod := range pods {
		w.readyOn(pod, w.beta)
	}
	w.Contains(w.CLI("explain", w.Namespace+"/one"), "cannot honour the access mode ReadWriteMany")
	w.awaitVolumes(w.beta, true)

	w.pvc("weights", corev1.ReadWriteOnce, corev1.ReadOnlyMany)
	reads := func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts[1].ReadOnly = true }
	readers := []*corev1.Pod{w.agentPod("reader", untilDone, mounting("weights"), reads), w.agentPod("another", untilDone, mounting("weights"), reads)}
	for _, pod := range readers {
		w.Ready(pod)
	}
	check.Equal(w.T, "the mount is read-only", w.beta.all()[4].Workload.Mounts[0].ReadOnly, true)
	filler := w.agentPod("filler", "true", mounting("weights"))
	w.waitsForVolume(filler, "VolumeInUse", `"weights"`)
	for _, pod := range readers {
		w.Delete(pod)
	}
	w.Ended(filler, corev1.PodSucceeded)
}

func TestAVolumeWhosePersistentVolumeIsRemovedByForceIsNotImportedUnderItsMachine(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.kept = []string{"volume-0"}
	pvc := w.pvc("data")
	w.Ready(w.writer("holder", untilDone))
	bound := w.pvOf(pvc)
	w.Delete(bound)
	w.Patch(bound, `{"metadata":{"finalizers":null}}`)
	w.Gone(bound)

	w.imported("again", "volume-0", func(again *corev1.PersistentVolume) {
		again.Spec.ClaimRef = &corev1.ObjectReference{Namespace: w.Namespace, Name: "more"}
	})
	w.pvc("more")
	next := w.agentPod("next", "true", mounting("more"))
	w.Event(next, "under a PersistentVolume that was removed")
	w.has(w.alpha, running)
	w.done(0)
	w.Ended(next, corev1.PodSucceeded)
}

func TestAnOrphanThatListsOverlookForAMomentStillHoldsVolumesBack(t *testing.T) {
	w := newWorld(t, withVolumes(), func(w *world) { w.alpha.capabilities.Lag = 3 * time.Second })
	w.pvc("data")
	holder := w.writer("holder", untilDone)
	w.Ready(holder)
	w.manager.Interrupt()
	w.strip(holder)
	w.Delete(holder, client.GracePeriodSeconds(0))
	overlook := func(call, func() reply) reply { return reply{} }
	w.alpha.on(list, first(20, overlook))
	w.restart()
	next := w.writer("next", "true")
	w.waitsForVolume(next, "VolumeInUse", "alpha-0")

	w.alpha.on(list, first(10, overlook))
	w.awaitCalls(w.alpha, list, 20)
	w.has(w.alpha, running)
	w.alpha.edit(0, aged)
	w.Ended(next, corev1.PodSucceeded)
}

func TestAPodIsToldThatItWaitsForItsProvidersList(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.pvc("data")
	w.Ended(w.writer("first", "true"), corev1.PodSucceeded)
	w.alpha.on(list, refuse(providers.Unauthorized))
	w.awaitCalls(w.alpha, list, 3)
	second := w.writer("second", "true")
	w.waitsForVolume(second, "VolumePending", "waits for alpha to list its instances")
	w.alpha.on(list, nil)
	w.Ended(second, corev1.PodSucceeded)
}
