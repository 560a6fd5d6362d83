package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Offers returns the first offer of Search in each region and capacity type, with the provider's default extras.
func (c *Catalog) Offers(provider string, shape Shape, regions []string) ([]Offer, error) {
	all, err := c.Search(provider, shape, Extras{}, regions)
	var best []Offer
	for _, offer := range all {
		if !slices.ContainsFunc(best, offer.SameMarket) {
			best = append(best, offer)
		}
	}
	return best, err
}

// Search returns a provider's offer for each machine that fits a shape. Extras that are not known are its defaults.
// Regions are geographies (us) or single regions (us-east-1); none means anywhere. Offers keep the
// order of regions, and are cheapest first within one. If there is no offer, the error says why.
func (c *Catalog) Search(provider string, shape Shape, extras Extras, regions []string) ([]Offer, error) {
	if err := shape.Check(); err != nil {
		return nil, err
	}
	if err := c.Fault(provider); err != nil {
		return nil, err
	}

	if !extras.Known() {
		extras = DefaultExtras(provider)
	}
	extras, err := extras.withDisk(provider, shape)
	if err != nil {
		return nil, err
	}

	card := c.cards[provider]
	areas := regions
	if len(areas) == 0 {
		areas = []string{""}
	}

	var offers []Offer
	for _, area := range areas {
		for _, offer := range card.offersIn(shape, extras, strings.ToLower(area)) {
			offer.Provider = provider
			offers = append(offers, offer)
		}
	}
	if len(offers) == 0 {
		return nil, card.explainNoOffer(shape, regions)
	}
	return offers, nil
}

// offersIn returns an offer for every row that fits a shape in an area, the best first.
func (c card) offersIn(shape Shape, extras Extras, area string) []Offer {
	var regional, global []Offer
	for _, r := range c.expandRegions(c.machinesFor(shape), area) {
		if r.region != "" && !Within(r.region, area) {
			continue
		}
		offer, sold := c.price(r, shape, extras, cmp.Or(r.region, area))
		if !sold {
			continue
		}
		if r.region == "" {
			global = append(global, offer)
		} else {
			regional = append(regional, offer)
		}
	}

	// A row with no region is sold everywhere, except where a region has a row of its own.
	global = slices.DeleteFunc(global, func(offer Offer) bool {
		return slices.ContainsFunc(regional, offer.SameMarket)
	})
	offers := slices.Concat(regional, global)
	slices.SortStableFunc(offers, availableThenCheapest)
	return offers
}

func availableThenCheapest(a, b Offer) int {
	switch {
	case a.Available == b.Available:
		return a.Rate.Compare(b.Rate)
	case a.Available:
		return -1
	default:
		return 1
	}
}

// machinesFor returns the rows that a shape fits. Where CPU is metered, a shape
// with no GPU needs no machine, and the CPU's row takes the place of one.
func (c card) machinesFor(shape Shape) []row {
	accelerator, known := c.types[typeKey(shape.Accelerator.Type)]
	if !known && shape.Accelerator.Count > 0 {
		return nil
	}

	var fitting []row
	for i := range c.rows {
		r := &c.rows[i]
		if r.accelerator != accelerator {
			continue
		}
		if r.meter == cpuCore || (r.meter == machine && r.fits(shape)) {
			fitting = append(fitting, *r)
		}
	}

	// A price for exactly this many GPUs is more specific than one per GPU, so it wins even if it is higher.
	var rows []row
	for _, r := range fitting {
		pricesExactCount := func(other row) bool {
			return other.gpus == shape.Accelerator.Count && other.capacityType == r.capacityType && other.region == r.region
		}
		if r.gpus != perGPU || !slices.ContainsFunc(fitting, pricesExactCount) {
			rows = append(rows, r)
		}
	}
	return rows
}

// expandRegions gives every row a single region, as a provider of whole machines cannot choose one itself.
// A row for a geography, or for everywhere, is copied to each region that the card or the area names,
// unless a more specific row prices the machine there.
func (c card) expandRegions(rows []row, area string) []row {
	needsRegion := func(r row) bool { return !isSingleRegion(r.region) }
	if !slices.ContainsFunc(rows, needsRegion) || !c.sellsMachines() {
		return rows
	}

	regions := c.singleRegions()
	if len(regions) == 0 {
		return rows
	}
	if isSingleRegion(area) {
		regions = []string{area}
	}

	var expanded []row
	for _, r := range rows {
		for _, region := range regions {
			if r.appliesIn(region, rows) {
				regional := r
				regional.region = region
				expanded = append(expanded, regional)
			}
		}
	}
	return expanded
}

// appliesIn reports whether the row covers a region, and no row for the same machine covers it more narrowly.
func (r row) appliesIn(region string, rows []row) bool {
	narrower := func(other row) bool {
		sameMachine := other.withoutRegion() == r.withoutRegion()
		return sameMachine && Within(region, other.region) && len(other.region) > len(r.region)
	}
	return Within(region, r.region) && !slices.ContainsFunc(rows, narrower)
}

// singleRegions returns the single regions that the card names for its machines, in its order.
func (c card) singleRegions() []string {
	var regions []string
	for _, r := range c.rows {
		if !r.meter.isExtra() && isSingleRegion(r.region) && !slices.Contains(regions, r.region) {
			regions = append(regions, r.region)
		}
	}
	return regions
}

// isSingleRegion tells a region such as us-east-1, which ends in a digit, from a geography such as us.
func isSingleRegion(name string) bool {
	return strings.TrimRight(name, "0123456789") != name
}

// Within reports whether a region lies in an area, which is a region, a geography, or "" for anywhere.
func Within(region, area string) bool {
	return area == "" || strings.HasPrefix(region+"-", area+"-")
}

// explainNoOffer returns the error for a shape that has no offer, with the likeliest cause.
func (c card) explainNoOffer(shape Shape, regions []string) error {
	accelerator := c.types[typeKey(shape.Accelerator.Type)]

	var pricedRegions []string
	mostGPUs := 0
	for _, r := range c.rows {
		if r.meter.isExtra() {
			continue
		}
		pricedRegions = append(pricedRegions, r.region)
		if r.accelerator == accelerator {
			mostGPUs = max(mostGPUs, r.gpuLimit())
		}
	}

	message := "the catalog has no offer for " + shape.String()
	switch {
	case shape.Accelerator.Count > 0 && accelerator == "":
		message += c.suggestAccelerator(shape.Accelerator.Type)
	case shape.Accelerator.Count > mostGPUs:
		message += fmt.Sprintf("; an instance has at most %d", mostGPUs)
	case len(regions) > 0 && len(c.machinesFor(shape)) > 0:
		message += " in " + strings.Join(regions, ", ") + suggestion(regions[0], pricedRegions)
	}
	return errors.New(message)
}
