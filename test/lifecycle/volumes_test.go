package lifecycle_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

func TestAVolumeOutlivesItsPodsAndPinsThemUntilItsPVCIsDeleted(t *testing.T) {
	w := newWorld(t, withVolumes())
	pvc := w.pvc("data")
	w.Ended(w.writer("first", "true"), corev1.PodSucceeded)
	bound := w.pvOf(pvc)
	check.Equal(w.T, "its class", bound.Spec.StorageClassName, v1alpha1.StorageClassName)
	check.Equal(w.T, "its size", bound.Spec.Capacity.Storage().String(), "20Gi")

	w.Patch(w.pool, `{"spec":{"strategy":"LowestPrice"}}`)
	second := w.writer("second", untilDone)
	w.readyOn(second, w.alpha)
	w.Contains(w.CLI("explain", w.Namespace+"/second"), "data pins the Pod to alpha", "elsewhere is beta/OnDemand, at $3 an hour", `"data" is at alpha`)
	w.logHas(w.alpha, 0, "first", "second")
	neverUsed := func(number int) bool { return w.alpha.all()[number].Workload.Mounts[0].NeverUsed }
	check.Equal(w.T, "which machine may format it", []bool{neverUsed(0), neverUsed(1)}, []bool{true, false})
	w.OK(w.Refresh(bound))
	check.Equal(w.T, "it is in use", pv.UnusedSince(bound).IsZero(), true)

	w.done(1)
	w.Until("the volume to be unused", func() error {
		return errors.Join(w.Refresh(bound), check.Want(!pv.UnusedSince(bound).IsZero(), bound.Annotations))
	})
	w.awaitVolumes(w.alpha, true)
	w.OK(w.Client.DeleteAllOf(w.Ctx(), &corev1.Pod{}, client.InNamespace(w.Namespace)))
	w.Delete(pvc)
	w.Gone(bound)
	w.awaitVolumes(w.alpha, false)
	row := w.rowsOfVolume(w.alpha, "volume-0")[0]
	check.Equal(w.T, "its booking", fmt.Sprint(row.Rate, " ", row.Pool, " ", row.Workload), "0.01 "+w.Namespace+" Pod/first")
}

func TestAVolumeIsBoundOnlyOnceAMachineHasAnswered(t *testing.T) {
	w := newWorld(t, withVolumes())
	answer, release := w.barrier()
	w.alpha.on(launch, func(call, func() reply) reply {
		<-answer
		return refuse(providers.NoCapacity)(call{}, nil)
	})
	pvc := w.pvc("data")
	pod := w.writer("train", "true")
	w.awaitTotal(w.alpha, launch, 1)
	reserved := w.pvs()[0]
	check.Equal(w.T, "its claimRef", reserved.Spec.ClaimRef, nil)
	check.Equal(w.T, "a PVC could match it", reserved.Spec.StorageClassName == v1alpha1.StorageClassName, false)

	release()
	w.Ended(pod, corev1.PodSucceeded)
	check.Equal(w.T, "the provider", pv.Provider(w.pvOf(pvc)), "beta")
	w.awaitVolumes(w.alpha, false)
	w.logHas(w.beta, 0, "train")
}

func TestNewVolumesShareAZoneAndLeaveOneThatIsSoldOut(t *testing.T) {
	w := newWorld(t, withVolumes("a", "b"), failover(time.Minute, time.Hour))
	w.alpha.on(launch, func(c call, next func() reply) reply {
		if mounts := c.Workload.Mounts; len(mounts) > 0 && mounts[0].Volume.Zone == "a" {
			return refuse(providers.NoCapacity)(c, next)
		}
		return next()
	})
	w.pvc("data")
	w.pvc("more")
	w.readyOn(w.writer("train", untilDone, mounting("more")), w.alpha)
	w.awaitVolumes(w.alpha, false, false, true, true)
	var zones []string
	for _, v := range w.alpha.store.all() {
		zones = append(zones, v.Zone)
	}
	check.Equal(w.T, "the zones", zones, []string{"a", "a", "b", "b"})
	// One zone says nothing of the offer, but the next volume avoids it.
	w.readyOn(w.pod("plain"), w.alpha)
	w.pvc("next")
	w.readyOn(w.agentPod("next", untilDone, mounting("next")), w.alpha)
	w.awaitVolumes(w.alpha, false, false, true, true, true)
}

func TestAPodFailsOverOnceNoZoneIsLeftOrItsVolumeIsRefused(t *testing.T) {
	w := newWorld(t, withVolumes("a", "b"))
	w.alpha.on(launch, refuse(providers.NoCapacity))
	w.pvc("data")
	pod := w.writer("train", untilDone)
	w.readyOn(pod, w.beta)
	w.Event(pod, `NoCapacity: no volume for PersistentVolumeClaim "data": no zone is left`)
	w.awaitVolumes(w.alpha, false, false)
}

func TestAMachineWhoseVolumeCannotBeAttachedIsNotWaitedFor(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.alpha.on(attachVolumes, refuse(providers.BadWorkload))
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, func(m *machine) { m.host.Fail(host.Refusing) })}
	})
	w.pvc("data")
	pod := w.writer("train", untilDone)
	w.readyOn(pod, w.beta)
	w.Event(pod, "cannot attach a volume: not today")
}

func TestACreateWhoseReplyIsLostMakesOneVolume(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.alpha.on(createVolume, first(1, func(c call, next func() reply) reply {
		next()
		return fail(c, next)
	}))
	w.alpha.on(getVolume, first(3, func(call, func() reply) reply { return reply{NoVolume: true} }))
	w.pvc("data")
	w.Ended(w.writer("train", "true"), corev1.PodSucceeded)
	w.awaitVolumes(w.alpha, true)
	w.logHas(w.alpha, 0, "train")
}

func TestANewManagerKeepsAReservedVolumeForItsPVC(t *testing.T) {
	t.Parallel()
	for name, pvcGoes := range map[string]bool{"the next Pod gets it": false, "it goes with its PVC": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withVolumes())
			answer, release := w.barrier()
			w.alpha.on(createVolume, first(1, func(_ call, next func() reply) reply {
				created := next()
				<-answer
				return created
			}))
			pvc := w.pvc("data")
			pod := w.writer("first", "true")
			w.awaitVolumes(w.alpha, true)
			w.manager.Kill()
			release()
			w.Delete(pod)
			w.restart()
			w.Released(pod)
			w.awaitCalls(w.alpha, list, 10)
			w.awaitVolumes(w.alpha, true)

			if pvcGoes {
				w.Delete(pvc)
				w.awaitVolumes(w.alpha, false)
				return
			}
			w.Patch(w.pool, `{"spec":{"strategy":"LowestPrice"}}`)
			w.Ended(w.writer("second", "true"), corev1.PodSucceeded)
			w.logHas(w.alpha, 0, "second")
		})
	}
}

func TestAPVCThatIsDeletedBeforeItsPodIsPlacedEndsTheMachineAndTheVolume(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, func(m *machine) { m.host.Fail(host.Silent) })}
	})
	pvc := w.pvc("data")
	pod := w.writer("train", "true")
	w.awaitStates(w.alpha, running)
	w.Delete(pvc)
	w.awaitStates(w.alpha, ended)
	w.awaitVolumes(w.alpha, false)
	w.Event(pod, `"data" is not there`)

	w.alpha.on(launch, nil)
	w.pvc("data")
	w.Ended(pod, corev1.PodSucceeded)
	w.logHas(w.alpha, 1, "train")
}

func TestAPVCOfAnotherClassWaitsAtNoCost(t *testing.T) {
	w := newWorld(t, withVolumes())
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta("data"), Spec: pvcSpec()}
	pvc.Spec.StorageClassName = new("standard-rwo")
	w.Create(pvc)
	pod := w.writer("train", "true")
	w.waitsForVolume(pod, "ForeignStorageClass", `"standard-rwo", whose volumes no cloud's machine can mount: create it again with storageClassName: nebula`)
	check.Equal(w.T, "the PersistentVolumes", len(w.pvs()), 0)

	w.Delete(pvc)
	w.Gone(pvc)
	w.pvc("data")
	w.Ended(pod, corev1.PodSucceeded)
	check.Equal(w.T, "its condition", stack.Holds(pod, v1alpha1.VolumesReadyCondition), true)
}

func TestStatefulSetsAndEphemeralVolumesGetOneEach(t *testing.T) {
	w := newWorld(t, withVolumes("a"))
	template := w.Template(`echo $POD >>data/log; `+untilDone, corev1.RestartPolicyAlways)
	template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	w.Create(&appsv1.StatefulSet{ObjectMeta: w.Meta("server"), Spec: appsv1.StatefulSetSpec{
		Replicas:             new(int32(2)),
		Selector:             &metav1.LabelSelector{MatchLabels: template.Labels},
		Template:             template,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: pvcSpec()}},
	}})
	w.awaitStates(w.alpha, running, running)
	before := w.Pods()[0]
	w.logHas(w.alpha, 0, string(before.UID))
	w.Delete(&before)
	w.awaitStates(w.alpha, ended, running, running)
	w.logHas(w.alpha, 0, string(before.UID), string(w.Pods()[0].UID))

	scratch := w.writer("scratch", "true", func(pod *corev1.Pod) {
		own := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: pvcSpec()}}
		pod.Spec.Volumes[1].VolumeSource = corev1.VolumeSource{Ephemeral: own}
	})
	w.Ended(scratch, corev1.PodSucceeded)
	w.logHas(w.alpha, 2, "scratch")
	w.Delete(scratch)
	w.awaitVolumes(w.alpha, true, true, false)

	w.Until("the ledger to pin only the StatefulSet's runs", func() error {
		pins := map[string]accrual.Pin{}
		for _, run := range w.runs() {
			pins[run.Pod.Name] = run.Pin
		}
		scratchPin, booked := pins["scratch"]
		return check.Want(booked && !scratchPin.Pinned && pins["server-0"] == accrual.Pin{Pinned: true, Zone: "a"}, pins)
	})
}

func TestAContainerThatRemovesTheLinkToItsVolumeFails(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.pvc("data")
	for name, rest := range map[string]string{"quick": "true", "slow": untilDone} {
		result := w.Ended(w.writer(name, "rm -rf data; mkdir data; echo lost >data/log; "+rest), corev1.PodFailed)
		w.Contains(result.Message, "/data was removed", "remove /data/* instead")
	}
}
