package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// MaxGPUTypes bounds the work of ranking one Pod.
const MaxGPUTypes = 16

// GPUTypes returns the types that the Pod would take, the best first.
func GPUTypes(pod *corev1.Pod) ([]string, error) {
	const key = v1alpha1.AcceleratorTypesAnnotation
	labelled := strings.ToUpper(pod.Labels[v1alpha1.AcceleratorLabel])

	var types []string
	for item := range strings.SplitSeq(pod.Annotations[key], ",") {
		name := strings.TrimSpace(item)
		gpuType := strings.ToUpper(name)
		switch {
		case name == "" || slices.Contains(types, gpuType):
		case len(validation.IsValidLabelValue(name)) > 0:
			return nil, fmt.Errorf("the annotation %s has %.40q: write only types, with commas, as in h100,a100-80gb", key, name)
		case len(types) == MaxGPUTypes:
			return nil, fmt.Errorf("the annotation %s has more than %d types: remove some", key, MaxGPUTypes)
		default:
			types = append(types, gpuType)
		}
	}

	switch {
	case labelled == "" || slices.Contains(types, labelled):
		return types, nil
	case len(types) == 0:
		return []string{labelled}, nil
	default:
		return nil, fmt.Errorf("the label %s names a type that the annotation %s leaves out: add it there, or remove the label",
			v1alpha1.AcceleratorLabel, key)
	}
}

// acceleratorOf takes the first of the types, and the count from the Pod's requests. A type with no count means one GPU.
func acceleratorOf(types []string, requests corev1.ResourceList) (catalog.Accelerator, error) {
	count, requested := requests[v1alpha1.GPUResource]
	switch {
	case len(types) == 0 && count.IsZero():
		return catalog.Accelerator{}, nil
	case len(types) == 0:
		return catalog.Accelerator{}, fmt.Errorf("%s is %s with no GPU type: add the label %s, such as h100",
			v1alpha1.GPUResource, &count, v1alpha1.AcceleratorLabel)
	case !requested:
		return catalog.Accelerator{Type: types[0], Count: 1}, nil
	case count.Sign() <= 0 || exceeds(count, catalog.MaxGPUs):
		return catalog.Accelerator{}, fmt.Errorf("%s is %s: ask for 1 to %d, or remove the label %s and the annotation %s",
			v1alpha1.GPUResource, &count, catalog.MaxGPUs, v1alpha1.AcceleratorLabel, v1alpha1.AcceleratorTypesAnnotation)
	default:
		return catalog.Accelerator{Type: types[0], Count: int(count.Value())}, nil
	}
}
