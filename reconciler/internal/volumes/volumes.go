// Package volumes gives Pods' PersistentVolumeClaims the clouds' own volumes. It is the only code that creates or deletes one.
//
// A PersistentVolume is written before any call to a provider. It is reserved for its PVC at first, and is bound only
// once a machine has answered, so until then the Pod can still fail over to another place.
package volumes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// Volume is one of a Pod's PVCs, with what stands behind it.
type Volume struct {
	PVC *corev1.PersistentVolumeClaim
	// PV is nil if the volume is yet to be made. Class is set then.
	PV    *corev1.PersistentVolume
	Class *storagev1.StorageClass
	// ReadOnly means that the Pod only reads it, or may only.
	ReadOnly bool
	// ephemeral means that the PVC was made for this Pod.
	ephemeral bool
}

func newVolume(pvc *corev1.PersistentVolumeClaim, use podspec.PVC) Volume {
	onlyForReaders := slices.Equal(pvc.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
	return Volume{PVC: pvc, ReadOnly: use.ReadOnly || onlyForReaders, ephemeral: use.Template != nil}
}

func (v Volume) allows(mode corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(v.PVC.Spec.AccessModes, mode)
}

// shared reports whether the PVC's access modes let other machines have the volume beside this Pod's.
// All of a provider's Pods are on one Node, so ReadWriteOnce must mean one machine, as ReadWriteOncePod does.
func (v Volume) shared() bool {
	return v.allows(corev1.ReadWriteMany) || v.ReadOnly && v.allows(corev1.ReadOnlyMany)
}

// bound reports whether Kubernetes has finished the binding, as the scheduler demands.
func (v Volume) bound() bool {
	if v.PV == nil || v.PV.Spec.ClaimRef == nil || v.PV.Spec.ClaimRef.UID != v.PVC.UID {
		return false
	}
	return v.PVC.Spec.VolumeName == v.PV.Name && metav1.HasAnnotation(v.PVC.ObjectMeta, storagehelpers.AnnBindCompleted)
}

// Verified reports whether the provider has shown that the volume exists, and where.
func (v Volume) Verified() bool { return v.PV != nil && isVerified(v.PV) }

// ForClaim returns the volume as a NodeClaim lists it. It names no PersistentVolume if that is yet to be made.
func (v Volume) ForClaim() v1alpha1.ClaimVolume {
	listed := v1alpha1.ClaimVolume{Name: v.PVC.Name, Shared: v.shared(), ReadOnly: v.ReadOnly, New: !v.bound(), Ephemeral: v.ephemeral}
	if v.PV != nil {
		listed.PersistentVolume = v.PV.Name
	}
	return listed
}

// Place is zero if the volume is yet to be made.
func (v Volume) Place() ranking.Place {
	if v.PV == nil {
		return ranking.Place{}
	}
	ref := pv.Ref("", v.PV)
	return ranking.Place{Provider: pv.Provider(v.PV), Region: ref.Region, Zone: ref.Zone}
}

// AddTo adds what a Pod's volumes ask of a provider to its request.
func AddTo(request *ranking.Request, volumes []Volume) {
	need := func(used bool, feature providers.Feature) {
		if need := (providers.Need{Feature: feature}); used && !slices.Contains(request.Needs, need) {
			request.Needs = append(request.Needs, need)
		}
	}
	for _, volume := range volumes {
		need(volume.allows(corev1.ReadWriteMany), providers.ManyWriters)
		need(volume.allows(corev1.ReadOnlyMany) && !volume.allows(corev1.ReadWriteMany), providers.ManyReaders)
		need(volume.ReadOnly, providers.ReadOnlyVolume)
		request.Volumes = append(request.Volumes, ranking.Volume{Name: volume.PVC.Name, SizeBytes: bytesOf(volume.PVC), Place: volume.Place()})
	}
}

// bytesOf caps the request, as a quantity can be larger than any number.
func bytesOf(pvc *corev1.PersistentVolumeClaim) int64 {
	const most = 1 << 60
	size := pvc.Spec.Resources.Requests.Storage()
	if size.CmpInt64(most) > 0 {
		return most
	}
	return size.Value()
}
