package catalog

import (
	"cmp"
	"fmt"
	"slices"
)

// price returns the offer of one row in a region, with its metered CPU and memory,
// the region's multiplier and the extras. It returns false if the row is not sold there,
// which is so if the card lists its regions and leaves this one out.
func (c card) price(r row, shape Shape, extras Extras, region string) (Offer, bool) {
	offer := Offer{Region: region, CapacityType: r.capacityType}

	var items bill
	if r.meter == machine {
		offer.AcceleratorID = r.acceleratorID
		offer.GPUs = c.gpusBought(r, shape)
		items.buy(r, r.quantity(shape), 1, r.describe())
	}
	c.buyMetered(&items, shape, offer)

	factor, listed := c.meterFor(regionFactor, offer)
	if !listed && region != "" && r.region == "" && c.listsRegions {
		return Offer{}, false
	}
	if listed {
		items.applyRegion(factor, region)
	}

	// The extras come after the multiplier, which is only for the machine.
	machineRate := Rate(items.total.actual)
	offer.Price = c.buyExtras(&items, extras, offer)

	offer.Parts = items.parts
	offer.Available = !items.unavailable
	if items.unpriced {
		return offer, true
	}
	offer.Price.Machine = machineRate
	offer.Rate = Rate(items.total.actual)
	if items.total.list != items.total.actual {
		offer.ListRate = Rate(items.total.list)
	}
	return offer, true
}

// buyMetered adds a shape's CPU and memory to a bill, if the card prices them apart from the machine.
func (c card) buyMetered(items *bill, shape Shape, offer Offer) {
	if cpu, metered := c.meterFor(cpuCore, offer); metered {
		items.buy(cpu, shape.MilliCores(), 1000, "core")
	}
	if memory, metered := c.meterFor(memoryGiB, offer); metered {
		items.buy(memory, shape.MiB(), 1024, "GiB")
	}
}

// meterFor returns the row of a meter that best fits an offer: first by region, and then by
// capacity type. A row of another capacity type will do, as that is better than charging nothing.
func (c card) meterFor(kind meter, offer Offer) (row, bool) {
	for area := range areasAround(offer.Region) {
		rows := c.metered[meterInArea{meter: kind, area: area}]
		isGeography := area != offer.Region && area != ""
		// Only a row for an extra applies throughout a geography.
		if len(rows) == 0 || isGeography && !kind.isExtra() {
			continue
		}
		sameCapacity := slices.IndexFunc(rows, func(r *row) bool { return r.capacityType == offer.CapacityType })
		return *rows[max(sameCapacity, 0)], true
	}
	return row{}, false
}

// charge is an hourly amount, and what it would be at list prices.
type charge struct {
	actual Money
	list   Money
}

func (c *charge) add(other charge) {
	c.actual += other.actual
	c.list += other.list
}

// bill adds up the parts of an offer.
type bill struct {
	parts []Part
	total charge
	// global is the share of the total that comes from rows with no region. A region's
	// multiplier applies only to that, as a regional row already has the region's price.
	global charge

	// unpriced and unavailable are set if any part is so.
	unpriced    bool
	unavailable bool
}

// buy adds a quantity of what a row prices, or the row's minimum if that is more.
// The quantity is in small units, such as MiB, of which perUnit make the unit that is priced.
func (b *bill) buy(r row, quantity, perUnit int64, unit string) {
	quantity = max(quantity, scale(r.minimum, perUnit, billion))

	units := formatBillionths(scale(quantity, billion, perUnit))
	price := "an unknown price"
	if r.priced() {
		price = Money(r.rate).String()
	}
	item := fmt.Sprintf("%s × %s at %s", units, unit, price)

	listRate := cmp.Or(r.listRate, r.rate)
	b.add(r, item, charge{
		actual: Money(scale(int64(r.rate), quantity, perUnit)),
		list:   Money(scale(int64(listRate), quantity, perUnit)),
	})
}

// applyRegion adds the difference that a region's multiplier makes.
func (b *bill) applyRegion(factor row, region string) {
	surcharge := func(amount Money) Money {
		return Money(scale(int64(amount), factor.multiplier, billion)) - amount
	}
	item := fmt.Sprintf("region %s × %s", region, formatBillionths(factor.multiplier))
	b.add(factor, item, charge{actual: surcharge(b.global.actual), list: surcharge(b.global.list)})
}

func (b *bill) add(r row, item string, amount charge) {
	part := Part{
		Item:       item,
		Amount:     amount.actual,
		Unpriced:   r.meter != regionFactor && !r.priced(),
		Source:     r.source,
		Updated:    r.updated,
		Negotiated: r.negotiated,
		Extra:      r.meter.isExtra(),
	}
	b.parts = append(b.parts, part)

	b.total.add(amount)
	if r.region == "" {
		b.global.add(amount)
	}
	if part.Unpriced {
		b.unpriced = true
	}
	if !r.available {
		b.unavailable = true
	}
}
