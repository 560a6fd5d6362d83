// Package admission gates each Pod that opts in, and refuses those that could never run. It gives its
// verdict as early as it can: on a Pod, on a workload's template, and on a file.
package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// Admit prepares a Pod that opts in for placement, and judges it. It is pure, and idempotent,
// because the API server calls the webhook again after others.
func Admit(pod *corev1.Pod, fleet Fleet) Verdict {
	if !podspec.OptedIn(pod) || len(pod.Spec.Containers) == 0 {
		return Verdict{}
	}
	wantsGPUNode := slices.ContainsFunc(requirementsOf(pod), func(r corev1.NodeSelectorRequirement) bool { return isWellKnown(r.Key) })
	verdict := Verdict{Notes: slices.Concat(unknownLabels(pod), adaptSelectors(pod, fleet))}
	_, request, requestErr := podspec.Request(pod)
	verdict.Refusals = linesOf(requestErr, checkNodeName(pod))

	if wantsGPUNode && !requestsGPUs(&pod.Spec) {
		verdict.Notes = append(verdict.Notes, fmt.Sprintf("the Pod selects a GPU node and has no %s in its limits, so the number of GPUs that it gets is %d",
			v1alpha1.GPUResource, request.Shape.Accelerator.Count))
	}

	if !lifecycle.Gated(pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, lifecycle.Gate())
	}
	if request.Shape.Accelerator.Count > 0 && !requestsGPUs(&pod.Spec) {
		defaultGPUCount(&pod.Spec)
	}
	addTolerations(&pod.Spec)
	lifecycle.DropCapacityRevision(pod)
	lifecycle.Confine(pod)
	verdict.judge(pod, request, fleet)
	return verdict
}

func checkNodeName(pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return nil
	}
	return fmt.Errorf("spec.nodeName would skip placement: remove it, and choose a provider with the nodeSelector %s", v1alpha1.ProviderLabel)
}

// unknownLabels warns of a slip that would leave the Pod with no GPU.
func unknownLabels(pod *corev1.Pod) []string {
	known := []string{v1alpha1.EnabledLabel, v1alpha1.NodePoolLabel, v1alpha1.AcceleratorLabel}
	var warnings []string
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		if strings.HasPrefix(key, v1alpha1.Group+"/") && !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("the label %s does nothing: a Pod's labels are %s", key, strings.Join(known, ", ")))
		}
	}
	if _, misplaced := pod.Labels[v1alpha1.AcceleratorTypesAnnotation]; misplaced {
		warnings = append(warnings, v1alpha1.AcceleratorTypesAnnotation+" is an annotation: move it there")
	}
	if _, misplaced := pod.Annotations[v1alpha1.AcceleratorLabel]; misplaced {
		warnings = append(warnings, fmt.Sprintf("the annotation %s does nothing: make it a label, or write %s",
			v1alpha1.AcceleratorLabel, v1alpha1.AcceleratorTypesAnnotation))
	}
	return warnings
}

func requestsGPUs(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(container corev1.Container) bool {
		_, requested := container.Resources.Requests[v1alpha1.GPUResource]
		return requested
	})
}

// defaultGPUCount requests one GPU for a Pod that names a GPU type but no count, so that a ResourceQuota counts it.
func defaultGPUCount(spec *corev1.PodSpec) {
	resources := &spec.Containers[0].Resources
	resources.Requests = withOneGPU(resources.Requests)
	resources.Limits = withOneGPU(resources.Limits)
}

func withOneGPU(list corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		list = corev1.ResourceList{}
	}
	list[v1alpha1.GPUResource] = resource.MustParse("1")
	return list
}

// addTolerations lets the Pod bind to a virtual Node, and stay there while that Node is not ready.
func addTolerations(spec *corev1.PodSpec) {
	// A virtual Node is not ready only when the manager is down, which says nothing about
	// the instance. A toleration with a time limit would then have every workload evicted.
	for i, toleration := range spec.Tolerations {
		switch toleration.Key {
		case "", corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
			spec.Tolerations[i].TolerationSeconds = nil
		}
	}

	needed := []corev1.Toleration{
		{Key: v1alpha1.ProviderLabel, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		lifecycle.NoRouteToleration(),
	}
	for _, toleration := range needed {
		if !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
}
