package failover

import (
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// zoneTarget is an offer in one zone.
type zoneTarget struct {
	target

	zone string
}

func offerOf(claim v1alpha1.NodeClaimSpec) target {
	return target{provider: claim.Provider, region: claim.Region, capacityType: claim.CapacityType, accelerator: claim.Accelerator}
}

// SoldOut notes that an offer had no machine in the zone that a volume tied it to. That says nothing about its other zones.
func (b *Blocklist) SoldOut(claim v1alpha1.NodeClaimSpec, zone string, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.soldOut, func(_ zoneTarget, at time.Time) bool { return now.Sub(at) > longestTTL })
	b.soldOut[zoneTarget{target: offerOf(claim), zone: zone}] = now
}

// SoldOutZones returns those in which a claim's new volumes should not be made, by its own blocklistTTL.
func (b *Blocklist) SoldOutZones(claim v1alpha1.NodeClaimSpec, now time.Time) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	zones := slices.Clone(claim.SoldOutZones)
	for soldOut, at := range b.soldOut {
		if soldOut.target == offerOf(claim) && now.Sub(at) < claim.Failover.BlocklistTTL.Duration {
			zones = append(zones, soldOut.zone)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}
