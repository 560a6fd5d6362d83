package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// ErrNotReady means that a claim must wait a moment, for a cache to show that one of its volumes is not ready.
var ErrNotReady = errors.New("a volume is not ready")

// Superseded says why a claim's volumes are no longer those of its Pod.
type Superseded string

func (s Superseded) Error() string { return string(s) }

// Progress says where the making of a claim's volumes stands. A volume that the cache lacks is left to Mounts.
func Progress(ctx context.Context, cached client.Reader, claim *v1alpha1.NodeClaim) machine.Volumes {
	var progress machine.Volumes
	for _, listed := range claim.Spec.Volumes {
		// A read of the cache fails only at shutdown.
		volume, _ := getPV(ctx, cached, listed.PersistentVolume)
		if volume == nil || isBookedInUse(volume) {
			continue
		}
		progress.Pending = true
		if fault := faultOf(volume); fault.Reason != "" {
			fault.Message = fmt.Sprintf("no volume for PersistentVolumeClaim %q: %s", listed.Name, fault.Message)
			progress.Refusal = fault
		}
	}
	return progress
}

// isBookedInUse comes before a launch, so that even the shortest run gives a volume its payer, and ends its time unused.
func isBookedInUse(volume *corev1.PersistentVolume) bool {
	booking, booked := pv.BookingOf(volume)
	return booked && booking.Pool != "" && booking.PVCUID == ownerOf(volume).uid && pv.UnusedSince(volume).IsZero()
}

// OfClaim returns the volumes that a claim lists, or Superseded. A PVC can be deleted or bound elsewhere until its Pod is on a Node.
func OfClaim(ctx context.Context, reader client.Reader, claim *v1alpha1.NodeClaim, pod *corev1.Pod) ([]Volume, error) {
	var volumes []Volume
	for _, listed := range claim.Spec.Volumes {
		pvc, pvcErr := getPVC(ctx, reader, client.ObjectKey{Namespace: pod.Namespace, Name: listed.Name})
		volume, pvErr := getPV(ctx, reader, listed.PersistentVolume)
		switch {
		case pvcErr != nil || pvErr != nil:
			return nil, cmp.Or(pvcErr, pvErr)
		case pvc == nil || pvc.DeletionTimestamp != nil && !lifecycle.Bound(pod):
			return nil, Superseded(fmt.Sprintf("PersistentVolumeClaim %q was deleted", listed.Name))
		case volume == nil || !isFor(volume, pvc):
			return nil, Superseded(fmt.Sprintf("PersistentVolumeClaim %q no longer has the volume %s", listed.Name, listed.PersistentVolume))
		}
		volumes = append(volumes, Volume{PVC: pvc, PV: volume, ReadOnly: listed.ReadOnly})
	}
	return volumes, nil
}

func isFor(volume *corev1.PersistentVolume, pvc *corev1.PersistentVolumeClaim) bool {
	givenUp := isDropped(volume) || isReserved(volume) && volume.DeletionTimestamp != nil
	return ownerOf(volume) == refOf(pvc) && !givenUp && cmp.Or(pvc.Spec.VolumeName, volume.Name) == volume.Name
}

// CheckBound returns ErrNotReady unless each of a claim's volumes is bound. One that is not may yet be dropped, with all that was written to it.
func CheckBound(ctx context.Context, reader client.Reader, claim *v1alpha1.NodeClaim, pod *corev1.Pod) error {
	volumes, err := OfClaim(ctx, reader, claim, pod)
	if slices.ContainsFunc(volumes, func(volume Volume) bool { return !volume.bound() }) {
		return ErrNotReady
	}
	return err
}

// Mounts returns what the cloud must mount for a claim's Pod.
func Mounts(ctx context.Context, live client.Reader, install string, claim *v1alpha1.NodeClaim, pod *corev1.Pod) ([]providers.Mount, error) {
	volumes, err := OfClaim(ctx, live, claim, pod)
	if err != nil {
		return nil, err
	}
	if found := checkTogether(volumes); found != nil {
		return nil, Superseded(found.Message)
	}
	wanted, err := podspec.ResolvePVCMounts(ctx, live, pod, v1alpha1.NodeName(claim.Spec.Provider))
	if err != nil {
		return nil, err
	}

	var mounts []providers.Mount
	for _, mount := range wanted {
		volume := first(volumes, func(volume *Volume) bool { return volume.PVC.Name == mount.PVC })
		switch {
		case volume == nil || !volume.Place().Has(catalog.Offer{Provider: claim.Spec.Provider, Region: claim.Spec.Region}):
			// An import shows its place only once the provider has been asked.
			return nil, Superseded(fmt.Sprintf("PersistentVolumeClaim %q has no volume where the offer is", mount.PVC))
		case !isVerified(volume.PV):
			return nil, ErrNotReady
		}
		mounts = append(mounts, providers.Mount{
			Volume:    pv.Ref(install, volume.PV),
			Path:      mount.Path,
			SubPath:   mount.SubPath,
			ReadOnly:  mount.ReadOnly || volume.ReadOnly || volume.PV.Spec.CSI.ReadOnly,
			NeverUsed: isReserved(volume.PV),
		})
	}
	return mounts, nil
}
