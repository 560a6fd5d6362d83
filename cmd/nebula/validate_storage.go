package main

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/admission"
	"github.com/nebula-gitops/nebula/sources"
)

// storageAmong returns the PVCs, the PersistentVolumes and the classes that the files define, and the install's own class.
func storageAmong(objects []sources.Object) (admission.Storage, sources.Faults) {
	pvcs, pvcFaults := allOfKind[corev1.PersistentVolumeClaim](objects, "PersistentVolumeClaim")
	volumes, volumeFaults := allOfKind[corev1.PersistentVolume](objects, "PersistentVolume")
	classes, classFaults := allOfKind[storagev1.StorageClass](objects, "StorageClass")
	for i := range pvcs {
		pvcs[i].Namespace = cmp.Or(pvcs[i].Namespace, metav1.NamespaceDefault)
	}
	own := storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.StorageClassName}, Provisioner: v1alpha1.VolumeProvisioner}
	return admission.Storage{PVCs: pvcs, PVs: volumes, Classes: append(classes, own)}, slices.Concat(pvcFaults, volumeFaults, classFaults)
}

func pvcsByNamespace(pvcs []corev1.PersistentVolumeClaim) map[string][]corev1.PersistentVolumeClaim {
	byNamespace := map[string][]corev1.PersistentVolumeClaim{}
	for _, pvc := range pvcs {
		byNamespace[pvc.Namespace] = append(byNamespace[pvc.Namespace], pvc)
	}
	return byNamespace
}

func allOfKind[Typed any](objects []sources.Object, kind string) ([]Typed, sources.Faults) {
	var all []Typed
	var faults sources.Faults
	for _, object := range objects {
		if object.GetKind() != kind {
			continue
		}
		var typed Typed
		slips, _ := admission.Decode(object.Object, &typed)
		for _, fault := range slips {
			faults = append(faults, object.Fault("spec", "cannot work: "+fault))
		}
		// To judge a part of an object would only add faults that follow from these.
		if len(slips) == 0 {
			all = append(all, typed)
		}
	}
	return all, faults
}
