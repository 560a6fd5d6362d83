// Package ranking orders the offers of a pool for one request. It is pure, so the
// controller, `nebula explain` and a replay all give the same answer.
package ranking

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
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
	// Shape has one of the GPUTypes.
	Shape catalog.Shape
	// GPUTypes has all that would do, the best first. It is empty unless there are several.
	GPUTypes []string
	Needs    []providers.Need
	Volumes  []Volume
	// ImageUnread means that the Pod needs its image's entrypoint, and that the registry has not told the manager.
	ImageUnread bool
	// UnfitFor lists the providers that cannot start the agent in the Pod's image.
	UnfitFor []string
	// LastChance means that the Pod fails if one more machine does not start it.
	LastChance bool
	// Served means that a Service selects the Pod, and could reach it through the agent.
	Served bool
	// Seed makes a Weighted draw repeatable. It is the Pod's UID.
	Seed string
}

// Shapes returns each shape that would do, the best first.
func (r Request) Shapes() []catalog.Shape {
	if len(r.GPUTypes) == 0 {
		return []catalog.Shape{r.Shape}
	}
	shapes := make([]catalog.Shape, len(r.GPUTypes))
	for i, gpuType := range r.GPUTypes {
		shapes[i] = r.Shape
		shapes[i].Accelerator.Type = gpuType
	}
	return shapes
}

// State is what is true now, beside the pool and the catalog.
type State struct {
	// Providers has an entry for each provider that is enabled.
	Providers map[string]Provider
	Blocks    []v1alpha1.Block
	// Used is what the pool's other claims have reserved.
	Used Usage
	// Budgets are those that select the request.
	Budgets []Cap
}

// Provider is what an enabled provider can do for one request.
type Provider struct {
	Features []providers.Feature
	// Extras are what its settings give each instance. If they are not known, its defaults apply.
	Extras catalog.Extras
	// NoAgent says why the request cannot have the agent there, though the provider has that feature.
	NoAgent string
	// Obstacle says why the request cannot go there, whatever the offer.
	Obstacle string
}

// Candidate is an offer, or a provider that has none.
type Candidate struct {
	catalog.Offer
	// Shape is what would be bought. It is zero if the provider is ruled out whatever the type of GPU.
	Shape catalog.Shape
	// GPUType is the shape's, if the request has several.
	GPUType string
	// Agent means that the machine would run the agent.
	Agent bool
	// Rejection is empty if the candidate can be launched.
	Rejection string
	// NoRoom means that the candidate could be launched, once enough instances have ended.
	NoRoom bool
	// OverLimit means that nothing but a limit rules the candidate out, for good.
	OverLimit bool
	// RejectedBy names the Budget that the rejection comes from, if it comes from one.
	RejectedBy string
	// Elsewhere means that nothing but the place of a volume rules the candidate out.
	Elsewhere bool
}

// String names the candidate, as in aws/us-east-1/Spot. One of several types of GPU follows, as in aws/us-east-1/Spot/H100.
func (c Candidate) String() string {
	return path.Join(OfferName(c.Provider, c.Region, c.CapacityType), c.GPUType)
}

// NameOf names the candidate that a claim was made for.
func NameOf(claim v1alpha1.NodeClaimSpec) string {
	candidate := Candidate{Offer: catalog.Offer{Provider: claim.Provider, Region: claim.Region, CapacityType: claim.CapacityType}}
	if len(claim.AcceleratorTypes) > 0 {
		candidate.GPUType, _, _ = strings.Cut(claim.Accelerator, ":")
	}
	return candidate.String()
}

// OfferName names a place to buy, as in aws/us-east-1/Spot.
func OfferName(provider, region string, capacityType v1alpha1.CapacityType) string {
	return path.Join(provider, region, string(capacityType))
}

// AnyUsable reports whether a candidate can be launched, now or once there is room.
func AnyUsable(candidates []Candidate) bool {
	return slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Rejection == "" || c.NoRoom })
}

// Rank returns every candidate of the pool in the order to try them, with the rejected ones last.
func Rank(request Request, pool v1alpha1.NodePoolSpec, prices *catalog.Catalog, state State) []Candidate {
	var accepted, rejected []Candidate
	draws := map[string]float64{}
	for _, provider := range pool.Providers {
		draws[provider.Name] = draw(request.Seed, provider)
		for _, candidate := range candidatesOf(provider, request, pool, prices, state) {
			candidate = candidate.besideVolumes(request.Volumes)
			if candidate.Rejection != "" {
				rejected = append(rejected, candidate)
				continue
			}
			accepted = append(accepted, candidate)
		}
	}

	// The sort is stable, so what it leaves alone is in the pool's own order. That is the strategy Ordered.
	slices.SortStableFunc(accepted, func(a, b Candidate) int {
		tier := cmp.Compare(slices.Index(pool.CapacityTypes, a.CapacityType), slices.Index(pool.CapacityTypes, b.CapacityType))
		written := cmp.Compare(slices.Index(request.GPUTypes, a.GPUType), slices.Index(request.GPUTypes, b.GPUType))
		switch pool.Strategy {
		case v1alpha1.LowestPrice:
			return cmp.Or(tier, a.Rate.Compare(b.Rate), written)
		case v1alpha1.Weighted:
			return cmp.Or(tier, written, cmp.Compare(draws[a.Provider], draws[b.Provider]))
		default:
			return cmp.Or(tier, written)
		}
	})
	return append(accepted, rejected...)
}

// draw is a provider's number in an exponential lottery. The lowest number wins,
// and each provider wins as often as its share of the weights.
func draw(seed string, provider v1alpha1.PoolProvider) float64 {
	hash := sha256.Sum256([]byte(seed + "/" + provider.Name))
	uniform := float64(binary.BigEndian.Uint64(hash[:])>>11+1) / (1 << 53)
	return -math.Log(uniform) / float64(max(provider.Weight, 1))
}
