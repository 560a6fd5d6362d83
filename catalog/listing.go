package catalog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Machine is what a run has bought.
type Machine struct {
	Provider      string
	Region        string
	CapacityType  v1alpha1.CapacityType
	Accelerator   string
	AcceleratorID string
	GPUs          int
}

// Item names one row of a provider's rate card.
type Item struct {
	Provider string
	// Name is that of the GPU or of the instance type.
	Name         string
	CapacityType v1alpha1.CapacityType
	// Region is empty for a row that holds everywhere.
	Region string

	key rowKey
}

// Listing is the row that prices a machine.
type Listing struct {
	Item
	Rate Rate
	// Quantity is how many times the machine pays the rate, with its region's multiplier.
	Quantity float64
	// PerGPU means that the rate is for one GPU, and Metered that CPU and memory are billed on top.
	PerGPU  bool
	Metered bool
}

// ListingOf returns false if no row prices the machine.
func (c *Catalog) ListingOf(bought Machine) (Listing, bool) {
	card := c.cards[bought.Provider]
	found, exists := card.rowOf(bought)
	if !exists || c.Fault(bought.Provider) != nil {
		return Listing{}, false
	}

	listing := Listing{
		Item:     Item{Provider: bought.Provider, Name: found.describe(), CapacityType: found.capacityType, Region: found.region, key: found.rowKey},
		Rate:     found.rate,
		Quantity: 1,
		PerGPU:   found.gpus == perGPU,
	}
	if listing.PerGPU {
		listing.Quantity = float64(bought.GPUs)
	}
	offer := Offer{Region: bought.Region, CapacityType: bought.CapacityType}
	if factor, listed := card.meterFor(regionFactor, offer); listed && found.region == "" {
		listing.Quantity *= float64(factor.multiplier) / billion
	}
	_, listing.Metered = card.meterFor(cpuCore, offer)
	return listing, listing.Quantity > 0
}

// RateOfWhole returns the rate of a machine that is sold whole, by its ID alone. It is unpriced for any other.
func (c *Catalog) RateOfWhole(bought Machine) Rate {
	for area := range areasAround(bought.Region) {
		for _, r := range c.cards[bought.Provider].metered[meterInArea{meter: machine, area: area}] {
			if r.gpus != perGPU && r.capacityType == bought.CapacityType && strings.EqualFold(r.acceleratorID, bought.AcceleratorID) {
				return r.rate
			}
		}
	}
	return 0
}

// rowOf returns the most specific row for a machine: first by its region, and then by its number of GPUs.
func (c card) rowOf(bought Machine) (row, bool) {
	accelerator := c.types[typeKey(bought.Accelerator)]
	for area := range areasAround(bought.Region) {
		var byTheGPU *row
		for _, r := range c.metered[meterInArea{meter: machine, area: area}] {
			if r.accelerator != accelerator || r.capacityType != bought.CapacityType {
				continue
			}
			if r.gpus == bought.GPUs && strings.EqualFold(r.acceleratorID, bought.AcceleratorID) {
				return *r, true
			}
			if r.gpus == perGPU {
				byTheGPU = cmp.Or(byTheGPU, r)
			}
		}
		if byTheGPU != nil {
			return *byTheGPU, true
		}
	}
	return row{}, false
}

// WithRate returns the file with an item at another rate. It marks the row as negotiated,
// or the next refresh would put the list price back. Data is nil for a new file.
func (f File) WithRate(item Item, rate Rate) (File, error) {
	old := f.orNew()
	table, err := readSheet(old.Data)
	if err != nil {
		return f, fmt.Errorf("%s: %w", f.Source, err)
	}

	var priced *row
	rowsOnLine := map[int]int{}
	rows := old.mergedCard().rows
	for i := range rows {
		if rows[i].rowKey == item.key {
			priced = &rows[i]
		}
		if rows[i].source == f.Source {
			rowsOnLine[rows[i].line]++
		}
	}
	switch {
	case priced == nil:
		return f, fmt.Errorf("the price of %s is not from %s", item.Name, f.Source)
	case priced.rate == rate:
		return f, nil
	case priced.source == f.Source && rowsOnLine[priced.line] > 1:
		return f, fmt.Errorf("line %d of %s prices several machines at once", priced.line, f.Source)
	}

	record := table.RecordAt(priced.line)
	if priced.source != f.Source {
		record = appendMachine(table, *priced, Quote{CapacityType: item.CapacityType, Region: item.Region}, !priced.available)
	}
	table.Set(record, "price_per_hour", rate.String())
	table.Set(record, "negotiated", strconv.FormatBool(true))

	edited := File{Name: f.Name, Source: f.Source, Data: table.Encode()}
	if err := edited.Check(); err != nil {
		return f, fmt.Errorf("%s would not be valid with that price: %w", f.Source, err)
	}
	return edited, nil
}

// String describes the item, as in "aws g5.xlarge (A10G:1) OnDemand in us-east-1".
func (i Item) String() string {
	return fmt.Sprintf("%s %s %s in %s", i.Provider, i.Name, i.CapacityType, cmp.Or(i.Region, "any region"))
}
