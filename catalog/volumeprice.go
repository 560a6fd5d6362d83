package catalog

import (
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// VolumePrice is what a volume costs for each GB and hour. The zero value means unpriced.
type VolumePrice struct {
	// Unit is zero if the volume is free. ListUnit is set if Unit was negotiated.
	Unit     Rate
	ListUnit Rate
	// Source says where the price came from. Date is that of a list price, as in 2026-12-25, if it has one.
	Source string
	Date   string
}

// Priced reports whether the price is known, which a price of zero can be.
func (p VolumePrice) Priced() bool { return p.Source != "" }

// VolumePrice returns the price of a provider's volumes in a region, which is empty for a volume that is tied to none.
func (c *Catalog) VolumePrice(provider, region string) VolumePrice {
	offer := Offer{Region: strings.ToLower(region), CapacityType: v1alpha1.OnDemand}
	r, metered := c.cards[provider].meterFor(volumeGB, offer)
	if !metered || c.Fault(provider) != nil {
		return VolumePrice{}
	}
	return r.volumePrice()
}

func (r row) volumePrice() VolumePrice {
	price := VolumePrice{Unit: r.rate, Source: r.source}
	if r.listRate != r.rate {
		price.ListUnit = r.listRate
	}
	if !r.negotiated && !r.updated.IsZero() {
		price.Date = r.updated.Format(time.DateOnly)
	}
	return price
}

// PerMonth is the cost of a month at this rate, in which clouds list the price of storage.
func (r Rate) PerMonth() Money { return Money(r) * HoursPerMonth }

// VolumeRegions returns an area, which is empty for anywhere, and then each region in it whose volumes have a price of their own.
func (c *Catalog) VolumeRegions(provider, area string) []string {
	area = strings.ToLower(area)
	regions := []string{area}
	for _, r := range c.cards[provider].rows {
		if r.meter == volumeGB && Within(r.region, area) {
			regions = append(regions, r.region)
		}
	}
	return sortedSet(regions)
}
