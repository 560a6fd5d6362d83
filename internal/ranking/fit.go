package ranking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// Fit is how one of a pool's providers would run a request, whatever the offer.
type Fit struct {
	// Agent means that the machine would run the agent.
	Agent bool
	// NoAgent says why it would not, if the agent would honour more of the request.
	NoAgent string
	// Missing rules the provider out. The request would run without what is in Forgone.
	Missing []providers.Feature
	Forgone []providers.Feature
	// awaitsAgent has those of Missing that the agent would bring.
	awaitsAgent []providers.Feature
}

// FitOf decides whether a request gets the agent at a provider, and says what it lacks even so.
func FitOf(request Request, pool v1alpha1.NodePoolSpec, entry v1alpha1.PoolProvider, state State) Fit {
	native := state.Providers[entry.Name].Features
	if pool.Limits.MaxIdle != nil && request.Shape.Accelerator.Count > 0 {
		// Only the agent can tell that a GPU is idle. Without it, an idle one would be billed for ever.
		request.Needs = append(slices.Clip(request.Needs), providers.Need{Feature: providers.MaxIdle, Agent: true})
	}
	never := whyNeverAgent(request, pool, entry.Name, state)
	mayGiveAgent := func(other v1alpha1.PoolProvider) bool { return whyNeverAgent(request, pool, other.Name, state) == "" }
	if request.Served && slices.ContainsFunc(pool.Providers, mayGiveAgent) {
		// Run directly, such a Pod would turn ready with no address, and a rollout would end the Pods that serve.
		request.Needs = append(slices.Clip(request.Needs), providers.Need{Feature: providers.Service, Agent: true})
	}

	var fit Fit
	if pool.Agent == v1alpha1.AgentAlways || len(onlyByAgent(request, native)) > 0 {
		fit.NoAgent = cmp.Or(never, whyNoAgentNow(request, pool, entry.Name, state))
		fit.Agent = fit.NoAgent == ""
	}
	for _, need := range request.Needs {
		switch {
		case slices.Contains(native, need.Feature) || fit.Agent && need.Agent:
		case need.Optional:
			fit.Forgone = append(fit.Forgone, need.Feature)
		case need.Agent:
			fit.Missing = append(fit.Missing, need.Feature)
			fit.awaitsAgent = append(fit.awaitsAgent, need.Feature)
		default:
			fit.Missing = append(fit.Missing, need.Feature)
		}
	}
	for _, feature := range providers.PoolFeatures(pool, entry) {
		switch {
		case feature == providers.Agent && !fit.Agent:
			fit.Missing = append(fit.Missing, feature)
			fit.awaitsAgent = append(fit.awaitsAgent, feature)
		case !slices.Contains(native, feature):
			fit.Missing = append(fit.Missing, feature)
		}
	}
	return fit
}

// whyNeverAgent is empty unless something that does not pass keeps the agent from the request at a provider.
func whyNeverAgent(request Request, pool v1alpha1.NodePoolSpec, provider string, state State) string {
	native := state.Providers[provider].Features
	switch {
	case pool.Agent == v1alpha1.AgentNever:
		return "the pool has agent: Never"
	case !slices.Contains(native, providers.Agent):
		return "the provider has no agent"
	case state.Providers[provider].NoAgent != "":
		return state.Providers[provider].NoAgent
	case slices.Contains(request.UnfitFor, provider):
		return "the image lacks a shell or a downloader, with which the provider fetches the agent"
	case BlocksEgress(pool) && canDoWithoutAgent(request, pool, native):
		return "the pool blocks egress, and the agent's way in would let DNS queries out"
	default:
		return ""
	}
}

// whyNoAgentNow is empty unless a fault that may pass keeps the agent from the request at a provider.
func whyNoAgentNow(request Request, pool v1alpha1.NodePoolSpec, provider string, state State) string {
	native := state.Providers[provider].Features
	switch {
	case request.LastChance && canDoWithoutAgent(request, pool, native):
		return "its earlier machines did not start it"
	case request.ImageUnread && !slices.Contains(native, providers.ImageFile):
		return "the agent needs the image's entrypoint, and its registry does not answer the manager"
	}
	for _, block := range state.Blocks {
		if block.Provider == provider && block.Scope == v1alpha1.BlockAgent {
			return "the agent is blocked (" + string(block.Reason) + "): " + block.Message
		}
	}
	return ""
}

func canDoWithoutAgent(request Request, pool v1alpha1.NodePoolSpec, native []providers.Feature) bool {
	isRequired := func(need providers.Need) bool { return !need.Optional }
	return pool.Agent != v1alpha1.AgentAlways && !slices.ContainsFunc(onlyByAgent(request, native), isRequired)
}

// BlocksEgress reports whether a pool lets nothing out of its machines.
func BlocksEgress(pool v1alpha1.NodePoolSpec) bool {
	return pool.Egress != nil && pool.Egress.Mode == v1alpha1.EgressBlocked
}

// onlyByAgent returns those of a request's needs that the agent honours, and a provider with these features does not.
func onlyByAgent(request Request, native []providers.Feature) []providers.Need {
	return slices.DeleteFunc(slices.Clone(request.Needs), func(need providers.Need) bool {
		return !need.Agent || slices.Contains(native, need.Feature)
	})
}

// Rejection says why the provider is ruled out, if anything is Missing.
func (f Fit) Rejection() string {
	beyond := f.beyondAgent()
	switch {
	case len(f.awaitsAgent) == 0:
		return "cannot honour " + Join(beyond)
	case len(beyond) == 0:
		return fmt.Sprintf("cannot honour %s (%s)", Join(f.awaitsAgent), f.NoAgent)
	default:
		return fmt.Sprintf("cannot honour %s (%s), and in any case lacks %s", Join(f.awaitsAgent), f.NoAgent, Join(beyond))
	}
}

// LacksOnlyAgent reports whether the agent would bring all that is Missing.
func (f Fit) LacksOnlyAgent() bool { return len(f.beyondAgent()) == 0 }

func (f Fit) beyondAgent() []providers.Feature {
	return slices.DeleteFunc(slices.Clone(f.Missing), func(feature providers.Feature) bool { return slices.Contains(f.awaitsAgent, feature) })
}

// Join lists features with commas between.
func Join(features []providers.Feature) string {
	names := make([]string, len(features))
	for i, feature := range features {
		names[i] = string(feature)
	}
	return strings.Join(names, ", ")
}
