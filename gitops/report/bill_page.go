package report

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

var causeMeanings = map[compare.Cause]string{
	compare.Rate:       "another price than the ledger has",
	compare.Length:     "another time than the ledger has",
	compare.Extra:      "beside the machines, such as transfer",
	compare.Commitment: "paid elsewhere, as by a Savings Plan",
	compare.Waived:     "waived or credited by the cloud",
	compare.NotBilled:  "the bill has no row for it so far",
	compare.NoRun:      "a leak",
}

// confirmedShare rounds down, so that 100% means all.
func confirmedShare(totals compare.Totals) string {
	if totals.LedgerUSD <= 0 {
		return ""
	}
	percent := totals.Confirmed().Fraction(100, int64(totals.LedgerUSD))
	return format.Share(percent, 100)
}

// writeBillSummary adds to the list at the top of the report.
func (f *figures) writeBillSummary(page *markdown.Page) {
	var leaked catalog.Money
	for _, row := range f.bill.allLeaks() {
		leaked += row.Leak.USD
	}
	if leaked > 0 {
		page.Item("**%s was billed with no run**, which is a leak.", f.usd.Dollars(leaked))
	}
	if f.bill.Confirmed() > 0 {
		page.Item("The bill has confirmed **%s** of the estimate.", confirmedShare(f.bill.Totals))
	}
}

func (f *figures) writeBill(page *markdown.Page) {
	page.Heading("Against the bill")
	if f.bill.hasCome() {
		f.writeBillTotals(page)
		f.writeCauses(page)
	} else {
		page.Paragraph("The bill has confirmed **0%%** of the estimate, as none has come for this period. One that comes later is in the next report.")
	}

	for _, correction := range firstN(f.bill.corrections, topRows) {
		page.Paragraph("%s", correction.Description())
	}
	f.writeLeaks(page)
	f.writeLateBills(page)
}

func (f *figures) writeBillTotals(page *markdown.Page) {
	totals := f.bill.Totals
	if totals.LedgerUSD > 0 {
		page.Paragraph("The bill has confirmed **%s** of the estimate. It has **%s** where the ledger has %s.",
			confirmedShare(totals), f.usd.Dollars(totals.BilledUSD), f.usd.Dollars(totals.Confirmed()))
	}

	page.Table([]string{"provider"}, []string{"estimate", "billed", "difference", "confirmed"})
	row := func(name string, totals compare.Totals) {
		page.Row(name, f.usd.Dollars(totals.LedgerUSD), f.usd.Dollars(totals.BilledUSD), f.usd.Signed(totals.Difference()), confirmedShare(totals))
	}
	byProvider := f.bill.ByProvider
	for _, provider := range slices.Sorted(maps.Keys(byProvider)) {
		row(provider, *byProvider[provider])
	}
	if len(byProvider) > 1 {
		row("total", totals)
	}
}

// writeCauses rounds the causes so that they add up to the difference.
func (f *figures) writeCauses(page *markdown.Page) {
	shares := f.bill.Causes.Shares()
	if len(shares) == 0 {
		return
	}
	var exact []catalog.Money
	for _, share := range shares {
		exact = append(exact, share.USD)
	}

	page.Table([]string{"cause", "meaning", "most of all"}, []string{"difference"})
	for i, rounded := range f.usd.Apportion(exact) {
		cause := shares[i].Cause
		if rounded != 0 {
			page.Row(cause.String(), causeMeanings[cause], f.bill.mostAffectedBy(cause), f.usd.Signed(rounded))
		}
	}
}

// mostAffectedBy names a workload, or else a resource.
func (b *bill) mostAffectedBy(cause compare.Cause) string {
	amounts := map[string]catalog.Money{}
	for _, row := range b.Rows {
		name := row.Workload
		if name == "" {
			name = row.ResourceID
		}
		amounts[name] += row.Causes[cause].Abs()
	}
	return strings.Join(largest(amounts, 1), "")
}

func (f *figures) writeLeaks(page *markdown.Page) {
	leaks := f.bill.allLeaks()
	if len(leaks) == 0 {
		return
	}
	const layout = "2 Jan 15:04"
	shown := func(moment time.Time) string { return moment.In(f.period.To.Location()).Format(layout) }

	page.Paragraph("**These are ours, and were billed with no run.** `nebula instances --providers NAME` shows whether they still run.")
	page.Table([]string{"provider", "resource", "from", "until"}, []string{"cost"})
	for _, row := range firstN(leaks, topRows) {
		page.Row(row.Provider, row.ResourceID, shown(row.Leak.From), shown(row.Leak.To), f.usd.Dollars(row.Leak.USD))
	}
	if len(leaks) > topRows {
		page.Paragraph("And %d more, which `nebula bill` lists.", len(leaks)-topRows)
	}
}

func (f *figures) writeLateBills(page *markdown.Page) {
	late := f.bill.late
	if len(late) == 0 {
		return
	}

	page.Paragraph("The bill for these earlier periods came late, or was restated. Their reports stay as they were.")
	page.Table([]string{"period", "causes"}, []string{"estimate", "billed at the last report", "billed now", "confirmed"})
	for _, period := range late[max(len(late)-markdown.MaxRows, 0):] {
		var causes []string
		for _, share := range period.Causes.Shares() {
			causes = append(causes, share.Cause.String()+" "+f.usd.Signed(share.USD))
		}
		page.Row(period.period, strings.Join(causes, ", "),
			f.usd.Dollars(period.LedgerUSD), f.usd.Dollars(period.before.Billed), f.usd.Dollars(period.BilledUSD), confirmedShare(period.Totals))
	}
}
