package podspec

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// bindingFaults lists what could keep the scheduler from binding the Pod after its
// machine is bought. All of a provider's Pods share one Node, so rules about
// neighbours and ports collide there.
func bindingFaults(pod *corev1.Pod, requests corev1.ResourceList) []error {
	spec := &pod.Spec
	faults := affinityFaults(spec.Affinity)

	for i, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			field := fmt.Sprintf("spec.topologySpreadConstraints[%d].whenUnsatisfiable", i)
			faults = append(faults, bindingFault(field, "use ScheduleAnyway"))
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(container.Ports, isHostPort) {
			faults = append(faults, bindingFault("hostPort in container "+container.Name, "remove it"))
		}
	}
	if len(spec.ResourceClaims) > 0 {
		faults = append(faults, bindingFault("spec.resourceClaims", "ask for GPUs with nvidia.com/gpu"))
	}
	if spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName {
		faults = append(faults, bindingFault("spec.schedulerName", "remove it"))
	}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		remedy := "no machine has that much of it"
		if maxRequest(name) == 0 {
			remedy = "remove it, as a machine has only cpu, memory, ephemeral-storage and " + string(v1alpha1.GPUResource)
		}
		if exceeds(requests[name], maxRequest(name)) {
			faults = append(faults, bindingFault("the request for "+string(name), remedy))
		}
	}
	return faults
}

func affinityFaults(affinity *corev1.Affinity) []error {
	if affinity == nil {
		return nil
	}
	const required = "requiredDuringSchedulingIgnoredDuringExecution"

	var faults []error
	if rules := affinity.PodAffinity; rules != nil && len(rules.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		faults = append(faults, bindingFault("spec.affinity.podAffinity."+required, "make it preferred"))
	}
	if rules := affinity.PodAntiAffinity; rules != nil && len(rules.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		faults = append(faults, bindingFault("spec.affinity.podAntiAffinity."+required, "remove it, as each Pod gets its own machine"))
	}
	return faults
}

func bindingFault(field, remedy string) error {
	return fmt.Errorf("%s could keep the Pod from binding to a virtual node: %s", field, remedy)
}

func isHostPort(port corev1.ContainerPort) bool {
	return port.HostPort != 0
}

func exceeds(quantity resource.Quantity, limit int64) bool {
	return quantity.CmpInt64(limit) > 0
}

// maxRequest returns the most of a resource that a Pod may request.
func maxRequest(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return catalog.MaxCPU
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return catalog.MaxBytes
	case v1alpha1.GPUResource:
		// acceleratorOf checks the number of GPUs, with a better message.
		return math.MaxInt64
	default:
		return 0
	}
}
