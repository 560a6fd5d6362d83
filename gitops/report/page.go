package report

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/gitops/savings"
)

// topRows bounds each breakdown and the budget warnings, and with them the pull request's body.
const topRows = 8

func (f *figures) title() string {
	return fmt.Sprintf("Cost report %s, %s: %s", f.report.Name, f.periodTitle(), f.usd.Dollars(f.cost))
}

func (f *figures) periodTitle() string {
	if f.provisional() {
		return f.period.Name + " to date (provisional)"
	}
	return f.period.Name
}

// markdown writes the report's page, with what matters most first.
func (f *figures) markdown(statements []statement) string {
	waste := f.waste()
	unused := f.unusedVolumes()
	found := f.savings()

	page := &markdown.Page{}
	f.writeSummary(page, waste, unused, found)
	f.writeBillSummary(page)
	f.writeChart(page)
	f.writeMovers(page)
	f.writeBudgets(page)
	f.writeBill(page)
	f.writeIdleGPUs(page)
	f.writeUntouchedGPUs(page)
	f.writeWaste(page, waste)
	f.writeUnusedVolumes(page, unused)
	f.writeFailover(page)
	f.writeSavings(page, found)
	f.writeVolumes(page)

	written := sets.New[string]()
	for _, dimension := range slices.Concat(f.owners(), []string{"pool", "provider", "accelerator", "workload"}) {
		if !written.Has(dimension) {
			written.Insert(dimension)
			f.writeBreakdown(page, dimension)
		}
	}

	f.writeCaveats(page, f.fileName()+".csv", f.fileName()+unpricedOfReport)
	f.writeStatements(page, statements)
	f.writeMoreBudgets(page)
	return page.String()
}

// writeSummary writes the top of a report or of a statement.
func (f *figures) writeSummary(page *markdown.Page, waste []waste, unused []unusedVolume, found []savings.Saving) {
	f.writeHeadline(page)
	f.writeComparison(page)
	f.writeBudgetWarnings(page)
	f.writeAvoidableSpend(page, waste, unused, found)
	f.writeIdleSummary(page)
}

// writeHeadline writes the total, after any warning that it is not the whole of the period's spend.
func (f *figures) writeHeadline(page *markdown.Page) {
	zone := f.period.To.Location()
	until := f.until.In(zone)
	if f.provisional() {
		page.Paragraph("> **Provisional.** The period is still open: this covers it up to %s. The final report comes in its own pull request.",
			until.Format("15:04 MST on 2 January"))
	}
	for _, gap := range f.gaps {
		page.Paragraph("> **Incomplete:** %s.", gap)
	}

	// The end is exclusive, so the last day is that of the moment before it.
	lastMoment := until.Add(-time.Millisecond)
	page.Paragraph("**%s** for %s GPU-hours in %s, from %s to %s (%s).\n",
		f.usd.Dollars(f.cost),
		format.Hours(f.totals.GPUHours),
		format.Count(f.totals.Runs, "run"),
		f.period.From.In(zone).Format("Monday 2 January"),
		lastMoment.Format("Monday 2 January 2006"),
		markdown.Escape(zone.String()))

	if f.totals.VolumeCost > 0 {
		page.Item("**%s (%s)** of that was for volumes.", f.usd.Dollars(f.totals.VolumeCost), format.Share(f.totals.VolumeCost, f.cost))
	}
}

func (f *figures) writeComparison(page *markdown.Page) {
	previousName := f.period.Previous().Name
	if f.provisional() {
		previousName = "the same part of " + previousName
	}

	before := f.sumOwn(f.previous).Cost
	if before <= 0 {
		page.Item("The ledger has no spend in %s to compare with.", previousName)
		return
	}
	now := f.sumOwn(f.charges).Cost
	page.Item("**%s (%s)** against %s in %s.", f.usd.Signed(now-before), format.Growth(before, now), f.usd.Dollars(before), previousName)
}

// writeAvoidableSpend writes the sum of the waste, and the largest saving.
func (f *figures) writeAvoidableSpend(page *markdown.Page, waste []waste, unused []unusedVolume, found []savings.Saving) {
	wasted := costOfUnused(unused)
	for _, kind := range waste {
		wasted += kind.cost
	}
	if wasted > 0 {
		page.Item("**%s (%s)** was waste.", f.usd.Dollars(wasted), format.Share(wasted, f.sumOwn(f.charges).Cost))
	}

	var saved catalog.Money
	for _, saving := range found {
		saved = max(saved, saving.Amount)
	}
	if saved > 0 {
		page.Item("**%s** could have been saved by one NodePool edit.", f.usd.Dollars(saved))
	}
}
