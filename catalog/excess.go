package catalog

// Excess returns what a machine's use of CPU and memory above its request adds to its rate. That is nothing unless they are metered.
func (c *Catalog) Excess(provider string, market Market, requested, used Shape) Rate {
	used.CPUMillis = max(used.CPUMillis, requested.CPUMillis)
	used.MemoryBytes = max(used.MemoryBytes, requested.MemoryBytes)
	card := c.cards[provider]
	offer := Offer{Region: market.Region, CapacityType: market.CapacityType}
	return Rate(card.meteredCost(used, offer) - card.meteredCost(requested, offer))
}

// meteredCost is that of an hour of a shape's CPU and memory.
func (c card) meteredCost(shape Shape, offer Offer) Money {
	var items bill
	c.buyMetered(&items, shape, offer)
	if factor, listed := c.meterFor(regionFactor, offer); listed {
		items.applyRegion(factor, offer.Region)
	}
	return items.total.actual
}
