package catalog

import (
	"strings"
	"sync"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// builtIn is the catalog with no overrides.
var builtIn = sync.OnceValue(func() *Catalog { return New() })

// GPUsOf returns the GPUs that a claim has bought, which can be more than its Pod asked for.
// A claim that does not say is counted by its machine's name, or by its request if that name is not built in.
func GPUsOf(spec *v1alpha1.NodeClaimSpec) int {
	if spec.GPUs > 0 {
		return int(spec.GPUs)
	}
	// The schema lets nothing unreadable through.
	requested, _ := ParseAccelerator(spec.Accelerator)
	return max(requested.Count, builtIn().cards[spec.Provider].machineGPUs[strings.ToLower(spec.AcceleratorID)])
}

// gpusBought returns the GPUs that come with a row's offer for a shape.
// A row may sell a known machine as one with fewer GPUs or none, and all of them are bought even so.
func (c card) gpusBought(r row, shape Shape) int {
	if r.gpus == perGPU {
		return shape.Accelerator.Count
	}
	return max(r.gpus, c.machineGPUs[strings.ToLower(r.acceleratorID)])
}

// countMachineGPUs builds card.machineGPUs.
func (c card) countMachineGPUs() map[string]int {
	if !c.sellsMachines {
		// Elsewhere an ID names a type of GPU, of which an instance can have any number.
		return nil
	}
	counts := map[string]int{}
	for _, r := range c.rows {
		id := strings.ToLower(r.acceleratorID)
		counts[id] = max(counts[id], r.gpus)
	}
	return counts
}
