package admission

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
)

// takeGPUType gives the Pod a type that a requirement names, if it has none. It says what became of the requirement.
func takeGPUType(pod *corev1.Pod, requirement corev1.NodeSelectorRequirement, fleet Fleet) string {
	var named []string
	for _, value := range requirement.Values {
		named = append(named, gpuTypesOf(value)...)
	}
	if pod.Labels[v1alpha1.AcceleratorLabel] == "" && requirement.Operator == corev1.NodeSelectorOpIn && len(named) > 0 {
		// If none is on offer, the Pod waits for the first, on any board.
		pod.Labels[v1alpha1.AcceleratorLabel] = strings.TrimSuffix(named[0], "-pcie")
		if at := slices.IndexFunc(named, fleet.offers); at >= 0 {
			pod.Labels[v1alpha1.AcceleratorLabel] = named[at]
		}
	}
	if gpuType := pod.Labels[v1alpha1.AcceleratorLabel]; gpuType != "" {
		return fmt.Sprintf("the label %s=%s chooses the GPU", v1alpha1.AcceleratorLabel, gpuType)
	}
	return "it names no type of GPU"
}

// offers reports whether one of the pool's providers has a type of GPU.
func (f Fleet) offers(gpuType string) bool {
	if f.Pool == nil || f.Prices == nil {
		return false
	}
	shape := catalog.Shape{Accelerator: catalog.Accelerator{Type: strings.ToUpper(gpuType), Count: 1}}
	return slices.ContainsFunc(f.Pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool {
		node := f.Nodes[entry.Name]
		if node == nil {
			return false
		}
		_, err := f.Prices.Search(entry.Name, shape, market.ProviderOf(node).Extras, entry.Regions)
		return err == nil
	})
}

var (
	wordSeparators = regexp.MustCompile(`[-_. ]+`)
	memorySize     = regexp.MustCompile(`^\d+gb?$`)
	// modelName tells a GPU from a value such as true, none or 1.
	modelName = regexp.MustCompile(`[a-z]-?\d`)
	// otherWords name a maker, a board or a way of sharing.
	otherWords = regexp.MustCompile(`^(nvidia|tesla|geforce|sxm\d*|pcie|nvlink|hbm\w*|mega|shared|vws|blackwell|server|edition|gpu|)$`)
)

// gpuTypesOf turns a name such as NVIDIA-A100-SXM4-80GB or nvidia-tesla-t4 into the catalog's names that would do, the nearest first.
func gpuTypesOf(name string) []string {
	name, _, _ = strings.Cut(strings.ToLower(name), "-mig-")
	words := slices.DeleteFunc(wordSeparators.Split(name, -1), otherWords.MatchString)
	if !slices.Contains(words, "a100") {
		// Only the A100 is sold in two sizes.
		words = slices.DeleteFunc(words, memorySize.MatchString)
	}
	gpuType := strings.Join(words, "-")
	switch {
	case !modelName.MatchString(gpuType):
		return nil
	case strings.Contains(name, "pcie"):
		// That board is slower, and cheaper where it is sold apart.
		return []string{gpuType + "-pcie", gpuType}
	default:
		return []string{gpuType}
	}
}
