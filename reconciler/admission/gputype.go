package admission

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// takeGPUTypes gives a Pod that names no type of GPU those that its selectors allow. It says what now chooses the GPU.
func takeGPUTypes(pod *corev1.Pod, fleet Fleet) string {
	if own, err := podspec.GPUTypes(pod); len(own) == 0 && err == nil {
		switch types := selectedGPUTypes(pod, fleet); len(types) {
		case 0:
		case 1:
			pod.Labels[v1alpha1.AcceleratorLabel] = types[0]
		default:
			list := strings.Join(types[:min(len(types), podspec.MaxGPUTypes)], ",")
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AcceleratorTypesAnnotation, list)
		}
	}

	if list := pod.Annotations[v1alpha1.AcceleratorTypesAnnotation]; list != "" {
		return fmt.Sprintf("the annotation %s=%s chooses the GPU", v1alpha1.AcceleratorTypesAnnotation, list)
	}
	if gpuType := pod.Labels[v1alpha1.AcceleratorLabel]; gpuType != "" {
		return fmt.Sprintf("the label %s=%s chooses the GPU", v1alpha1.AcceleratorLabel, gpuType)
	}
	return "it names no type of GPU"
}

// selectedGPUTypes returns the type in the nodeSelector, which binds every term. Otherwise any one of the affinity's terms would do.
func selectedGPUTypes(pod *corev1.Pod, fleet Fleet) []string {
	types := allowedGPUTypes(selectorOf(pod), fleet)
	if len(types) > 0 {
		return types
	}

	for _, term := range lifecycle.RequiredTerms(pod) {
		for _, gpuType := range allowedGPUTypes(term.MatchExpressions, fleet) {
			if !slices.Contains(types, gpuType) {
				types = append(types, gpuType)
			}
		}
	}
	return types
}

// allowedGPUTypes returns the types that all of the requirements allow, as written.
func allowedGPUTypes(requirements []corev1.NodeSelectorRequirement, fleet Fleet) []string {
	var allowed, excluded []string
	for _, requirement := range requirements {
		named := namedGPUTypes(requirement, fleet)
		if requirement.Operator == corev1.NodeSelectorOpNotIn {
			excluded = append(excluded, named...)
		}
		if requirement.Operator == corev1.NodeSelectorOpIn {
			allowed = narrow(allowed, named)
		}
	}
	return slices.DeleteFunc(allowed, func(gpuType string) bool { return slices.Contains(excluded, gpuType) })
}

// narrow keeps the allowed types that one more key names too. If that leaves none, the two
// keys most likely spell one GPU differently, and the earlier key's types stay.
func narrow(allowed, named []string) []string {
	if len(allowed) == 0 {
		return named
	}
	both := slices.DeleteFunc(slices.Clone(allowed), func(gpuType string) bool { return !slices.Contains(named, gpuType) })
	if len(both) == 0 {
		return allowed
	}
	return both
}

// namedGPUTypes returns a type for each value of a well-known key. If no board of a value is on offer, any of them would do.
func namedGPUTypes(requirement corev1.NodeSelectorRequirement, fleet Fleet) []string {
	if !matches(gpuTypeKeys, requirement.Key) {
		return nil
	}
	var named []string
	for _, value := range requirement.Values {
		boards := gpuTypesOf(value)
		if len(boards) == 0 {
			continue
		}
		gpuType := boards[len(boards)-1]
		if at := slices.IndexFunc(boards, fleet.offers); at >= 0 {
			gpuType = boards[at]
		}
		if !slices.Contains(named, gpuType) {
			named = append(named, gpuType)
		}
	}
	return named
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
