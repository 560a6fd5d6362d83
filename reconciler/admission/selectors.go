package admission

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// gpuTypeKeys are the node labels by which other clusters name a type of GPU.
var gpuTypeKeys = []string{
	"accelerator",
	"aliyun.accelerator/nvidia_name",
	"cloud.google.com/gke-accelerator",
	"doks.digitalocean.com/gpu-model",
	"eks.amazonaws.com/instance-gpu-name",
	"gpu",
	"gpu.nvidia.com/class",
	"gpu.nvidia.com/model",
	"k8s.amazonaws.com/accelerator",
	"karpenter.azure.com/sku-gpu-name",
	"karpenter.k8s.aws/instance-gpu-name",
	"nvidia.com/gpu.product",
}

// gpuNodeKeys only say that a node has GPUs, or name their driver.
var gpuNodeKeys = []string{
	"cloud.google.com/gke-accelerator-count",
	"cloud.google.com/gke-gpu",
	"cloud.google.com/gke-gpu-driver-version",
	"doks.digitalocean.com/gpu-brand",
	"eks.amazonaws.com/instance-gpu-count",
	"eks.amazonaws.com/instance-gpu-manufacturer",
	"feature.node.kubernetes.io/pci-*10de.present",
	"gpu.nvidia.com/count",
	"karpenter.azure.com/sku-gpu-count",
	"karpenter.azure.com/sku-gpu-manufacturer",
	"karpenter.k8s.aws/instance-gpu-count",
	"karpenter.k8s.aws/instance-gpu-manufacturer",
	"kubernetes.azure.com/accelerator",
	"node-role.kubernetes.io/gpu",
	"nvidia.com/cuda.*",
	"nvidia.com/gpu",
	"nvidia.com/gpu.count",
	"nvidia.com/gpu.deploy.*",
	"nvidia.com/gpu.present",
}

// ownKeys choose among virtual Nodes, so no pattern removes them.
var ownKeys = []string{v1alpha1.Group + "/*", "*kubernetes.io/arch", "*kubernetes.io/os"}

// matches reports whether a key fits one of the patterns, in which a * stands for any text.
func matches(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// A slash would end what a * matches. No valid key or pattern has another of path's special characters.
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "|"), strings.ReplaceAll(key, "/", "|"))
		return matched
	})
}

func isWellKnown(key string) bool { return matches(gpuTypeKeys, key) || matches(gpuNodeKeys, key) }

// selectorOf returns a Pod's nodeSelector in the form of an affinity.
func selectorOf(pod *corev1.Pod) []corev1.NodeSelectorRequirement {
	var all []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeSelector[key]}})
	}
	return all
}

// requirementsOf returns all that a Pod requires of a Node's labels, the nodeSelector first.
func requirementsOf(pod *corev1.Pod) []corev1.NodeSelectorRequirement {
	all := selectorOf(pod)
	for _, term := range lifecycle.RequiredTerms(pod) {
		all = append(all, term.MatchExpressions...)
	}
	return all
}

// hasForeignKeys reports whether the Pod selects by a key that only its pool can decide about.
func hasForeignKeys(pod *corev1.Pod) bool {
	return slices.ContainsFunc(requirementsOf(pod), func(r corev1.NodeSelectorRequirement) bool {
		return !isWellKnown(r.Key) && !matches(ownKeys, r.Key)
	})
}

// adaptSelectors removes what was written for another cluster, and returns a warning for each removal.
// It must happen now, as a gated Pod's selectors can be added to and never taken away.
func adaptSelectors(pod *corev1.Pod, fleet Fleet) []string {
	pool := fleet.Pool
	chooser := takeGPUTypes(pod, fleet)

	var warnings, removed []string
	for _, requirement := range requirementsOf(pod) {
		key := requirement.Key
		var why string
		switch {
		case matches(gpuTypeKeys, key):
			why = chooser
		case matches(gpuNodeKeys, key):
			why = "it only describes a GPU node or its driver, and the Pod gets the GPUs that it requests"
		case pool != nil && matches(pool.Spec.IgnoreNodeSelectors, key) && !matches(ownKeys, key):
			why = fmt.Sprintf("NodePool %q ignores it", pool.Name)
		default:
			continue
		}
		removeKey(pod, key)
		removed = append(removed, describe(requirement))
		warnings = append(warnings, fmt.Sprintf("the node selector %s was removed: %s", describe(requirement), why))
	}

	if len(removed) > 0 {
		if earlier := pod.Annotations[v1alpha1.RemovedSelectorsAnnotation]; earlier != "" {
			removed = append([]string{earlier}, removed...)
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.RemovedSelectorsAnnotation, strings.Join(removed, "; "))
	}
	return warnings
}

// removeKey may leave a term empty, which lifecycle.Confine then fills.
func removeKey(pod *corev1.Pod, key string) {
	delete(pod.Spec.NodeSelector, key)
	terms := lifecycle.RequiredTerms(pod)
	for i := range terms {
		terms[i].MatchExpressions = slices.DeleteFunc(terms[i].MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
	}
}

func describe(requirement corev1.NodeSelectorRequirement) string {
	switch {
	case len(requirement.Values) == 0:
		return fmt.Sprintf("%s (%s)", requirement.Key, requirement.Operator)
	case len(requirement.Values) == 1 && requirement.Operator == corev1.NodeSelectorOpIn:
		return requirement.Key + "=" + requirement.Values[0]
	default:
		return fmt.Sprintf("%s %s (%s)", requirement.Key, requirement.Operator, strings.Join(requirement.Values, ","))
	}
}
