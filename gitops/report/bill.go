package report

import (
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/savings"
	"github.com/nebula-gitops/nebula/internal/zipjson"
)

// bill is the period against the providers' bills, and what those have since said of earlier periods.
type bill struct {
	*compare.Comparison
	late        []lateBill
	corrections []savings.Correction
	// reported is stored with the period's document.
	reported map[string]reportedBill
}

// reportedBill is what a report has last said of one period's bill.
type reportedBill struct {
	Stamp  accrual.BillStamp `json:"stamp"`
	Billed catalog.Money     `json:"billed"`
	// Confirmed can change alone, as when a machine turns out to be waived.
	Confirmed catalog.Money `json:"confirmed"`
}

// lateBill is a closed period whose bill has come, or has been restated, since the last report.
type lateBill struct {
	period string
	before reportedBill
	*compare.Comparison
}

func (f *figures) gatherBill(view accrual.View) error {
	days, err := view.BillDays()
	if err != nil {
		return err
	}
	f.bill.Comparison, err = compare.Query{Span: f.period.Span, Rows: true, Statuses: true, Rates: true}.Run(view)
	if err != nil {
		return err
	}
	f.bill.corrections = savings.FindCorrections(f.policy.Prices, f.bill.Rates)

	closed, err := view.Closed(f.report.Name)
	if err != nil {
		return err
	}
	closed = slices.DeleteFunc(closed, func(period accrual.Closed) bool { return period.To.After(f.period.From) })
	f.bill.reported, err = lastReported(view, f.report.Name, closed)
	if err != nil {
		return err
	}
	for _, period := range closed {
		if err := f.bill.addIfLate(view, period, accrual.StampOf(days, period.Span)); err != nil {
			return err
		}
	}
	f.bill.reported[f.period.Name] = reportOn(f.bill.Comparison, accrual.StampOf(days, f.period.Span))
	return nil
}

func lastReported(view accrual.View, report string, closed []accrual.Closed) (map[string]reportedBill, error) {
	reported := map[string]reportedBill{}
	if len(closed) == 0 {
		return reported, nil
	}
	stored, err := view.Document(report, closed[len(closed)-1].Name)
	if err != nil {
		return nil, err
	}
	var last document
	err = zipjson.Unmarshal(stored, &last)
	maps.Copy(reported, last.Billed)
	return reported, err
}

func (b *bill) addIfLate(view accrual.View, period accrual.Closed, stamp accrual.BillStamp) error {
	before := b.reported[period.Name]
	if stamp == before.Stamp {
		return nil
	}
	comparison, err := compare.Query{Span: period.Span}.Run(view)
	if err != nil {
		return err
	}

	now := reportOn(comparison, stamp)
	b.reported[period.Name] = now
	if now.Billed != before.Billed || now.Confirmed != before.Confirmed {
		b.late = append(b.late, lateBill{period: period.Name, before: before, Comparison: comparison})
	}
	return nil
}

func reportOn(comparison *compare.Comparison, stamp accrual.BillStamp) reportedBill {
	return reportedBill{Stamp: stamp, Billed: comparison.BilledUSD, Confirmed: comparison.Confirmed()}
}

// allLeaks returns those of the period, and then those of the late bills.
func (b *bill) allLeaks() []compare.Row {
	leaks := slices.Clone(b.Leaks)
	for _, late := range b.late {
		leaks = append(leaks, late.Leaks...)
	}
	return leaks
}

// hasCome reports whether any provider's bill has anything of the period.
func (b *bill) hasCome() bool {
	return b.BilledUSD != 0 || b.Confirmed() != 0 || len(b.Leaks) > 0
}
