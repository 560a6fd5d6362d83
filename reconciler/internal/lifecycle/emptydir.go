package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// lostHandover reports whether a container has succeeded, and may have left its work in an emptyDir for one that has not.
// On a new machine the first would not run again, and the second would run on an empty folder.
func lostHandover(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	var written, wanted []string
	for _, container := range pod.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			switch {
			case !isEmptyDir(pod, mount.Name):
			case !SucceededOn(claim, container.Name):
				wanted = append(wanted, mount.Name)
			case !mount.ReadOnly:
				written = append(written, mount.Name)
			}
		}
	}
	return slices.ContainsFunc(written, func(volume string) bool { return slices.Contains(wanted, volume) })
}

func isEmptyDir(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == name && volume.EmptyDir != nil })
}

// SucceededOn reports whether a container has done its work on the claim's machine.
func SucceededOn(claim *v1alpha1.NodeClaim, name string) bool {
	return slices.ContainsFunc(claim.Status.Workload.Containers, func(container v1alpha1.ContainerStatus) bool {
		return container.Name == name && container.Exit != nil && container.Exit.Code == 0 && !container.Exit.Interrupted
	})
}
