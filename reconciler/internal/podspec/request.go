// Package podspec reads what a Pod asks for: its pool and shape, what it needs of a
// provider or of the agent, and what either of them is to run.
package podspec

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// OptedIn reports whether the Pod carries the label that hands it to Nebula.
func OptedIn(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.EnabledLabel] == "true"
}

// Request returns the pool and the machines that the Pod asks for. The error lists
// every reason why the Pod can never run as it is, and how to fix each.
func Request(pod *corev1.Pod) (string, ranking.Request, error) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	faults := bindingFaults(pod, requests)

	var accelerator catalog.Accelerator
	gpuTypes, err := GPUTypes(pod)
	if err == nil {
		accelerator, err = acceleratorOf(gpuTypes, requests)
	}
	if err != nil {
		faults = append(faults, err)
	}
	disk, err := diskOf(pod, requests)
	if err != nil {
		faults = append(faults, err)
	}
	if _, err := publicPorts(pod); err != nil {
		faults = append(faults, err)
	}
	faults = append(faults, portFaults(&pod.Spec)...)
	if _, err := lifecycle.OwnLifetime(pod); err != nil {
		faults = append(faults, err)
	}

	pool := pod.Labels[v1alpha1.NodePoolLabel]
	if pool == "" {
		faults = append(faults, fmt.Errorf("no NodePool is named: add the label %s", v1alpha1.NodePoolLabel))
	}
	if IsDaemon(pod) {
		faults = append(faults, errors.New("a DaemonSet cannot buy machines: use a Deployment or a Job"))
	}

	request := ranking.Request{Shape: catalog.Shape{
		Accelerator: accelerator,
		CPUMillis:   requests.Cpu().MilliValue(),
		MemoryBytes: requests.Memory().Value(),
		DiskBytes:   disk,
	}}
	if len(gpuTypes) > 1 {
		request.GPUTypes = gpuTypes
	}
	return pool, request, errors.Join(faults...)
}

// diskOf adds up the Pod's ephemeral-storage and the limits of its emptyDir volumes, of which all but /dev/shm are on disk.
func diskOf(pod *corev1.Pod, requests corev1.ResourceList) (int64, error) {
	total := requests.StorageEphemeral().DeepCopy()
	for _, volume := range pod.Spec.Volumes {
		if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil && dir != sharedMemoryOf(&pod.Spec) {
			total.Add(*dir.SizeLimit)
		}
	}
	if total.Sign() < 0 || exceeds(total, catalog.MaxBytes) {
		return 0, fmt.Errorf("ephemeral-storage and the sizeLimit of each emptyDir add up to %s: ask for at most 64Ti", &total)
	}
	return total.Value(), nil
}
