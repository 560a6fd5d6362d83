package report

import (
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// caveats sums the charges that make a report's total less certain.
type caveats struct {
	// stale has the runs whose price was old at their launch.
	stale accrual.Total
	// unfinished has the runs that have not ended.
	unfinished accrual.Total
	// adjusted has the corrections to earlier periods, and adjustments counts those of runs.
	adjusted    accrual.Total
	adjustments int
	// disputed is the cost that a Budget gives to another owner than the report does.
	disputed catalog.Money
	// byPriceSource has the period's own cost, by where its prices came from.
	byPriceSource map[string]catalog.Money
}

func caveatsOf(charges []accrual.Charge) caveats {
	sums := caveats{byPriceSource: map[string]catalog.Money{}}
	for _, charge := range charges {
		if charge.Adjustment {
			sums.adjusted.Add(charge)
			if !charge.IsVolume() {
				sums.adjustments++
			}
			continue
		}

		sums.byPriceSource[charge.PriceSource] += charge.Cost
		if charge.HasTwoPayers() {
			sums.disputed += charge.Cost
		}
		if charge.Stale() {
			sums.stale.Add(charge)
		}
		if charge.Outcome == "" {
			sums.unfinished.Add(charge)
		}
	}
	return sums
}

// lateNews names what the adjustments are for, as in "2 runs and 1 volume". It is empty if there are none.
func (f *figures) lateNews(runs int) string {
	var parts []string
	if runs > 0 {
		parts = append(parts, format.Count(runs, "run"))
	}
	if volumes := volumeCount(f.charges, func(c accrual.Charge) bool { return c.Adjustment }); volumes > 0 {
		parts = append(parts, format.Count(volumes, "volume"))
	}
	return strings.Join(parts, " and ")
}

// writeCaveats takes the names of the two CSV files that go with the page.
func (f *figures) writeCaveats(page *markdown.Page, csvName, unpricedName string) {
	sums := caveatsOf(f.charges)

	page.Heading("What to doubt")
	page.Item("These are list-price estimates, not the bill: each run's length times the price that was pinned at its launch.")
	if f.totals.Estimated > 0 {
		page.Item("The end of %s is unknown. The total counts each up to when it was last seen, and may be up to **%s** short.",
			format.Count(f.totals.Estimated, "run"), f.usd.Dollars(f.totals.Doubt))
	}
	if f.totals.Unpriced > 0 {
		page.Item("**The total leaves out %s with no price**, listed in %s.",
			format.Count(f.totals.Unpriced, "run"), markdown.Escape(unpricedName))
	}
	if unpriced := volumeCount(f.charges, func(c accrual.Charge) bool { return !c.Priced() }); unpriced > 0 {
		page.Item("**The total leaves out %s with no price**, listed in %s.",
			format.Count(unpriced, "volume"), markdown.Escape(unpricedName))
	}
	if volumeCount(f.charges, func(c accrual.Charge) bool { return c.Provider == "modal" }) > 0 {
		page.Item("Modal bills for what a volume stores, which Nebula cannot see. The total has the size that each PVC asks for.")
	}
	if sums.stale.Runs > 0 {
		page.Item("%s, in %s, rests on prices that were over 90 days old.",
			f.usd.Dollars(sums.stale.Cost), format.Count(sums.stale.Runs, "run"))
	}
	if late := f.lateNews(sums.adjustments); late != "" {
		page.Item("The total has **%s** of adjustments to earlier periods, for late news of %s. The comparison and the chart leave that out.",
			f.usd.Signed(sums.adjusted.Cost), late)
	}
	if sums.unfinished.Runs > 0 && !f.provisional() {
		page.Item("%s had no end yet. If one proves to have ended within the period, the next report adjusts for it.",
			format.Count(sums.unfinished.Runs, "run"))
	}
	if sums.disputed > 0 && len(f.policy.Budgets) > 0 {
		page.Item("%s has a cost label that differs from its namespace's. Budgets count it by the namespace, and the other tables by its own label.",
			f.usd.Dollars(sums.disputed))
	}
	if f.chargedToOthers > 0 && len(f.budgets) > 0 {
		page.Item("The Budgets also count %s that was spent in this owner's namespaces under another's label. That is in the other's statement.",
			f.usd.Dollars(f.chargedToOthers))
	}
	f.writeIdleCaveat(page)
	if sources := largest(sums.byPriceSource, 3); len(sources) > 0 {
		page.Item("Most prices are from: %s.", markdown.Escape(format.Truncate(strings.Join(sources, "; "), 400)))
	}
	page.Item("Every priced run is in %s, in FOCUS 1.2 columns, and adds up to the total. Its column `x_BillStatus` says which rows are billed.", markdown.Escape(csvName))
}
