package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// staleAfter is the age at which a list price is no longer to be trusted.
const staleAfter = 90 * 24 * time.Hour

// Offer is one way to buy a shape.
type Offer struct {
	Provider string
	// Region is empty when the provider may choose.
	Region        string
	CapacityType  v1alpha1.CapacityType
	AcceleratorID string
	// GPUs is how many the machine has, which can be more than the shape asks for.
	GPUs int
	// Rate is for the whole instance. It is the sum of Parts, unless one is unpriced.
	Rate Rate
	// Price tells the machine's share of Rate from that of the extras.
	Price Price
	// ListRate is set if a part was negotiated, and is what the rate would be otherwise.
	ListRate  Rate
	Parts     []Part
	Available bool
}

// Part is one rate card row's share of an offer's rate.
type Part struct {
	// Item says what is bought, as in "8 × H100 at 3.9492".
	Item string
	// Amount is per hour. It is negative for a region that makes things cheaper.
	Amount   Money
	Unpriced bool

	Source string
	// Updated is zero if the row has no date.
	Updated    time.Time
	Negotiated bool
	// Extra marks a disk or an address. No refresh renews those prices, and they are too small to make an offer stale.
	Extra bool
}

// Stale reports whether the part has a list price that is over 90 days old.
func (p Part) Stale(now time.Time) bool {
	return p.hasDatedListPrice() && now.Sub(p.Updated) > staleAfter
}

func (p Part) hasDatedListPrice() bool {
	return !p.Negotiated && !p.Extra && !p.Updated.IsZero()
}

// Stale reports whether any of the offer's parts is stale.
func (o Offer) Stale(now time.Time) bool {
	return slices.ContainsFunc(o.Parts, func(part Part) bool { return part.Stale(now) })
}

// Date returns the date of the offer's oldest list price, as in 2026-12-25, or "" if none has one.
func (o Offer) Date() string {
	var dates []string
	for _, part := range o.Parts {
		if part.hasDatedListPrice() {
			dates = append(dates, part.Updated.Format(time.DateOnly))
		}
	}
	if len(dates) == 0 {
		return ""
	}
	return slices.Min(dates)
}

// Source says where the offer's rows came from.
func (o Offer) Source() string {
	var sources []string
	for _, part := range o.Parts {
		if !slices.Contains(sources, part.Source) {
			sources = append(sources, part.Source)
		}
	}
	return strings.Join(sources, "; ")
}

// Market is where and how a provider sells.
type Market struct {
	Region       string
	CapacityType v1alpha1.CapacityType
}

// Market returns the offer's region and capacity type.
func (o Offer) Market() Market {
	return Market{Region: o.Region, CapacityType: o.CapacityType}
}
