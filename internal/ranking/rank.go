// Package ranking orders the offers of a pool for one request. It is pure, so the
// controller, `nebula explain` and a replay all give the same answer.
package ranking

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// Request is what a workload asks of a pool.
type Request struct {
	Shape    catalog.Shape
	Features []providers.Feature
	// Seed makes a Weighted draw repeatable. It is the Pod's UID.
	Seed string
}

// State is what is true now, beside the pool and the catalog.
type State struct {
	// Providers has an entry for each provider that is enabled.
	Providers map[string]Provider
	Blocks    []v1alpha1.Block
	// Used is what the pool's other claims hold.
	Used Usage
}

// Provider is how a provider stands towards one request.
type Provider struct {
	Features []providers.Feature
	// Obstacle says why the request cannot go there, whatever the offer.
	Obstacle string
}

// Candidate is an offer, or a provider that has none.
type Candidate struct {
	catalog.Offer
	// Rejection is empty if the candidate can be launched.
	Rejection string
	// NoRoom means that it could be, once enough of the pool's instances have ended.
	NoRoom bool
}

// String names the candidate, as in aws/us-east-1/Spot.
func (c Candidate) String() string { return OfferName(c.Provider, c.Region, c.CapacityType) }

// Rank returns every candidate of the pool in the order to try them, with the
// rejected ones last. It is a pure function.
func Rank(request Request, pool v1alpha1.NodePoolSpec, prices *catalog.Catalog, state State) []Candidate {
	var candidates []Candidate
	draws := map[string]float64{}
	for _, provider := range pool.Providers {
		candidates = append(candidates, candidatesOf(provider, request, pool, prices, state)...)
		draws[provider.Name] = draw(request.Seed, provider)
	}
	// The sort is stable, so the pool's own order is what is left: Ordered.
	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		if a.Rejection != "" || b.Rejection != "" {
			return cmp.Compare(min(len(a.Rejection), 1), min(len(b.Rejection), 1))
		}
		tier := cmp.Compare(slices.Index(pool.CapacityTypes, a.CapacityType), slices.Index(pool.CapacityTypes, b.CapacityType))
		switch pool.Strategy {
		case v1alpha1.LowestPrice:
			return cmp.Or(tier, a.Rate.Compare(b.Rate))
		case v1alpha1.Weighted:
			return cmp.Or(tier, cmp.Compare(draws[a.Provider], draws[b.Provider]))
		default:
			return tier
		}
	})
	return candidates
}

// draw is an exponential lottery ticket. The lowest wins, as often as its share
// of the weights.
func draw(seed string, provider v1alpha1.PoolProvider) float64 {
	hash := sha256.Sum256([]byte(seed + "/" + provider.Name))
	uniform := float64(binary.BigEndian.Uint64(hash[:])>>11+1) / (1 << 53)
	return -math.Log(uniform) / float64(max(provider.Weight, 1))
}

func candidatesOf(provider v1alpha1.PoolProvider, request Request, pool v1alpha1.NodePoolSpec, prices *catalog.Catalog, state State) []Candidate {
	only := func(rejection string) []Candidate {
		return []Candidate{{Offer: catalog.Offer{Provider: provider.Name}, Rejection: rejection}}
	}
	standing, enabled := state.Providers[provider.Name]
	if !enabled {
		return only("the provider is not enabled in the manager's --providers")
	}
	if standing.Obstacle != "" {
		return only(standing.Obstacle)
	}
	if missing := unsupported(request, pool, standing); len(missing) > 0 {
		return only("cannot honour " + strings.Join(missing, ", "))
	}
	offers, err := prices.Offers(provider.Name, request.Shape, provider.Regions)
	if err != nil {
		return only(err.Error())
	}
	candidates := make([]Candidate, len(offers))
	for i, offer := range offers {
		why := rejection(offer, request, pool, state.Blocks)
		if offer.CapacityType == v1alpha1.Spot && !slices.Contains(standing.Features, providers.SpotCapacity) {
			// An override can price it, but the machine would be on demand.
			why = cmp.Or(why, "cannot honour "+string(providers.SpotCapacity))
		}
		candidates[i] = Candidate{Offer: offer, Rejection: why}.WithinLimits(request, pool, state.Used)
	}
	return candidates
}

func unsupported(request Request, pool v1alpha1.NodePoolSpec, standing Provider) []string {
	needed := slices.Clone(request.Features)
	if pool.Egress != nil && pool.Egress.Mode == v1alpha1.EgressBlocked {
		needed = append(needed, providers.EgressBlocked)
	} else if pool.Egress != nil && pool.Egress.Mode == v1alpha1.EgressAllowlist {
		needed = append(needed, providers.EgressAllowlist)
	}
	var missing []string
	for _, feature := range needed {
		if !slices.Contains(standing.Features, feature) {
			missing = append(missing, string(feature))
		}
	}
	return missing
}

func rejection(offer catalog.Offer, request Request, pool v1alpha1.NodePoolSpec, blocks []v1alpha1.Block) string {
	if !slices.Contains(pool.CapacityTypes, offer.CapacityType) {
		return "not among the pool's capacityTypes"
	}
	if !offer.Available {
		return "marked unavailable in the catalog"
	}
	for _, b := range blocks {
		inRegion := b.Region == offer.Region
		isOffer := inRegion && b.CapacityType == offer.CapacityType && b.Accelerator == request.Shape.Accelerator.String()
		if b.Provider == offer.Provider && (b.Scope == v1alpha1.BlockAccount || b.Scope == v1alpha1.BlockRegion && inRegion || isOffer) {
			return strings.TrimSuffix(fmt.Sprintf("%s blocked (%s): %s", strings.ToLower(string(b.Scope)), b.Reason, b.Message), ": ")
		}
	}
	return ""
}

// OfferName names a place to buy, as in aws/us-east-1/Spot.
func OfferName(provider, region string, capacityType v1alpha1.CapacityType) string {
	return path.Join(provider, region, string(capacityType))
}
