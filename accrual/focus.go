package accrual

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/spreadsheet"
)

// FOCUS writes charges as CSV, in the columns of FOCUS 1.2. They are estimates, not a bill.
type FOCUS struct {
	out      *csv.Writer
	accounts map[string]string
	statusOf func(Run) BillStatus
}

// cell is one value of a row, with the name of its column.
type cell struct {
	column string
	value  string
}

// text is the value as it is written. A negative quantity has too many decimals for Inert to take it for a number.
func (c cell) text() string {
	if strings.HasSuffix(c.column, "Quantity") {
		return c.value
	}
	return spreadsheet.Inert(c.value)
}

// NewFOCUS writes the header. accounts has the billing account's id for each provider, and may be nil.
// statusOf says whether the provider's bill has a run.
func NewFOCUS(out io.Writer, accounts map[string]string, statusOf func(Run) BillStatus) *FOCUS {
	focus := &FOCUS{out: csv.NewWriter(out), accounts: accounts, statusOf: statusOf}

	var header []string
	for _, cell := range focus.cells(Charge{}) {
		header = append(header, cell.column)
	}
	// Flush reports a failed write.
	_ = focus.out.Write(header)
	return focus
}

// Add writes a row for each calendar month of a charge. FOCUS has no way to say that a
// cost is unknown, so an unpriced run's costs are empty, and callers list such runs apart.
func (f *FOCUS) Add(charge Charge) {
	for _, part := range byMonth(charge) {
		var row []string
		for _, cell := range f.cells(part) {
			row = append(row, cell.text())
		}
		// Flush reports a failed write.
		_ = f.out.Write(row)
	}
}

func byMonth(charge Charge) []Charge {
	if charge.Adjustment {
		return charge.adjustedMonths()
	}
	return charge.Split(func(t time.Time) time.Time { return billingPeriod(t).To })
}

// Flush writes what is buffered, and returns the first error of any write.
func (f *FOCUS) Flush() error {
	f.out.Flush()
	return f.out.Error()
}

// cells returns a charge's row. Every charge has the same columns in the same order.
func (f *FOCUS) cells(charge Charge) []cell {
	cells := slices.Concat(
		accountCells(cmp.Or(f.accounts[charge.Provider], charge.Provider)),
		periodCells(charge),
		chargeCells(charge),
		costCells(charge),
		usageCells(charge),
		serviceCells(charge),
		resourceCells(charge),
		customCells(charge),
		partCells(charge),
		ownVolumeCells(charge),
		gpuCells(charge),
		namespaceCells(charge),
		f.billCells(charge),
	)
	if !charge.IsVolume() {
		return cells
	}

	differences := volumeCells(charge)
	for i := range cells {
		if value, differs := differences[cells[i].column]; differs {
			cells[i].value = value
		}
	}
	return cells
}

func accountCells(accountID string) []cell {
	return []cell{
		{"BillingAccountId", accountID},
		{"BillingAccountName", ""},
		{"BillingCurrency", "USD"},
	}
}

func periodCells(charge Charge) []cell {
	// The charge's span is rounded outwards to whole seconds, and is at least one second long.
	start := charge.Span.From.Truncate(time.Second)
	end := charge.Span.To.Add(time.Second - time.Nanosecond).Truncate(time.Second)
	end = later(end, start.Add(time.Second))

	month := billingPeriod(start)
	if charge.correctsEarlierMonth() {
		month = charge.reportingMonth()
	}
	return []cell{
		{"BillingPeriodStart", formatTime(month.From)},
		{"BillingPeriodEnd", formatTime(month.To)},
		{"ChargePeriodStart", formatTime(start)},
		{"ChargePeriodEnd", formatTime(end)},
	}
}

func chargeCells(charge Charge) []cell {
	description := "Estimated: " + charge.Shape.String()
	if charge.CapacityType != "" {
		description += ", " + string(charge.CapacityType)
	}
	if charge.Adjustment {
		description += ", adjusted"
	}
	return []cell{
		{"ChargeCategory", "Usage"},
		{"ChargeClass", onlyIf(charge.correctsEarlierMonth(), "Correction")},
		{"ChargeFrequency", "Usage-Based"},
		{"ChargeDescription", description},
	}
}

func costCells(charge Charge) []cell {
	priced := charge.Priced()
	cost := onlyIf(priced, charge.Cost.String())

	listRate := cmp.Or(charge.ListRate, charge.Rate)
	category := "Standard"
	if charge.CapacityType == v1alpha1.Spot {
		category = "Dynamic"
	}
	return []cell{
		{"BilledCost", cost},
		{"EffectiveCost", cost},
		{"ContractedCost", cost},
		{"ListCost", onlyIf(priced, listCost(charge, listRate).String())},
		{"ListUnitPrice", listRate.String()},
		{"ContractedUnitPrice", charge.Rate.String()},
		{"PricingCategory", category},
	}
}

func listCost(charge Charge, listRate catalog.Rate) catalog.Money {
	switch charge.Rate {
	case listRate:
		return charge.Cost
	case 0:
		// A contract has made the volume free.
		return listRate.For(charge.Length)
	default:
		return catalog.Money(float64(charge.Cost) * float64(listRate) / float64(charge.Rate))
	}
}

// usageCells are empty for an adjustment with no price, as its length follows from its cost.
func usageCells(charge Charge) []cell {
	hours := charge.Length.Hours()
	consumed := hours
	consumedUnit := "Hours"
	if charge.GPUs() > 0 {
		consumed = charge.GPUHours()
		consumedUnit = "GPU-Hours"
	}

	hasUsage := !charge.Adjustment || charge.Rate.Priced()
	return []cell{
		{"PricingQuantity", onlyIf(hasUsage, formatQuantity(hours))},
		{"PricingUnit", onlyIf(hasUsage, "Hours")},
		{"ConsumedQuantity", onlyIf(hasUsage, formatQuantity(consumed))},
		{"ConsumedUnit", onlyIf(hasUsage, consumedUnit)},
	}
}

func serviceCells(charge Charge) []cell {
	vendor, service := vendorAndService(charge.Provider)
	subcategory := "Containers"
	if sellsVirtualMachines(charge.Provider) {
		subcategory = "Virtual Machines"
	}
	return []cell{
		{"ProviderName", vendor},
		{"PublisherName", vendor},
		{"InvoiceIssuerName", vendor},
		{"InvoiceId", ""},
		{"ServiceCategory", "Compute"},
		{"ServiceSubcategory", subcategory},
		{"ServiceName", service},
		{"RegionId", charge.Region},
		{"RegionName", charge.Region},
	}
}

func vendorAndService(provider string) (string, string) {
	switch provider {
	case "modal":
		return "Modal", "Modal Sandboxes"
	case "runpod":
		return "RunPod", "RunPod Pods"
	case "aws":
		return "AWS", "Amazon Elastic Compute Cloud"
	default:
		return provider, provider
	}
}

func sellsVirtualMachines(provider string) bool {
	return provider == "aws"
}

func resourceCells(charge Charge) []cell {
	hasInstance := charge.InstanceID != ""
	// A map of strings always encodes.
	tags, _ := json.Marshal(charge.Labels)

	return []cell{
		{"ResourceId", charge.InstanceID},
		{"ResourceName", onlyIf(hasInstance, charge.Pod.Name)},
		{"ResourceType", onlyIf(hasInstance, "Instance")},
		{"SkuId", skuID(charge.Run)},
		{"SkuPriceId", skuPriceID(charge.Run)},
		{"SkuMeter", "Compute Usage"},
		{"SkuPriceDetails", ""},
		{"Tags", onlyIf(len(charge.Labels) > 0, string(tags))},
	}
}

// customCells are Nebula's own columns, whose names FOCUS has begin with x_.
func customCells(charge Charge) []cell {
	return []cell{
		{"x_FocusVersion", "1.2"},
		{"x_CostBasis", "Estimated"},
		{"x_PriceSource", charge.PriceSource},
		{"x_PriceDate", charge.PriceDate},
		{"x_NodePool", charge.Pool},
		{"x_PolicyRevision", charge.Revision},
		{"x_Namespace", charge.Pod.Namespace},
		{"x_Workload", charge.Workload},
		{"x_GpuType", charge.Shape.Accelerator.Type},
		{"x_GpuCount", strconv.Itoa(charge.GPUs())},
		{"x_NodeClaimUid", string(charge.Claim)},
		{"x_Outcome", charge.Dimension("outcome")},
		{"x_LatestEnd", onlyIf(!charge.Latest.IsZero(), formatTime(charge.Latest))},
	}
}

// partCells split BilledCost by what it paid for.
func partCells(charge Charge) []cell {
	priced := charge.Priced()
	parts := charge.Parts()
	return []cell{
		{"x_MachineCost", onlyIf(priced, parts.Machine.String())},
		{"x_DiskCost", onlyIf(priced, parts.Disk.String())},
		{"x_AddressCost", onlyIf(priced, parts.Address.String())},
	}
}

// gpuCells are empty if no sample tells of the charge's time.
func gpuCells(charge Charge) []cell {
	use := charge.GPUUse()
	sampled := use.SampledHours > 0
	return []cell{
		{"x_SampledGpuHours", onlyIf(sampled, formatQuantity(use.SampledHours))},
		{"x_IdleGpuHours", onlyIf(sampled, formatQuantity(use.IdleHours))},
		{"x_IdleCost", onlyIf(sampled && charge.Priced(), use.IdleCost.String())},
	}
}

// namespaceCells have the cost labels that Budgets go by, where the namespace has them.
func namespaceCells(charge Charge) []cell {
	// A map of strings always encodes.
	tags, _ := json.Marshal(charge.NamespaceLabels)
	return []cell{{"x_NamespaceTags", onlyIf(len(charge.NamespaceLabels) > 0, string(tags))}}
}

// billCells are empty for an adjustment, whose time is in another period.
func (f *FOCUS) billCells(charge Charge) []cell {
	return []cell{{"x_BillStatus", onlyIf(!charge.Adjustment, string(f.statusOf(charge.Run)))}}
}

// billingPeriod returns the calendar month, in UTC, that holds t.
func billingPeriod(t time.Time) Period {
	return PeriodAt(v1alpha1.Monthly, t.UTC())
}

// onlyIf returns the value, or the empty cell that FOCUS reads as null.
func onlyIf(applies bool, value string) string {
	if applies {
		return value
	}
	return ""
}

func formatTime(t time.Time) string {
	return t.UTC().Format(time.RFC3339)
}

func formatQuantity(quantity float64) string {
	return strconv.FormatFloat(quantity, 'f', 12, 64)
}
