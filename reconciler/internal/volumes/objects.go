package volumes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
)

// patch writes what a change makes of a volume, unless that is nothing. It fails if the volume has changed since it was read.
func patch(ctx context.Context, writer client.Writer, before *corev1.PersistentVolume, change func(*corev1.PersistentVolume)) error {
	after := before.DeepCopy()
	change(after)
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return writer.Patch(ctx, after, kube.GuardedPatch(before))
}

// getPV returns nil if there is no such volume.
func getPV(ctx context.Context, reader client.Reader, name string) (*corev1.PersistentVolume, error) {
	var volume corev1.PersistentVolume
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &volume, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &volume, nil
}

// getPVC returns nil if there is no such PVC.
func getPVC(ctx context.Context, reader client.Reader, key client.ObjectKey) (*corev1.PersistentVolumeClaim, error) {
	var pvc corev1.PersistentVolumeClaim
	if err := reader.Get(ctx, key, &pvc, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &pvc, nil
}

// findPVC returns nil if the PVC is gone, also if another has its name.
func findPVC(ctx context.Context, reader client.Reader, ref pvcRef) (*corev1.PersistentVolumeClaim, error) {
	if ref.uid == "" {
		return nil, nil
	}
	pvc, err := getPVC(ctx, reader, ref.key)
	if pvc == nil || pvc.UID != ref.uid {
		return nil, err
	}
	return pvc, nil
}
