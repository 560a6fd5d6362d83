package volumes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// A restore of etcd can take a PVC back to before it was bound. Its volume then has no PersistentVolume,
// or only the reservation of an attempt that has failed since. The handle still says which PVC it was made for.

// Recover lists the volumes of a run that is adopted. It asks the API server, as a cache may not show the restore yet.
func (p *Provisioner) Recover(ctx context.Context, claim *v1alpha1.NodeClaimSpec, pod *corev1.Pod) ([]v1alpha1.ClaimVolume, error) {
	storage, err := Read(ctx, p.Live, pod, Everything(p.Live))
	if err != nil {
		return nil, err
	}
	var all []v1alpha1.ClaimVolume
	for _, volume := range storage.asItIs(pod) {
		listed := volume.ForClaim()
		if volume.PV == nil || isReserved(volume.PV) {
			listed.PersistentVolume, err = p.findAgain(ctx, claim, volume)
			if err != nil {
				return nil, err
			}
		}
		if listed.PersistentVolume != "" {
			all = append(all, listed)
		}
	}
	return all, nil
}

// asItIs is Of with no judgement, as no obstacle can take a volume from a machine that has it.
func (s Storage) asItIs(pod *corev1.Pod) []Volume {
	var volumes []Volume
	for _, use := range podspec.PVCs(pod) {
		pvc := first(s.PVCs, func(pvc *corev1.PersistentVolumeClaim) bool { return pvc.Name == use.Name })
		if pvc == nil {
			continue
		}
		volume := newVolume(pvc, use)
		volume.PV = s.chosenFor(pvc)
		volume.Class = s.class(s.classOf(pvc))
		if volume.PV == nil || pv.IsOurs(volume.PV) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// findAgain returns the name of the PersistentVolume, or nothing if the run's provider has no volume that was made for the PVC.
func (p *Provisioner) findAgain(ctx context.Context, claim *v1alpha1.NodeClaimSpec, volume Volume) (string, error) {
	provider, hasVolumes := p.Providers[claim.Provider]
	if !hasVolumes || volume.Class == nil {
		return "", nil
	}
	listed, err := provider.Cloud.ListVolumes(ctx)
	listed = slices.DeleteFunc(listed, func(found providers.Volume) bool { return !isMadeFor(found, volume.PVC) })
	if len(listed) == 0 {
		return "", err
	}
	// Any older one was given up in a failover, and is about to be deleted.
	newest := slices.MaxFunc(listed, func(a, b providers.Volume) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return namePrefix + newest.Handle, p.rewrite(ctx, newest, volume, claim)
}

func isMadeFor(found providers.Volume, pvc *corev1.PersistentVolumeClaim) bool {
	return isHandleOf(found.Handle, pvc.UID)
}

func isHandleOf(handle string, pvc types.UID) bool {
	return pvc != "" && strings.HasPrefix(handle, string(pvc)+"-")
}

// searchBound is for a reservation whose id the restore has taken, and that was then bound for a run which the ledger knew.
func (c *Controller) searchBound(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	found, err := c.Cloud.GetVolume(ctx, c.ref(volume))
	if !errors.Is(err, providers.ErrNoVolume) {
		c.Memory.resetMissing(volume.Name)
		if err != nil {
			return 0, err
		}
		return 0, c.takeOn(ctx, volume, found)
	}
	if c.Memory.noteMissing(volume.Name, c.Clock.Now()) < c.Cloud.Capabilities().Settle() {
		return c.pollInterval(), nil
	}
	if volume.Status.Phase == corev1.VolumeReleased {
		return 0, c.remove(ctx, volume)
	}
	return c.slowRecheck(), c.showFault(ctx, volume, v1alpha1.ReasonBadWorkload, c.Cloud.Name()+" no longer has the volume")
}

// rewrite reserves a volume for its PVC again. This process has not made it, and so will never drop it.
func (p *Provisioner) rewrite(ctx context.Context, found providers.Volume, volume Volume, claim *v1alpha1.NodeClaimSpec) error {
	reserved, err := p.newPV(namePrefix+found.Handle, volume, claim)
	if err != nil {
		return err
	}
	setPlace(reserved, found.VolumeRef)
	return client.IgnoreAlreadyExists(p.Client.Create(ctx, reserved))
}

// takeBack gives each of a provider's orphans to the PVC that it was made for, if that is not bound. It returns the other orphans.
func (p *Provisioner) takeBack(ctx context.Context, provider string, orphans []providers.Volume) ([]providers.Volume, error) {
	if len(orphans) == 0 {
		return nil, nil
	}
	var pvcs corev1.PersistentVolumeClaimList
	var classes storagev1.StorageClassList
	if err := cmp.Or(p.Client.List(ctx, &pvcs, client.UnsafeDisableDeepCopy), p.Client.List(ctx, &classes)); err != nil {
		return orphans, err
	}
	storage := Storage{Classes: classes.Items}

	var rest []providers.Volume
	for _, orphan := range orphans {
		pvc := first(pvcs.Items, func(pvc *corev1.PersistentVolumeClaim) bool {
			return isMadeFor(orphan, pvc) && pvc.Spec.VolumeName == "" && storage.class(storage.classOf(pvc)) != nil
		})
		if pvc == nil {
			rest = append(rest, orphan)
			continue
		}
		volume := Volume{PVC: pvc, Class: storage.class(storage.classOf(pvc))}
		if err := p.rewrite(ctx, orphan, volume, &v1alpha1.NodeClaimSpec{Provider: provider}); err != nil {
			return orphans, err
		}
	}
	return rest, nil
}

// Unswept reports whether one of a pool's providers has yet to be asked for the volumes that the cluster may have lost.
func (p *Provisioner) Unswept(pool *v1alpha1.NodePool) bool {
	return slices.ContainsFunc(pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool {
		_, hasVolumes := p.Providers[entry.Name]
		_, swept := p.swept.Load(entry.Name)
		return hasVolumes && !swept
	})
}
