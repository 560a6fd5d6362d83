package ranking

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// candidatesOf returns a provider's best offer in each region and capacity type for each type of GPU, or else one candidate that says why it has none.
func candidatesOf(
	entry v1alpha1.PoolProvider, request Request, pool v1alpha1.NodePoolSpec, prices *catalog.Catalog, state State,
) []Candidate {
	ruledOut := func(why string) []Candidate {
		return []Candidate{{Offer: catalog.Offer{Provider: entry.Name}, Rejection: why}}
	}
	provider, enabled := state.Providers[entry.Name]
	if !enabled {
		return ruledOut("the provider is not enabled in the manager's --providers")
	}
	if provider.Obstacle != "" {
		return ruledOut(provider.Obstacle)
	}
	fit := FitOf(request, pool, entry, state)
	if len(fit.Missing) > 0 {
		return ruledOut(fit.Rejection())
	}
	if why := whyNoVolumes(entry.Name, request.Volumes); why != "" {
		return ruledOut(why)
	}
	extras := provider.Extras
	if len(request.Volumes) > 0 {
		extras = extras.BesideVolumes(entry.Name)
	}

	var candidates []Candidate
	for _, shape := range request.Shapes() {
		wanted := Candidate{Offer: catalog.Offer{Provider: entry.Name}, Shape: shape, Agent: fit.Agent}
		if len(request.GPUTypes) > 0 {
			wanted.GPUType = shape.Accelerator.Type
		}

		offers, err := prices.Search(entry.Name, shape, extras, entry.Regions)
		if err != nil {
			wanted.Rejection = err.Error()
			candidates = append(candidates, wanted)
			continue
		}
		candidates = append(candidates, bestOf(offers, wanted, pool, state)...)
	}
	return candidates
}

// bestOf completes a candidate with the best of one shape's offers in each region and capacity type.
func bestOf(offers []catalog.Offer, wanted Candidate, pool v1alpha1.NodePoolSpec, state State) []Candidate {
	var candidates []Candidate
	indexOf := map[catalog.Market]int{}
	for _, offer := range offers {
		rival, contested := indexOf[offer.Market()]
		if contested && candidates[rival].GPUs <= offer.GPUs {
			continue
		}

		candidate := wanted
		candidate.Offer = offer
		candidate.Rejection = rejection(offer, wanted.Shape, pool, state)
		candidate = candidate.withinLimits(pool, state)
		if !contested {
			indexOf[offer.Market()] = len(candidates)
			candidates = append(candidates, candidate)
			continue
		}
		// A dearer machine with fewer GPUs may fit where the cheapest does not.
		if candidate.fitsBetterThan(candidates[rival]) {
			candidates[rival] = candidate
		}
	}
	return candidates
}

// rejection says why an offer cannot be used, whatever the pool's limits. It is empty if the offer can.
func rejection(offer catalog.Offer, shape catalog.Shape, pool v1alpha1.NodePoolSpec, state State) string {
	if !slices.Contains(pool.CapacityTypes, offer.CapacityType) {
		return "not among the pool's capacityTypes"
	}
	if !offer.Available {
		return "marked unavailable in the catalog"
	}
	for _, block := range state.Blocks {
		if covers(block, offer, shape) {
			why := fmt.Sprintf("%s blocked (%s): %s", strings.ToLower(string(block.Scope)), block.Reason, block.Message)
			return strings.TrimSuffix(why, ": ")
		}
	}
	if offer.CapacityType == v1alpha1.Spot && !slices.Contains(state.Providers[offer.Provider].Features, providers.SpotCapacity) {
		// An override can give Spot a price, but the machine would be on demand.
		return "cannot honour " + string(providers.SpotCapacity)
	}
	return ""
}

func covers(block v1alpha1.Block, offer catalog.Offer, shape catalog.Shape) bool {
	switch {
	case block.Provider != offer.Provider || block.Scope == v1alpha1.BlockAgent:
		return false
	case block.Scope == v1alpha1.BlockAccount:
		return true
	case block.Region != offer.Region:
		return false
	case block.Scope == v1alpha1.BlockRegion:
		return true
	default:
		return block.CapacityType == offer.CapacityType && block.Accelerator == shape.Accelerator.String()
	}
}
