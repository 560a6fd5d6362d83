package focus

import (
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// maxLength is far more than any one row pays for. A greater quantity says nothing of a machine's time.
const maxLength = 100_000 * time.Hour

// unit is what a row's quantity counts.
type unit struct {
	// length is zero unless it counts time.
	length  time.Duration
	perGPU  bool
	storage bool
}

// units has those that a machine or its storage is billed in, by their names in lower case.
var units = map[string]unit{
	"hours":      {length: time.Hour},
	"hour":       {length: time.Hour},
	"1 hour":     {length: time.Hour},
	"hrs":        {length: time.Hour},
	"minutes":    {length: time.Minute},
	"seconds":    {length: time.Second},
	"gpu-hours":  {length: time.Hour, perGPU: true},
	"gb-months":  {storage: true},
	"gb-month":   {storage: true},
	"gb-mo":      {storage: true},
	"gib-months": {storage: true},
}

// kind tells a machine's time from all else that is billed under its id, such as transfer.
func (r *rowReader) kind() bills.Kind {
	switch strings.ToLower(r.cell(chargeCategory)) {
	case "usage", "":
		return r.kindOfUsage()
	case "credit":
		return bills.Credit
	case "purchase":
		return bills.Purchase
	default:
		return bills.Extra
	}
}

func (r *rowReader) kindOfUsage() bills.Kind {
	name, _ := r.measure()
	counted := units[strings.ToLower(name)]
	category := r.cell(serviceCategory)
	isStorage := strings.EqualFold(category, "Storage")
	isNetwork := strings.EqualFold(category, "Networking")

	switch {
	case counted.storage, isStorage && name == "":
		return bills.Storage
	case isNetwork && counted.length > 0:
		return bills.Address
	case isStorage, isNetwork, name != "" && counted.length == 0:
		return bills.Extra
	case r.cell(commitmentDiscountID) != "", strings.EqualFold(r.cell(pricingCategory), "Committed"):
		return bills.CoveredMachine
	default:
		return bills.Machine
	}
}

// measure returns the name of the row's unit, and the column that has its quantity.
func (r *rowReader) measure() (string, column) {
	if name := r.cell(pricingUnit); name != "" {
		return name, pricingQuantity
	}
	return r.cell(consumedUnit), consumedQuantity
}

// length returns the time that a machine's row pays for, or zero if it does not say.
func (r *rowReader) length() (length time.Duration, perGPU bool) {
	name, quantityColumn := r.measure()
	if name == "" || r.cell(quantityColumn) == "" {
		return 0, false
	}
	counted := units[strings.ToLower(name)]
	quantity := r.number(quantityColumn).Money()
	if quantity.Float()*counted.length.Hours() > maxLength.Hours() {
		return 0, false
	}
	// A correction's quantity can be negative.
	exact := max(quantity, 0).Fraction(int64(counted.length), int64(catalog.Dollar))
	return time.Duration(exact).Round(time.Millisecond), counted.perGPU
}
