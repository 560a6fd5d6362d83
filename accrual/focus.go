package accrual

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/spreadsheet"
)

// FOCUS writes charges as CSV, in the columns of FOCUS 1.2. They are estimates, not a bill.
type FOCUS struct {
	out      *csv.Writer
	accounts map[string]string
}

// NewFOCUS writes the header. Accounts has the billing account's id by provider, and may be nil.
func NewFOCUS(out io.Writer, accounts map[string]string) *FOCUS {
	f := &FOCUS{csv.NewWriter(out), accounts}
	f.write(f.cells(Charge{}), func(c cell) string { return c.column })
	return f
}

// Add writes a row for each calendar month of a charge. FOCUS has no way to say
// that a cost is unknown, so callers list unpriced runs apart; here their costs are empty.
func (f *FOCUS) Add(c Charge) {
	for _, part := range c.Split(func(t time.Time) time.Time { return PeriodAt(v1alpha1.Monthly, t.UTC()).To }) {
		f.write(f.cells(part), func(c cell) string { return c.value })
	}
}

// Flush returns the first error of any write.
func (f *FOCUS) Flush() error {
	f.out.Flush()
	return f.out.Error()
}

type cell struct{ column, value string }

func (f *FOCUS) write(cells []cell, pick func(cell) string) {
	row := make([]string, len(cells))
	for i, c := range cells {
		row[i] = spreadsheet.Inert(pick(c))
	}
	_ = f.out.Write(row)
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func (f *FOCUS) cells(c Charge) []cell {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	quantity := func(n float64) string { return when(!c.Adjustment, strconv.FormatFloat(n, 'f', 12, 64)) }
	// Whole seconds, rounded outwards.
	from := c.Span.From.Truncate(time.Second)
	to := later(c.Span.To.Add(time.Second-1).Truncate(time.Second), from.Add(time.Second))
	month, priced, gpus := PeriodAt(v1alpha1.Monthly, from.UTC()), c.Rate.Priced(), c.Shape.Accelerator
	cost, listRate, listCost := when(priced, c.Cost.String()), cmp.Or(c.ListRate, c.Rate), c.Cost
	if listRate != c.Rate && priced {
		listCost = catalog.Money(float64(c.Cost) * float64(listRate) / float64(c.Rate))
	}
	vendor, service := c.Provider, c.Provider
	switch c.Provider {
	case "modal":
		vendor, service = "Modal", "Modal Sandboxes"
	case "runpod":
		vendor, service = "RunPod", "RunPod Pods"
	case "aws":
		vendor, service = "AWS", "Amazon Elastic Compute Cloud"
	}
	tags, _ := labelSet(c.Labels).Value()
	sku := c.Provider + "/" + cmp.Or(gpus.String(), "cpu")
	return []cell{
		{"BillingAccountId", cmp.Or(f.accounts[c.Provider], c.Provider)}, {"BillingAccountName", ""}, {"BillingCurrency", "USD"},
		{"BillingPeriodStart", stamp(month.From)}, {"BillingPeriodEnd", stamp(month.To)}, {"ChargePeriodStart", stamp(from)}, {"ChargePeriodEnd", stamp(to)},
		{"ChargeCategory", "Usage"}, {"ChargeClass", when(c.Adjustment, "Correction")}, {"ChargeFrequency", "Usage-Based"},
		{"ChargeDescription", "Estimated: " + c.Shape.String() + when(c.CapacityType != "", ", "+string(c.CapacityType))},
		{"BilledCost", cost}, {"EffectiveCost", cost}, {"ContractedCost", cost}, {"ListCost", when(priced, listCost.String())},
		{"ListUnitPrice", when(!c.Adjustment, listRate.String())}, {"ContractedUnitPrice", when(!c.Adjustment, c.Rate.String())},
		{"PricingCategory", cmp.Or(when(c.CapacityType == v1alpha1.Spot, "Dynamic"), "Standard")},
		{"PricingQuantity", quantity(c.Length.Hours())}, {"PricingUnit", when(!c.Adjustment, "Hours")},
		{"ConsumedQuantity", quantity(c.Length.Hours() * float64(max(gpus.Count, 1)))}, {"ConsumedUnit", when(!c.Adjustment, when(gpus.Count > 0, "GPU-")+"Hours")},
		{"ProviderName", vendor}, {"PublisherName", vendor}, {"InvoiceIssuerName", vendor}, {"InvoiceId", ""},
		{"ServiceCategory", "Compute"}, {"ServiceSubcategory", "Containers"}, {"ServiceName", service}, {"RegionId", c.Region}, {"RegionName", c.Region},
		{"ResourceId", c.InstanceID}, {"ResourceName", when(c.InstanceID != "", c.Pod.Name)}, {"ResourceType", when(c.InstanceID != "", "Instance")},
		{"SkuId", sku}, {"SkuPriceId", sku + "/" + cmp.Or(c.Region, "any") + "/" + string(c.CapacityType)}, {"SkuMeter", "Compute Usage"}, {"SkuPriceDetails", ""},
		{"Tags", when(len(c.Labels) > 0, tags.(string))},
		{"x_FocusVersion", "1.2"}, {"x_CostBasis", "Estimated"}, {"x_PriceSource", c.PriceSource}, {"x_PriceDate", c.PriceDate},
		{"x_NodePool", c.Pool}, {"x_PolicyRevision", c.Revision}, {"x_Namespace", c.Pod.Namespace}, {"x_Workload", c.Workload},
		{"x_GpuType", gpus.Type}, {"x_GpuCount", strconv.Itoa(gpus.Count)}, {"x_NodeClaimUid", string(c.Claim)}, {"x_Outcome", c.Dimension("outcome")},
		{"x_LatestEnd", when(!c.Latest.IsZero(), stamp(c.Latest))},
	}
}
