package volumes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// Storage has the objects that say what a Pod's PVCs are. They may be a cache's own, and must not be changed.
type Storage struct {
	PVCs    []corev1.PersistentVolumeClaim
	PVs     []corev1.PersistentVolume
	Classes []storagev1.StorageClass
}

// Candidates returns at least the PersistentVolumes that an unbound PVC may get.
type Candidates func(context.Context, *corev1.PersistentVolumeClaim) ([]corev1.PersistentVolume, error)

// Everything is the Candidates of a reader that has no index.
func Everything(reader client.Reader) Candidates {
	return func(ctx context.Context, _ *corev1.PersistentVolumeClaim) ([]corev1.PersistentVolume, error) {
		var list corev1.PersistentVolumeList
		err := reader.List(ctx, &list)
		return list.Items, err
	}
}

// Read reads nothing for a Pod that has no PVC. With nil candidates, each unbound PVC counts as new.
func Read(ctx context.Context, reader client.Reader, pod *corev1.Pod, candidates Candidates) (Storage, error) {
	var storage Storage
	uses := podspec.PVCs(pod)
	if len(uses) == 0 {
		return storage, nil
	}
	var classes storagev1.StorageClassList
	if err := reader.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		return storage, err
	}
	storage.Classes = classes.Items

	for _, use := range uses {
		if use.Template != nil && pod.UID == "" {
			// The Pod does not exist yet, so nor does its own PVC.
			continue
		}
		pvc, err := getPVC(ctx, reader, client.ObjectKey{Namespace: pod.Namespace, Name: use.Name})
		if err == nil && pvc != nil {
			err = storage.add(ctx, reader, pvc, candidates)
		}
		if err != nil {
			return storage, err
		}
	}
	return storage, nil
}

func (s *Storage) add(ctx context.Context, reader client.Reader, pvc *corev1.PersistentVolumeClaim, candidates Candidates) error {
	s.PVCs = append(s.PVCs, *pvc)
	if pvc.Spec.VolumeName != "" {
		volume, err := getPV(ctx, reader, pvc.Spec.VolumeName)
		if volume != nil {
			s.PVs = append(s.PVs, *volume)
		}
		return err
	}
	if candidates == nil {
		return nil
	}
	found, err := candidates(ctx, pvc)
	s.PVs = append(s.PVs, found...)
	return err
}

func first[Item any](items []Item, matches func(*Item) bool) *Item {
	for i := range items {
		if matches(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

func (s Storage) class(name string) *storagev1.StorageClass {
	return first(s.Classes, func(class *storagev1.StorageClass) bool { return class.Name == name })
}

// classOf is the name of the class that a PVC has, or that the API server will give it. It is empty for none.
func (s Storage) classOf(pvc *corev1.PersistentVolumeClaim) string {
	const isDefault = "storageclass.kubernetes.io/is-default-class"
	name := storagehelpers.GetPersistentVolumeClaimClass(pvc)
	if name != "" || pvc.Spec.StorageClassName != nil || pvc.Spec.VolumeName != "" {
		return name
	}
	var newest storagev1.StorageClass
	for _, class := range s.Classes {
		if class.Annotations[isDefault] == "true" && !class.CreationTimestamp.Before(&newest.CreationTimestamp) {
			newest = class
		}
	}
	return newest.Name
}

// chosenFor returns the PersistentVolume that a PVC is bound to, is being bound to, or has reserved. It is nil if there is none.
func (s Storage) chosenFor(pvc *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if name := pvc.Spec.VolumeName; name != "" {
		return first(s.PVs, func(volume *corev1.PersistentVolume) bool { return volume.Name == name })
	}
	claimed := first(s.PVs, func(volume *corev1.PersistentVolume) bool { return storagehelpers.IsVolumeBoundToClaim(volume, pvc) })
	if claimed != nil {
		return claimed
	}
	// Of two reservations, the older is one that a restore of etcd has brought back.
	var newest *corev1.PersistentVolume
	for i := range s.PVs {
		volume := &s.PVs[i]

		isNewer := newest == nil || newest.CreationTimestamp.Before(&volume.CreationTimestamp)
		if isReserved(volume) && ownerOf(volume) == refOf(pvc) && !isGivenUp(volume) && isNewer {
			newest = volume
		}
	}
	return newest
}

// isGivenUp is false of a reserved volume that the provider could only not be asked about, as that may have the PVC's data.
func isGivenUp(volume *corev1.PersistentVolume) bool {
	fault := faultOf(volume).Reason
	refused := fault != "" && pv.ID(volume) == ""
	return isDropped(volume) || volume.DeletionTimestamp != nil || refused || fault == v1alpha1.ReasonBadWorkload
}

// Available returns a new volume with the smallest PersistentVolume that nobody has asked for, and that suits both it and the Pod.
// Kubernetes leaves that choice to the scheduler, which sees the Pod only once its machine is bought.
func (s Storage) Available(wanted Volume, usable func(ranking.Place) bool) Volume {
	for i := range s.PVs {
		free := Volume{PV: &s.PVs[i]}
		if !isAvailable(free.PV) || !suits(free.PV, wanted) || !usable(free.Place()) {
			continue
		}
		if wanted.PV == nil || free.PV.Spec.Capacity.Storage().Cmp(*wanted.PV.Spec.Capacity.Storage()) < 0 {
			wanted.PV = free.PV
		}
	}
	return wanted
}

func isAvailable(volume *corev1.PersistentVolume) bool {
	unclaimed := volume.Spec.ClaimRef == nil && !isReserved(volume) && volume.DeletionTimestamp == nil
	return pv.IsOurs(volume) && unclaimed && pv.ID(volume) != "" && faultOf(volume).Reason == "" && fitsItsNode(volume)
}

func suits(volume *corev1.PersistentVolume, wanted Volume) bool {
	spec := &wanted.PVC.Spec
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.Selector, &metav1.LabelSelector{}))
	return err == nil && selector.Matches(labels.Set(volume.Labels)) &&
		volume.Spec.StorageClassName == wanted.Class.Name &&
		volume.Spec.Capacity.Storage().Cmp(*spec.Resources.Requests.Storage()) >= 0 &&
		storagehelpers.CheckAccessModes(wanted.PVC, volume) &&
		ptr.Deref(volume.Spec.VolumeAttributesClassName, "") == "" &&
		!storagehelpers.CheckVolumeModeMismatches(spec, &volume.Spec)
}
