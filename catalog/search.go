package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Offers returns the first offer of Search in each region and capacity type, with the provider's default extras.
func (c *Catalog) Offers(provider string, shape Shape, regions []string) ([]Offer, error) {
	all, err := c.Search(provider, shape, Extras{}, regions)
	var best []Offer
	seen := sets.New[Market]()
	for _, offer := range all {
		if !seen.Has(offer.Market()) {
			seen.Insert(offer.Market())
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

	machines := card.machinesFor(shape)
	var offers []Offer
	for _, area := range areas {
		for _, offer := range card.offersIn(machines, shape, extras, strings.ToLower(area)) {
			offer.Provider = provider
			offers = append(offers, offer)
		}
	}
	if len(offers) == 0 {
		return nil, card.explainNoOffer(shape, regions)
	}
	return offers, nil
}

// offersIn returns an offer for each of a shape's machines that is sold in an area, the best first.
func (c card) offersIn(machines []row, shape Shape, extras Extras, area string) []Offer {
	var regional, global []Offer
	ownRow := sets.New[Market]()
	for _, r := range c.expandRegions(machines, area) {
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
			ownRow.Insert(offer.Market())
		}
	}

	// A row with no region is sold everywhere, except where a region has a row of its own.
	global = slices.DeleteFunc(global, func(offer Offer) bool { return ownRow.Has(offer.Market()) })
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
	pricedExactly := sets.New[Market]()
	for _, r := range fitting {
		if r.gpus == shape.Accelerator.Count {
			pricedExactly.Insert(r.market())
		}
	}
	return slices.DeleteFunc(fitting, func(r row) bool { return r.gpus == perGPU && pricedExactly.Has(r.market()) })
}

// expandRegions gives every row a single region, as a provider of whole machines cannot choose one itself.
// A row for a geography, or for everywhere, is copied to each region that the card or the area names,
// unless a more specific row prices the machine there.
func (c card) expandRegions(rows []row, area string) []row {
	needsRegion := func(r row) bool { return !isSingleRegion(r.region) }
	if !c.sellsMachines || len(c.singleRegions) == 0 || !slices.ContainsFunc(rows, needsRegion) {
		return rows
	}

	regions := c.singleRegions
	if isSingleRegion(area) {
		regions = []string{area}
	}
	regionsIn := map[string][]string{}
	for _, region := range regions {
		for around := range areasAround(region) {
			regionsIn[around] = append(regionsIn[around], region)
		}
	}
	priced := sets.New[rowKey]()
	for _, r := range rows {
		priced.Insert(r.rowKey)
	}

	var expanded []row
	for _, r := range rows {
		for _, region := range regionsIn[r.region] {
			if r.isNarrowestIn(region, priced) {
				regional := r
				regional.region = region
				expanded = append(expanded, regional)
			}
		}
	}
	return expanded
}

// isNarrowestIn reports whether, of the rows that price a machine around a region, this one is for the narrowest area.
func (k rowKey) isNarrowestIn(region string, priced sets.Set[rowKey]) bool {
	for area := range areasAround(region) {
		if priced.Has(k.in(area)) {
			return area == k.region
		}
	}
	return false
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
