// Package podspec reads what a Pod asks for: its pool and shape, what it needs of a
// provider or of the agent, and what either of them is to run.
package podspec

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// OptedIn reports whether the Pod carries the label that hands it to Nebula.
func OptedIn(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.EnabledLabel] == "true"
}

// Request returns the pool and the shape that the Pod asks for. The error lists
// every reason why the Pod can never run as it is, and how to fix each.
func Request(pod *corev1.Pod) (string, catalog.Shape, error) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	faults := bindingFaults(pod, requests)

	accelerator, err := acceleratorOf(pod, requests)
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

	shape := catalog.Shape{
		Accelerator: accelerator,
		CPUMillis:   requests.Cpu().MilliValue(),
		MemoryBytes: requests.Memory().Value(),
	}
	return pool, shape, errors.Join(faults...)
}

// acceleratorOf takes the GPU type from the Pod's label and the count from its requests.
// A type with no count means one GPU.
func acceleratorOf(pod *corev1.Pod, requests corev1.ResourceList) (catalog.Accelerator, error) {
	gpuType := pod.Labels[v1alpha1.AcceleratorLabel]
	count, requested := requests[v1alpha1.GPUResource]
	switch {
	case gpuType == "" && count.IsZero():
		return catalog.Accelerator{}, nil
	case gpuType == "":
		return catalog.Accelerator{}, fmt.Errorf("%s is %s with no GPU type: add the label %s, such as h100",
			v1alpha1.GPUResource, &count, v1alpha1.AcceleratorLabel)
	case !requested:
		return catalog.Accelerator{Type: strings.ToUpper(gpuType), Count: 1}, nil
	case count.Sign() <= 0 || exceeds(count, catalog.MaxGPUs):
		return catalog.Accelerator{}, fmt.Errorf("%s is %s: ask for 1 to %d, or remove the label %s",
			v1alpha1.GPUResource, &count, catalog.MaxGPUs, v1alpha1.AcceleratorLabel)
	default:
		return catalog.Accelerator{Type: strings.ToUpper(gpuType), Count: int(count.Value())}, nil
	}
}
