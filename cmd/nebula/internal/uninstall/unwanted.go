package uninstall

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// unwanted is the volumes under the policy Delete whose PVC was deleted, or goes with one of Nebula's Pods.
// Once the manager has gone, nothing would delete them, and they would be billed for ever.
type unwanted struct {
	volumes []corev1.PersistentVolume
	// holders are the Pods that keep those PVCs from going.
	holders []corev1.Pod
}

func (u *Uninstaller) findUnwanted(ctx context.Context, state state) (unwanted, error) {
	pods, err := u.pods(ctx)
	if err != nil {
		return unwanted{}, err
	}

	var found unwanted
	for _, volume := range state.volumes {
		if !u.isServed(state, pv.Provider(&volume)) || !isDeletable(&volume) {
			continue
		}
		ref := volume.Spec.ClaimRef
		var pvc corev1.PersistentVolumeClaim
		if err := u.Cluster.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pvc); client.IgnoreNotFound(err) != nil {
			return unwanted{}, err
		}
		if pvc.UID == ref.UID && pvc.DeletionTimestamp == nil && !isEphemeral(&pvc) {
			continue
		}
		found.volumes = append(found.volumes, volume)
		for _, pod := range pods {
			if pvc.UID == ref.UID && holdsUp(&pod, &pvc) {
				found.holders = append(found.holders, pod)
			}
		}
	}
	return found, nil
}

// isServed reports whether the manager looks after a provider's volumes, and the uninstall may wait for that.
func (u *Uninstaller) isServed(state state, provider string) bool {
	return !slices.Contains(u.Skipped, provider) && (state.deployment == nil || slices.Contains(state.enabled, provider))
}

// isDeletable reports whether the manager deletes a volume once its PVC is gone. It does so only for a PVC that it has booked.
func isDeletable(volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	wasBooked := ref != nil && ref.UID != "" && pv.Draft(volume).PVCUID == ref.UID
	return wasBooked && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func isEphemeral(pvc *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOf(pvc)
	return owner != nil && owner.Kind == "Pod"
}

// holdsUp reports whether a PVC is the Pod's ephemeral one, or was deleted and waits for the Pod.
func holdsUp(pod *corev1.Pod, pvc *corev1.PersistentVolumeClaim) bool {
	if metav1.IsControlledBy(pvc, pod) {
		return true
	}
	isIt := func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == pvc.Name
	}
	return pvc.DeletionTimestamp != nil && pod.Namespace == pvc.Namespace && slices.ContainsFunc(pod.Spec.Volumes, isIt)
}

// split returns those of the listed volumes that are wanted, and the rest.
func (w unwanted) split(listed []Resource) (kept, deleted []Resource) {
	for _, resource := range listed {
		isIt := func(volume corev1.PersistentVolume) bool {
			return pv.Provider(&volume) == resource.Provider && pv.ID(&volume) == resource.ID
		}
		if slices.ContainsFunc(w.volumes, isIt) {
			deleted = append(deleted, resource)
			continue
		}
		kept = append(kept, resource)
	}
	return kept, deleted
}

// deleteUnwanted deletes the Pods that are in the way, and returns pending until the manager has deleted the volumes.
func (u *Uninstaller) deleteUnwanted(ctx context.Context, state state) error {
	found, err := u.findUnwanted(ctx, state)
	if err != nil || len(found.volumes) == 0 {
		return err
	}
	for _, pod := range found.holders {
		if err := u.Cluster.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); kube.IgnoreStale(err) != nil {
			return err
		}
	}
	waiting := pendingf("the unwanted volumes to go, after their Pods and PVCs: %d, such as PersistentVolume %s; to keep one instead, set it to Retain",
		len(found.volumes), found.volumes[0].Name)
	waiting.interval = providerInterval
	return waiting
}
