// Package failover remembers what keeps Pods from trying again at once: the
// providers' refusals and outages, and the crashes of a workload's Pods.
// A restart of the manager forgets all of it, at the cost of asking again.
package failover

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// longestTTL is the schema's bound on blocklistTTL.
const longestTTL = 24 * time.Hour

// Change says that the blocklist has changed.
type Change = event.TypedGenericEvent[struct{}]

// Blocklist has what the providers refused, and which of them have an outage.
// A refusal holds for every pool, each for its own blocklistTTL.
type Blocklist struct {
	mu       sync.Mutex
	refusals map[target]refusal
	soldOut  map[zoneTarget]time.Time
	// outages and unreachable go by provider.
	unreachable map[string]*unreachable
	outages     map[string][]v1alpha1.Block
	subscribers []chan Change
}

// target is what one refusal blocks. The fields that are narrower than its scope are empty.
type target struct {
	scope        v1alpha1.BlockScope
	provider     string
	region       string
	accelerator  string
	capacityType v1alpha1.CapacityType
}

// refusal is the latest one for a target.
type refusal struct {
	reason v1alpha1.Reason
	at     time.Time
}

// NewBlocklist returns an empty list.
func NewBlocklist() *Blocklist {
	return &Blocklist{refusals: map[target]refusal{},
		soldOut: map[zoneTarget]time.Time{}, outages: map[string][]v1alpha1.Block{}, unreachable: map[string]*unreachable{}}
}

// Subscribe returns a channel for one reader. Changes that the reader has not taken yet count as one.
func (b *Blocklist) Subscribe() <-chan Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes := make(chan Change, 1)
	b.subscribers = append(b.subscribers, changes)
	return changes
}

func (b *Blocklist) announce() {
	for _, changes := range b.subscribers {
		select {
		case changes <- Change{}:
		default:
		}
	}
}

// Refused blocks as much of the claim's offer as the reason calls for, which may be nothing.
func (b *Blocklist) Refused(claim v1alpha1.NodeClaimSpec, reason v1alpha1.Reason, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	blocked := target{scope: reasons.Of(reason).Blocks, provider: claim.Provider}
	switch blocked.scope {
	case v1alpha1.BlockAccount:
	case v1alpha1.BlockOffer:
		if claim.DiskBytes > 0 && (reason == v1alpha1.ReasonNoCapacity || reason == v1alpha1.ReasonQuotaExceeded) {
			// The refusal may be for this Pod's disk, which must not keep other Pods from the offer.
			return
		}
		blocked.region = claim.Region
		blocked.accelerator = claim.Accelerator
		blocked.capacityType = claim.CapacityType
	case v1alpha1.BlockAgent:
		b.noteUnreachable(claim, now)
		return
	default:
		return
	}

	maps.DeleteFunc(b.refusals, func(_ target, old refusal) bool { return now.Sub(old.at) > longestTTL })
	b.refusals[blocked] = refusal{reason: reason, at: now}
	b.announce()
}

// SetOutage blocks a provider, or the regions that its list lacks, until it is called again.
// A launch that is sent during an outage would have an unknown outcome, and could not fail over.
func (b *Blocklist) SetOutage(provider string, listErr error) {
	scope := v1alpha1.BlockRegion
	causes, partial := errors.AsType[providers.Gaps](listErr)
	if listErr != nil && !partial {
		scope = v1alpha1.BlockAccount
		causes = providers.Gaps{"": listErr}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.outages[provider]
	var blocks []v1alpha1.Block
	for _, region := range slices.Sorted(maps.Keys(causes)) {
		known := slices.IndexFunc(before, func(block v1alpha1.Block) bool { return block.Region == region })
		_, refused := errors.AsType[*providers.Refusal](causes[region])
		if known >= 0 && !refused {
			// The text of other errors differs at each call, and each new text would be a write of every pool.
			blocks = append(blocks, before[known])
			continue
		}
		blocks = append(blocks, v1alpha1.Block{
			Scope:    scope,
			Provider: provider,
			Region:   region,
			Reason:   v1alpha1.ProviderUnavailableReason,
			Message:  causes[region].Error(),
		})
	}
	b.outages[provider] = blocks
	if !slices.Equal(before, blocks) {
		b.announce()
	}
}

// For returns the blocks in force for a pool, and the time until the first one lifts.
func (b *Blocklist) For(pool *v1alpha1.NodePool, now time.Time) ([]v1alpha1.Block, time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var blocks []v1alpha1.Block
	var firstLifts time.Duration
	for _, provider := range pool.Spec.Providers {
		blocks = append(blocks, b.outages[provider.Name]...)
		if block, lifts := b.agentBlock(provider.Name, now); lifts > 0 {
			blocks = append(blocks, block)
			firstLifts = waits.Soonest(firstLifts, lifts)
		}
		for blocked, refusal := range b.refusals {
			until := refusal.at.Add(pool.Spec.Failover.BlocklistTTL.Duration)
			if blocked.provider == provider.Name && until.After(now) {
				blocks = append(blocks, blocked.block(refusal.reason, until))
				firstLifts = waits.Soonest(firstLifts, until.Sub(now))
			}
		}
	}
	slices.SortStableFunc(blocks, compareBlocks)
	return blocks, firstLifts
}

func (t target) block(reason v1alpha1.Reason, until time.Time) v1alpha1.Block {
	return v1alpha1.Block{
		Scope:        t.scope,
		Provider:     t.provider,
		Region:       t.region,
		CapacityType: t.capacityType,
		Accelerator:  t.accelerator,
		Reason:       reason,
		Until:        new(metav1.NewTime(until).Rfc3339Copy()),
	}
}

func compareBlocks(a, b v1alpha1.Block) int {
	return cmp.Or(
		cmp.Compare(a.Provider, b.Provider),
		cmp.Compare(a.Scope, b.Scope),
		cmp.Compare(a.Region, b.Region),
		cmp.Compare(a.CapacityType, b.CapacityType),
		cmp.Compare(a.Accelerator, b.Accelerator),
	)
}
