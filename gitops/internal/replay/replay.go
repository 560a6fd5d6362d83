// Package replay places past runs again, under pools and prices that may differ from those they ran under.
// Plans use it to price a change, and reports use it to find savings.
package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// Policy is the pools, prices and providers that runs are placed under. It caches its placements, so
// its fields must not change after the first Place, and it is not safe for concurrent use.
type Policy struct {
	Pools map[string]*v1alpha1.NodePool
	// Budgets are the policies of the objects of that kind.
	Budgets []scopes.Policy
	Prices  *catalog.Catalog
	State   ranking.State
	// Namespaces has the labels of the namespaces that are known. Any other passes every selector.
	Namespaces map[string]labels.Set

	cache map[request]Placement
	// caps has the limits of the Budgets that select each owner, by its key.
	caps map[string][]ranking.Cap
}

// request is all that a run's placement depends on.
type request struct {
	pool      string
	namespace string
	// owner is the key of the run's owner, if a Budget limits that.
	owner    string
	seed     string
	shape    catalog.Shape
	gpuTypes string
	// provider is where the run was, and extras are the disk and the address that it had there.
	provider string
	extras   catalog.Extras
	pin      accrual.Pin
}

// place is that of a pinned run's volumes.
func (r request) place() ranking.Place {
	return ranking.Place{Provider: r.provider, Region: r.pin.Region, Zone: r.pin.Zone}
}

// Placement is a run's first choice of offer, or the reason why it has none.
type Placement struct {
	Offer        string
	Provider     string
	CapacityType v1alpha1.CapacityType
	Rate         catalog.Rate
	Rejection    string
}

// WithOnly returns a copy of the policy that has this pool and no other.
func (p *Policy) WithOnly(pool *v1alpha1.NodePool) *Policy {
	return p.WithPools(map[string]*v1alpha1.NodePool{pool.Name: pool})
}

// WithPools returns a copy of the policy that has these pools and no others.
func (p *Policy) WithPools(pools map[string]*v1alpha1.NodePool) *Policy {
	other := *p
	other.Pools = pools
	other.cache = nil
	return &other
}

// Place returns where a run would go if every offer had capacity.
func (p *Policy) Place(run accrual.Run) Placement {
	pool := p.Pools[run.Pool]
	if pool == nil {
		return Placement{Rejection: fmt.Sprintf("there is no NodePool %s", run.Pool)}
	}

	key := request{pool: run.Pool, namespace: run.Pod.Namespace, shape: run.Shape, gpuTypes: run.GPUTypes, provider: run.Provider, pin: run.Pin}
	key.extras = catalog.Extras{DiskGB: run.Disk.Quantity, PublicIPv4: run.Address.Quantity > 0}
	key.owner = p.limitedOwner(run)
	// Only a weighted draw depends on the Pod. Other runs of one shape share a placement.
	if pool.Spec.Strategy == v1alpha1.Weighted {
		key.seed = string(run.Pod.UID)
	}
	if placement, cached := p.cache[key]; cached {
		return placement
	}

	if p.cache == nil {
		p.cache = map[request]Placement{}
	}
	p.cache[key] = p.firstChoice(pool, key)
	return p.cache[key]
}

// limitedOwner returns the key under which caps has a run's limits. It is empty if the run has none but its pool's.
func (p *Policy) limitedOwner(run accrual.Run) string {
	if len(p.Budgets) == 0 {
		return ""
	}
	owner := run.Owner()
	key := owner.Key()
	caps, known := p.caps[key]
	if !known {
		for _, policy := range scopes.Selecting(p.Budgets, owner) {
			if policy.Limits != (v1alpha1.UsageLimits{}) {
				caps = append(caps, policy.Cap(ranking.Usage{}))
			}
		}
		if p.caps == nil {
			p.caps = map[string][]ranking.Cap{}
		}
		p.caps[key] = caps
	}
	if len(caps) == 0 {
		return ""
	}
	return key
}

func (p *Policy) firstChoice(pool *v1alpha1.NodePool, run request) Placement {
	if p.excludes(pool, run.namespace) {
		return Placement{Rejection: "the namespaceSelector leaves its namespace out"}
	}

	candidates := p.rank(pool, run)
	first := candidates[0]
	if first.Rejection != "" {
		nearest := nearestMiss(candidates, pool)
		if nearest.Elsewhere {
			return Placement{Rejection: "its volume is at " + run.place().String() + ", where the pool has no offer for it"}
		}
		return Placement{Rejection: nearest.String() + ": " + nearest.Rejection}
	}
	return Placement{Offer: first.String(), Provider: first.Provider, CapacityType: first.CapacityType, Rate: first.Rate}
}

// rank stays with the type of GPU that was bought, as the run's length holds for no other.
// Only if the pool cannot give that type does a Pod that named several take another.
func (p *Policy) rank(pool *v1alpha1.NodePool, run request) []ranking.Candidate {
	wanted := ranking.Request{Shape: run.shape, Seed: run.seed}
	if run.pin.Pinned {
		wanted.Volumes = []ranking.Volume{{Place: run.place()}}
	}
	if run.gpuTypes == "" {
		return ranking.Rank(wanted, pool.Spec, p.Prices, p.stateFor(run))
	}

	wanted.GPUTypes = []string{run.shape.Accelerator.Type}
	if candidates := ranking.Rank(wanted, pool.Spec, p.Prices, p.stateFor(run)); candidates[0].Rejection == "" {
		return candidates
	}
	wanted.GPUTypes = strings.Split(run.gpuTypes, ",")
	return ranking.Rank(wanted, pool.Spec, p.Prices, p.stateFor(run))
}

// nearestMiss returns the rejected candidate that says most about why a run does not fit: one that
// only a limit rules out, or else one that the pool does not rule out by its capacity type.
func nearestMiss(rejected []ranking.Candidate, pool *v1alpha1.NodePool) ranking.Candidate {
	closeness := func(candidate ranking.Candidate) int {
		switch {
		case candidate.OverLimit:
			return 2
		case slices.Contains(pool.Spec.CapacityTypes, candidate.CapacityType):
			return 1
		default:
			return 0
		}
	}
	return slices.MaxFunc(rejected, func(a, b ranking.Candidate) int { return closeness(a) - closeness(b) })
}

// stateFor goes by the run's own disk and address if its provider's settings are out of reach, as they are for a command.
func (p *Policy) stateFor(run request) ranking.State {
	state := p.State
	state.Budgets = p.caps[run.owner]
	provider, enabled := state.Providers[run.provider]
	if !enabled || provider.Extras.Known() {
		return state
	}
	// The ranking adds the disk that the Pod asked for, which the run's own has in it already.
	provider.Extras = run.extras.WithoutDisk(run.provider, run.shape)
	if run.pin.Pinned && provider.Extras.Known() {
		// The ranking also takes away the disk that a volume replaces, which the run's own lacks already.
		provider.Extras.DiskGB += catalog.StateDiskGB(run.provider)
	}
	state.Providers = maps.Clone(state.Providers)
	state.Providers[run.provider] = provider
	return state
}

// excludes reports whether a pool's selector is known to leave a namespace out.
func (p *Policy) excludes(pool *v1alpha1.NodePool, namespace string) bool {
	namespaceLabels, known := p.Namespaces[namespace]
	if !known || pool.Spec.NamespaceSelector == nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector)
	return err == nil && !selector.Matches(namespaceLabels)
}
