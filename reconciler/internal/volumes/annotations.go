package volumes

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// pvcRef names one PVC, and not a later one of the same name.
type pvcRef struct {
	key client.ObjectKey
	uid types.UID
}

func refOf(pvc *corev1.PersistentVolumeClaim) pvcRef {
	return pvcRef{key: client.ObjectKeyFromObject(pvc), uid: pvc.UID}
}

func (r pvcRef) String() string { return r.key.String() + "/" + string(r.uid) }

// isReserved reports whether the volume was made for a PVC, and has not been bound. No workload has had it then.
func isReserved(volume *corev1.PersistentVolume) bool {
	return volume.Spec.ClaimRef == nil && metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.ReservedForAnnotation)
}

func isDropped(volume *corev1.PersistentVolume) bool {
	return isReserved(volume) && metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.DroppedAnnotation)
}

// isVerified reports whether the provider has shown that the volume exists. Just such a volume costs money, so its booking is the record of that.
func isVerified(volume *corev1.PersistentVolume) bool {
	_, booked := pv.BookingOf(volume)
	return booked
}

// ownerOf returns the PVC that a volume is bound to or reserved for. A binding that is only asked for has no UID.
func ownerOf(volume *corev1.PersistentVolume) pvcRef {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return pvcRef{key: client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, uid: ref.UID}
	}
	parts := strings.Split(volume.Annotations[v1alpha1.ReservedForAnnotation], "/")
	if len(parts) != 3 {
		return pvcRef{}
	}
	return pvcRef{key: client.ObjectKey{Namespace: parts[0], Name: parts[1]}, uid: types.UID(parts[2])}
}

// bindTo makes the change from which Kubernetes completes the binding.
func bindTo(volume *corev1.PersistentVolume, pvc pvcRef, class string) {
	delete(volume.Annotations, v1alpha1.ReservedForAnnotation)
	volume.Spec.StorageClassName = class
	volume.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1",
		Kind:       "PersistentVolumeClaim",
		Namespace:  pvc.key.Namespace,
		Name:       pvc.key.Name,
		UID:        pvc.uid,
	}
}

// faultOf has no reason if nothing is wrong with the volume.
func faultOf(volume *corev1.PersistentVolume) machine.Stop {
	reason, message, _ := strings.Cut(volume.Annotations[v1alpha1.FaultAnnotation], ": ")
	return machine.Stop{Reason: v1alpha1.Reason(reason), Message: message}
}

func setFault(volume *corev1.PersistentVolume, reason v1alpha1.Reason, message string) {
	kube.Annotate(&volume.ObjectMeta, v1alpha1.FaultAnnotation, string(reason)+": "+message)
}

// setPlace stores what the provider has said of the volume.
func setPlace(volume *corev1.PersistentVolume, found providers.VolumeRef) {
	kube.Annotate(&volume.ObjectMeta, v1alpha1.VolumeIDAnnotation, found.ID)
	kube.Annotate(&volume.ObjectMeta, v1alpha1.RegionAnnotation, found.Region)
	kube.Annotate(&volume.ObjectMeta, v1alpha1.ZoneAnnotation, found.Zone)
	kube.Annotate(&volume.ObjectMeta, v1alpha1.AccountAnnotation, found.Account)
}
