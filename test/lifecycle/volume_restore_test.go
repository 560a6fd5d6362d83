package lifecycle_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestARestoreOfEtcdLosesNoVolume(t *testing.T) {
	t.Parallel()
	for name, reserved := range map[string]bool{"that has a reserved PersistentVolume": true, "that has none": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withVolumes(), failover(time.Minute, time.Second))
			w.pause(!reserved)
			if !reserved {
				w.says(w.pool, "paused")
			}
			w.alpha.on(launch, refuse(providers.Throttled))
			pvc := w.pvc("data")
			pod := w.writer("train", untilDone+"; echo end >>data/log")
			if reserved {
				w.awaitTotal(w.alpha, launch, 1)
			}
			snapshot, err := w.SnapshotEtcd(w.Ctx())
			w.OK(err)
			w.alpha.on(launch, nil)
			w.pause(false)
			w.Ready(pod)
			w.logHas(w.alpha, 0, "train")

			w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
			pvc = &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta(pvc.Name)}
			check.Equal(w.T, "the PVC's volume", pv.ID(w.pvOf(pvc)), "volume-0")
			w.Ready(pod)
			w.done(0)
			w.Ended(pod, corev1.PodSucceeded)
			w.awaitVolumes(w.alpha, true)
			w.logHas(w.alpha, 0, "train", "end")
			w.checkBookedOnce(w.alpha, "volume-0")
		})
	}
}

func TestAVolumeThatARestoreHasLostIsBookedUntilItIsDropped(t *testing.T) {
	w := newWorld(t, withVolumes(), failover(time.Minute, time.Second))
	w.pvc("data")
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.alpha.on(launch, refuse(providers.Throttled))
	w.writer("train", untilDone)
	w.awaitTotal(w.alpha, launch, 1)

	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
	w.Until("the booking to end with the volume", func() error {
		rows := w.rowsOfVolume(w.alpha, "volume-0")
		return check.Want(len(rows) > 0 && rows[len(rows)-1].Outcome == "Ended", rows)
	})
	w.checkBookedOnce(w.alpha, "volume-0")
}

// checkBookedOnce fails if two of a volume's rows overlap.
func (w *world) checkBookedOnce(c *cloud, id string) {
	w.Helper()
	rows := w.rowsOfVolume(c, id)
	for i := 1; i < len(rows); i++ {
		if rows[i].Start.Before(rows[i-1].Through) {
			w.Errorf("%s is booked twice: %+v", id, rows)
		}
	}
}

// restoreWithNewManager is the restore that the manual describes.
func (w *world) restoreWithNewManager(snapshot string) {
	w.manager.Kill()
	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
	w.restart()
}

func TestARestoreOfEtcdAcrossAFailoverBindsTheVolumeThatHasTheData(t *testing.T) {
	w := newWorld(t, withVolumes(), failover(time.Minute, time.Second))
	w.alpha.on(launch, refuse(providers.Throttled))
	pvc := w.pvc("data")
	pod := w.writer("train", untilDone)
	w.awaitTotal(w.alpha, launch, 1)
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.alpha.on(launch, refuse(providers.NoCapacity))
	w.readyOn(pod, w.beta)
	w.awaitVolumes(w.alpha, false)

	w.restoreWithNewManager(snapshot)
	w.readyOn(pod, w.beta)
	check.Equal(w.T, "the provider", pv.Provider(w.pvOf(pvc)), "beta")
	w.has(w.beta, running)
	w.Until("the old reservation to go", func() error { return check.Want(len(w.pvs()) == 1, w.pvs()) })
}

func TestAPVCThatARestoreOfEtcdHasUnboundGetsItsDataBack(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.pvc("data")
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	pod := w.writer("first", "true")
	w.Ended(pod, corev1.PodSucceeded)
	w.Released(pod)

	w.restoreWithNewManager(snapshot)
	w.Ended(w.writer("second", "true"), corev1.PodSucceeded)
	w.awaitVolumes(w.alpha, true)
	w.logHas(w.alpha, 0, "first", "second")
	w.checkBookedOnce(w.alpha, "volume-0")
}

func TestAReservationThatIsBoundWithoutItsIDFindsItsVolume(t *testing.T) {
	w := newWorld(t, withVolumes(), failover(time.Minute, time.Second))
	w.alpha.on(createVolume, refuse(providers.Throttled))
	pvc := w.pvc("data")
	pod := w.writer("first", "true")
	w.awaitTotal(w.alpha, createVolume, 1)
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.alpha.on(createVolume, nil)
	w.Ended(pod, corev1.PodSucceeded)
	w.Released(pod)

	w.Log("the ledger gives the Pod its result before the provider has shown the volume")
	w.alpha.on(getVolume, fail)
	w.restoreWithNewManager(snapshot)
	pvc = &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta(pvc.Name)}
	check.Equal(w.T, "the id at the binding", pv.ID(w.pvOf(pvc)), "")
	w.alpha.on(getVolume, nil)

	w.Ended(w.writer("second", "true"), corev1.PodSucceeded)
	w.logHas(w.alpha, 0, "first", "second")
	w.checkBookedOnce(w.alpha, "volume-0")
}

func TestAPersistentVolumeThatARestoreOfEtcdBringsBackIsBookedAgain(t *testing.T) {
	w := newWorld(t, withVolumes(), func(w *world) { w.accrueEvery = time.Second })
	id := w.foreignVolume()
	imported := w.imported("weights", id)
	w.Until("its booking", func() error { return check.Want(len(w.rowsOfVolume(w.alpha, id)) > 0, "no row") })
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.Delete(imported)
	w.Gone(imported)

	w.restoreWithNewManager(snapshot)
	restored := time.Now()
	w.Until("the booking to go on", func() error {
		rows := w.rowsOfVolume(w.alpha, id)
		return check.Want(rows[len(rows)-1].Through.After(restored), rows)
	})
	w.checkBookedOnce(w.alpha, id)
}
