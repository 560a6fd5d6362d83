package savings

import (
	"fmt"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/sources"
)

// Edit is a change to a NodePool that may make it cheaper.
type Edit struct {
	// Description is the change, and Drawback what it costs in other ways. Both are Markdown.
	Description string
	Drawback    string

	// id is part of a branch's name, and title goes on "Let NodePool training".
	id    string
	title string
	// provider is the one that the edit adds, if any.
	provider string
	// risk is Drawback in full.
	risk string
	// apply makes the change in a spec, and fields make it in the files.
	apply  func(*v1alpha1.NodePoolSpec)
	fields []sources.Edit
}

// editsFor returns the edits that are worth trying on a pool, given the providers that are enabled.
func editsFor(current v1alpha1.NodePoolSpec, enabled []string) []Edit {
	edits := []Edit{useLowestPrice(), preferSpot()}
	for i, provider := range current.Providers {
		if len(provider.Regions) > 0 {
			edits = append(edits, dropRegions(i, provider.Name))
		}
	}
	for _, name := range enabled {
		listed := slices.ContainsFunc(current.Providers, func(provider v1alpha1.PoolProvider) bool { return provider.Name == name })
		if !listed {
			edits = append(edits, addProvider(name, current.Strategy))
		}
	}
	return edits
}

func useLowestPrice() Edit {
	return Edit{
		Description: "`strategy: LowestPrice`",
		Drawback:    "the order and weights of the providers stop counting",
		id:          "lowest-price",
		title:       "take the lowest price",
		risk:        "The order and the weights of the providers stop counting. If they stand for a contract or for reliability, close this.",
		apply:       func(spec *v1alpha1.NodePoolSpec) { spec.Strategy = v1alpha1.LowestPrice },
		fields:      []sources.Edit{sources.SetWord("spec.strategy", string(v1alpha1.LowestPrice))},
	}
}

func preferSpot() Edit {
	return Edit{
		Description: "`capacityTypes: [Spot, OnDemand]`",
		Drawback:    "Spot can be preempted",
		id:          "spot",
		title:       "prefer Spot",
		risk:        "Spot can be preempted. A run then loses its work since its last checkpoint, and the saving does not count the time to do that again.",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot, v1alpha1.OnDemand}
		},
		fields: []sources.Edit{sources.SetWords("spec.capacityTypes", string(v1alpha1.Spot), string(v1alpha1.OnDemand))},
	}
}

func dropRegions(index int, provider string) Edit {
	return Edit{
		Description: "no `regions` for " + markdown.Escape(provider),
		Drawback:    "Pods may run anywhere",
		id:          "any-region-of-" + provider,
		title:       "use any region of " + provider,
		risk:        "Pods and their data may be anywhere in the world, and transfer may cost more. If the regions stand for data residency, close this.",
		apply:       func(spec *v1alpha1.NodePoolSpec) { spec.Providers[index].Regions = nil },
		fields:      []sources.Edit{sources.Remove(fmt.Sprintf("spec.providers[%d].regions", index))},
	}
}

// addProvider also sets the strategy, as a provider at the end of the list would otherwise get no run.
func addProvider(provider string, strategy v1alpha1.Strategy) Edit {
	edit := Edit{
		Description: "add the provider " + markdown.Escape(provider) + ", with `strategy: LowestPrice`",
		Drawback:    "it must suit the Pods",
		id:          "add-" + provider,
		title:       "use " + provider + " too",
		provider:    provider,
		risk: "Pods and their data go to another company, in any of its regions. " +
			"A Pod that needs a feature which that lacks stays where it is, and saves nothing.",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.Providers = append(spec.Providers, v1alpha1.PoolProvider{Name: provider})
			spec.Strategy = v1alpha1.LowestPrice
		},
	}
	// The strategy comes first, as Weighted may not take a provider with no weight.
	if strategy != v1alpha1.LowestPrice {
		edit.fields = useLowestPrice().fields
	}
	edit.fields = append(edit.fields, sources.AppendNamed("spec.providers", provider))
	return edit
}
