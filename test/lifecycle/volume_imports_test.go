package lifecycle_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// imported creates a PersistentVolume for one of alpha's volumes, as a person would write it.
func (w *world) imported(name, id string, changes ...func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	imported := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.ProviderAnnotation: "alpha", v1alpha1.VolumeIDAnnotation: id}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver, VolumeHandle: name}},
			StorageClassName:       v1alpha1.StorageClassName,
			AccessModes:            pvcSpec().AccessModes,
			Capacity:               pvcSpec().Resources.Requests,
		},
	}
	for _, change := range changes {
		change(imported)
	}
	w.Create(imported)
	return imported
}

func (w *world) foreignVolume() string {
	id := w.alpha.store.add(providers.VolumeRef{Zone: "b"}, 30).ID
	w.kept = append(w.kept, id)
	return id
}

func TestARetainedVolumeIsKeptBoundAgainAndBookedToItsNewOwner(t *testing.T) {
	w := newWorld(t, withVolumes(), func(w *world) { w.accrueEvery = time.Second })
	w.kept = []string{"volume-0"}
	class := &storagev1.StorageClass{
		ObjectMeta:    metav1.ObjectMeta{Name: w.Namespace},
		Provisioner:   v1alpha1.VolumeProvisioner,
		ReclaimPolicy: new(corev1.PersistentVolumeReclaimRetain),
	}
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta("data"), Spec: pvcSpec()}
	pvc.Spec.StorageClassName = &class.Name
	w.Create(class, pvc.DeepCopy())
	pod := w.writer("first", "true")
	w.Ended(pod, corev1.PodSucceeded)
	retained := w.pvOf(pvc.DeepCopy())
	release := func(pod *corev1.Pod) {
		w.Delete(pod)
		w.Delete(pvc)
		w.Until("it to be released", func() error {
			return errors.Join(w.Refresh(retained), check.Want(retained.Status.Phase == corev1.VolumeReleased, retained.Status))
		})
	}
	release(pod)
	w.AwaitMetric(w.manager, "nebula_nodepool_burn_rate_usd_per_hour", 0.01)
	w.Until("its cost to be counted", func() error {
		page, err := w.manager.Page(w.Ctx(), "/metrics")
		return errors.Join(err, check.Want(stack.Sum(page, "nebula_volume_cost_usd_total") > 0, "none"))
	})

	w.Patch(retained, `{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`)
	w.Create(pvc.DeepCopy())
	pod = w.writer("second", "true")
	w.Ended(pod, corev1.PodSucceeded)
	w.logHas(w.alpha, 0, "first", "second")

	release(pod)
	w.Delete(retained)
	w.Gone(retained)
	w.AwaitMetric(w.manager, `nebula_orphan_volumes{provider="alpha"}`, 1)
	w.Until("the orphan to be booked to its last owner", func() error {
		rows := w.rowsOfVolume(w.alpha, "volume-0")
		isOrphan := func(row accrual.Charge) bool { return row.Orphan && row.Outcome == "" && row.Workload == "Pod/second" }
		return check.Want(rows[0].Workload == "Pod/first" && slices.ContainsFunc(rows, isOrphan), rows)
	})
	w.checkBookedOnce(w.alpha, "volume-0")
	check.Equal(w.T, "the deletions that were asked for", len(w.alpha.received(deleteVolume)), 0)
}

func TestAFreeImportGoesToANewPVCAndIsNeverFormatted(t *testing.T) {
	w := newWorld(t, withVolumes("a", "b"))
	id := w.foreignVolume()
	w.imported("weights", id)
	pvc := w.pvc("data")
	w.pvc("more")
	w.Ended(w.writer("train", "true", mounting("more")), corev1.PodSucceeded)
	check.Equal(w.T, "the PVC's volume", w.pvOf(pvc).Name, "weights")
	w.logHas(w.alpha, 0, "train")
	mounts := w.alpha.all()[0].Workload.Mounts
	check.Equal(w.T, "it may be formatted", mounts[0].NeverUsed, false)
	check.Equal(w.T, "the new volume's zone", mounts[1].Volume.Zone, "b")
	rows := w.rowsOfVolume(w.alpha, id)
	check.Equal(w.T, "its rate, by its real size", rows[len(rows)-1].Rate.String(), "0.015")
}

func TestACopyFromAnotherClusterDoesNotCostTheData(t *testing.T) {
	w := newWorld(t, withVolumes())
	copied := w.imported("copy", w.foreignVolume(), func(copied *corev1.PersistentVolume) {
		copied.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		copied.Spec.ClaimRef = &corev1.ObjectReference{Namespace: w.Namespace, Name: "data", UID: "of-the-old-cluster"}
		pv.SetBooking(copied, pv.Booking{Key: "old", Volume: "old", PVCUID: "of-the-old-cluster"})
	})
	w.Until("it to be released and booked", func() error {
		err := w.Refresh(copied)
		_, booked := pv.BookingOf(copied)
		return errors.Join(err, check.Want(booked && copied.Status.Phase == corev1.VolumeReleased, copied))
	})
	w.awaitCalls(w.alpha, list, 30)
	w.awaitVolumes(w.alpha, true)
}

func TestAnImportThatIsWrongOrASecondNameHoldsItsPodsBack(t *testing.T) {
	w := newWorld(t, withVolumes())
	forData := func(imported *corev1.PersistentVolume) {
		imported.Spec.ClaimRef = &corev1.ObjectReference{Namespace: w.Namespace, Name: "data"}
	}
	id := w.foreignVolume()
	earlier := w.imported("earlier", id, func(earlier *corev1.PersistentVolume) { earlier.Spec.StorageClassName = "" })
	later := w.imported("later", "mistyped", forData)
	w.Event(later, "alpha has no volume mistyped")
	w.pvc("data")
	pod := w.writer("train", "true")
	w.waitsForVolume(pod, "VolumeUnusable", "alpha has no volume mistyped")

	w.Patch(later, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.VolumeIDAnnotation, id))
	w.waitsForVolume(pod, "VolumeUnusable", `"earlier" stands for the same volume`)
	w.Delete(earlier)
	w.Ended(pod, corev1.PodSucceeded)
	w.checkBookedOnce(w.alpha, id)
}

func TestAVolumeThatTheCloudHasLostIsNoLongerBookedAndBuysNothing(t *testing.T) {
	w := newWorld(t, withVolumes())
	pvc := w.pvc("data")
	w.Ended(w.writer("first", "true"), corev1.PodSucceeded)
	w.alpha.store.answer(call{Method: deleteVolume, Volume: providers.VolumeRef{ID: "volume-0"}})
	w.Event(w.pvOf(pvc), "alpha has no volume volume-0")
	w.waitsForVolume(w.writer("second", "true"), "VolumeUnusable", "alpha has no volume volume-0")
	check.Equal(w.T, "its row is open", w.rowsOfVolume(w.alpha, "volume-0")[0].Outcome == "", false)
}

func TestAFreeImportDoesNotCaptureAPVCThatCannotUseIt(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.Event(w.imported("mistyped", "no-such-id"), "alpha has no volume")
	w.pvc("data")
	w.Ended(w.writer("train", "true"), corev1.PodSucceeded)
	w.logHas(w.alpha, 0, "train")

	w.imported("weights", w.foreignVolume())
	w.pvc("more")
	onBeta := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: "beta"} }
	w.Ended(w.agentPod("elsewhere", "true", mounting("more"), onBeta), corev1.PodSucceeded)
}

func TestAnImportOfAnotherTypeIsUnpriced(t *testing.T) {
	w := newWorld(t, withVolumes())
	usual := w.foreignVolume()
	other := w.foreignVolume()
	w.alpha.store.mu.Lock()
	w.alpha.store.volumes[1].OtherType = "io2"
	w.alpha.store.mu.Unlock()
	w.imported("usual", usual)
	w.imported("other", other)

	for id, priced := range map[string]bool{usual: true, other: false} {
		w.Until("a row for "+id, func() error { return check.Want(len(w.rowsOfVolume(w.alpha, id)) > 0, w.charges()) })
		check.Equal(w.T, "whether "+id+" is priced", w.rowsOfVolume(w.alpha, id)[0].Priced(), priced)
	}
}
