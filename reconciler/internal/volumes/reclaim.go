package volumes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
)

// fate is what is to become of a PersistentVolume, once no machine has it.
type fate int

const (
	stays fate = iota
	// leavesData means that the PersistentVolume goes, and the provider's volume stays.
	leavesData
	takesData
)

// fateOf deletes data only if its PVC was deleted under the policy Delete, or if its maker has dropped it before any workload had it.
func fateOf(volume *corev1.PersistentVolume) fate {
	released := volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed
	// Only the booking shows that this cluster has had the PVC, which a claimRef may name all the same.
	booking := pv.Draft(volume)
	wasOwned := booking.Volume == volume.UID && booking.PVCUID != "" && booking.PVCUID == ownerOf(volume).uid
	switch {
	case isDropped(volume):
		return takesData
	case released && wasOwned && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		return takesData
	case volume.DeletionTimestamp != nil && volume.Status.Phase != corev1.VolumeBound:
		return leavesData
	default:
		return stays
	}
}

// reclaim is for a volume that no claim holds.
func (c *Controller) reclaim(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	if fateOf(volume) == leavesData {
		return 0, c.remove(ctx, volume)
	}
	if wait, err := c.checkUnwanted(ctx, volume); wait > 0 || err != nil {
		return wait, err
	}
	twins, err := c.twinsOf(ctx, volume, pv.ID(volume))
	if err != nil {
		return 0, err
	}
	if len(twins) > 0 {
		c.Events.Eventf(volume, corev1.EventTypeWarning, "VolumeKept", "the data stays, as the PersistentVolume %q names it too", twins[0].Name)
		return 0, c.remove(ctx, volume)
	}
	if renamed, err := c.renameAccount(ctx, volume); renamed || err != nil {
		return 0, err
	}
	return c.deleteData(ctx, volume)
}

// renameAccount stores the name that new credentials have for a volume's account, and reports whether that is news.
// Once the volume is deleted, nothing else could show the next manager that the two names mean one account.
func (c *Controller) renameAccount(ctx context.Context, volume *corev1.PersistentVolume) (bool, error) {
	ref := c.ref(volume)
	if ref.Account == "" || ref.Account == c.Cloud.Account() {
		return false, nil
	}
	// The deletion reports any error.
	found, _ := c.Cloud.GetVolume(ctx, ref)
	if found.Account == "" || found.Account == ref.Account {
		return false, nil
	}
	return true, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
		kube.Annotate(&volume.ObjectMeta, v1alpha1.AccountAnnotation, found.Account)
	})
}

// checkUnwanted returns a wait unless the data may go now. It asks the API server, as a cache may lack a change of policy or a new binding.
func (c *Controller) checkUnwanted(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	// A provider that still overlooks a new volume would seem to have deleted it.
	if rest := pv.Draft(volume).Since.Add(c.Cloud.Capabilities().Lag).Sub(c.Clock.Now()); rest > 0 {
		return rest, nil
	}
	if !isDropped(volume) {
		orphan, sure := c.Poller.Unknown(c.Memory.ageOf(volume.Name, volume), c.Quota.Knows)
		if orphan != "" {
			c.Events.Eventf(volume, corev1.EventTypeWarning, ReasonInUse,
				"the deletion waits for the instance %s, which has no NodeClaim, and may have any volume", orphan)
		}
		if orphan != "" || !sure {
			return c.pollInterval(), nil
		}
		if pvc, err := findPVC(ctx, c.Live, ownerOf(volume)); pvc != nil || err != nil {
			return c.Recheck, err
		}
	}
	live, err := getPV(ctx, c.Live, volume.Name)
	if live == nil || live.ResourceVersion != volume.ResourceVersion {
		return c.Recheck, err
	}
	return 0, nil
}

func (c *Controller) deleteData(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	err := c.Cloud.DeleteVolume(ctx, c.ref(volume))
	if providers.Refused(err, providers.Throttled) {
		return c.pollInterval(), nil
	}
	if err != nil && !errors.Is(err, providers.ErrNoVolume) {
		c.Events.Eventf(volume, corev1.EventTypeWarning, "VolumeFailedDelete", "%s has not deleted the volume; Nebula keeps asking: %v", c.Cloud.Name(), err)
		return 0, err
	}
	_, err = c.Cloud.GetVolume(ctx, c.ref(volume))
	if !errors.Is(err, providers.ErrNoVolume) {
		return c.pollInterval(), err
	}
	log.FromContext(ctx).Info("Deleted a volume", "provider", c.Cloud.Name(), "volume", pv.ID(volume), "pvc", ownerOf(volume).key)
	if err := c.Ledger.EndVolume(ctx, volume, c.Clock.Now()); err != nil {
		return 0, err
	}
	return 0, c.remove(ctx, volume)
}

// remove ends the volume's booking, and then its PersistentVolume.
func (c *Controller) remove(ctx context.Context, volume *corev1.PersistentVolume) error {
	// This changes nothing for a volume that was deleted. Any other is booked again if a restore of etcd brings the PersistentVolume back.
	if err := c.Ledger.InterruptVolume(ctx, volume, c.Clock.Now()); err != nil {
		return err
	}
	err := c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
		controllerutil.RemoveFinalizer(volume, v1alpha1.VolumeFinalizer)
	})
	if err != nil {
		return err
	}
	if err := c.Client.Delete(ctx, volume.DeepCopy(), client.Preconditions{UID: &volume.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	c.Memory.forget(volume.Name)
	return nil
}

// keepInherited is for a reserved volume that this process may not drop. It waits for its PVC's next Pod.
// If the PVC goes first, the volume is bound to it after all, so that its reclaim policy decides as for any other.
func (c *Controller) keepInherited(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	owner := ownerOf(volume)
	for _, reader := range []client.Reader{c.Client, c.Live} {
		pvc, err := findPVC(ctx, reader, owner)
		if err != nil {
			return 0, err
		}
		if pvc != nil {
			return c.keepBooked(ctx, volume, holders{})
		}
	}
	return 0, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) { bindTo(volume, owner, v1alpha1.StorageClassName) })
}
