package accrual

import "github.com/nebula-gitops/nebula/catalog"

// Price returns the run's rate by its parts.
func (r Run) Price() catalog.Price {
	price := catalog.Price{Disk: r.Disk, Address: r.Address}
	if r.Rate.Priced() {
		price.Machine = r.Rate - r.Disk.Rate() - r.Address.Rate()
	}
	return price
}

// SetPrice sets the run's rate and its parts.
func (r *Run) SetPrice(price catalog.Price) {
	r.Rate = price.Total()
	r.Disk = price.Disk
	r.Address = price.Address
}

// reprice replaces a quoted price with the one that follows from the provider's record of the instance.
// That price includes the excess, which paid for use above the request, and is from the catalog too.
func (r *Run) reprice(price catalog.Price, excess catalog.Rate) {
	quoted := r.Price()
	r.SetPrice(price)
	if price.Machine-excess != quoted.Machine {
		// The provider reported a price of its own, so the catalog's details do not apply.
		r.ListRate = 0
		r.PriceSource = "reported by " + r.Provider
		r.PriceDate = ""
		return
	}
	if r.ListRate.Priced() {
		r.ListRate = max(r.ListRate+price.Total()-quoted.Total(), 0)
	}
}

// Parts is a cost, by what it paid for.
type Parts struct {
	Machine catalog.Money `json:"machine"`
	Disk    catalog.Money `json:"disk"`
	Address catalog.Money `json:"address"`
	Volume  catalog.Money `json:"volume"`
}

// Parts splits the charge's cost as its rate is split. The machine takes what rounding leaves over.
func (c Charge) Parts() Parts {
	if c.IsVolume() {
		return Parts{Volume: c.Cost}
	}
	disk := c.Cost.Share(c.Disk.Rate(), c.Rate)
	address := c.Cost.Share(c.Address.Rate(), c.Rate)
	return Parts{Machine: c.Cost - disk - address, Disk: disk, Address: address}
}
