package volumes

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// The fields by which the manager's cache selects objects.
const (
	// ownerField has the namespace and the name of a PersistentVolume's PVC, which are empty if it has none.
	ownerField = "nebula.owner"
	// cloudIDField has its provider and its id there.
	cloudIDField = "nebula.cloudID"
	// pvcField has the name of each of a Pod's PVCs.
	pvcField = "nebula.pvc"
)

// Index adds those fields to the manager's cache.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	ofVolume := func(value func(*corev1.PersistentVolume) string) client.IndexerFunc {
		return func(object client.Object) []string { return []string{value(object.(*corev1.PersistentVolume))} }
	}
	owner := func(volume *corev1.PersistentVolume) string { return ownerOf(volume).key.String() }
	pvcNames := func(object client.Object) []string {
		var names []string
		for _, use := range podspec.PVCs(object.(*corev1.Pod)) {
			names = append(names, use.Name)
		}
		return names
	}
	return errors.Join(
		indexer.IndexField(ctx, &corev1.PersistentVolume{}, ownerField, ofVolume(owner)),
		indexer.IndexField(ctx, &corev1.PersistentVolume{}, cloudIDField, ofVolume(cloudID)),
		indexer.IndexField(ctx, &corev1.Pod{}, pvcField, pvcNames),
	)
}

func cloudID(volume *corev1.PersistentVolume) string {
	return pv.Provider(volume) + "/" + pv.ID(volume)
}

// usersOf returns the Pods that have opted in and mount a PVC. They must not be changed.
func usersOf(ctx context.Context, cached client.Reader, pvc client.ObjectKey) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := cached.List(ctx, &pods, client.InNamespace(pvc.Namespace), client.MatchingFields{pvcField: pvc.Name}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// WakePods makes a controller of Pods look at each whose PVC or volume has changed.
func WakePods(b *builder.TypedBuilder[v1alpha1.PodRef], cached client.Reader) *builder.TypedBuilder[v1alpha1.PodRef] {
	pvcChanged := func(ctx context.Context, pvc client.Object) []v1alpha1.PodRef {
		return refsOfUsers(ctx, cached, client.ObjectKeyFromObject(pvc))
	}
	volumeChanged := func(ctx context.Context, volume client.Object) []v1alpha1.PodRef {
		return refsOfUsers(ctx, cached, ownerOf(volume.(*corev1.PersistentVolume)).key)
	}
	return b.Watches(&corev1.PersistentVolumeClaim{}, handler.TypedEnqueueRequestsFromMapFunc(pvcChanged)).
		Watches(&corev1.PersistentVolume{}, handler.TypedEnqueueRequestsFromMapFunc(volumeChanged))
}

// NextInLine returns the Pods that may have waited for one that has ended, or is going.
func NextInLine(ctx context.Context, cached client.Reader, pod *corev1.Pod) []v1alpha1.PodRef {
	var refs []v1alpha1.PodRef
	for _, use := range podspec.PVCs(pod) {
		key := client.ObjectKey{Namespace: pod.Namespace, Name: use.Name}
		// A read of the cache fails only at shutdown.
		if pvc, _ := getPVC(ctx, cached, key); pvc != nil && !newVolume(pvc, use).allows(corev1.ReadWriteMany) {
			refs = append(refs, refsOfUsers(ctx, cached, key)...)
		}
	}
	return refs
}

func refsOfUsers(ctx context.Context, cached client.Reader, pvc client.ObjectKey) []v1alpha1.PodRef {
	// A read of the cache fails only at shutdown.
	users, _ := usersOf(ctx, cached, pvc)
	var refs []v1alpha1.PodRef
	for i := range users {
		if !lifecycle.Terminal(&users[i]) {
			refs = append(refs, lifecycle.RefOf(&users[i]))
		}
	}
	return refs
}
