package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// writeIdleGPUs shows what was paid for GPUs that were seen idle: by owner, and by workload.
func (f *figures) writeIdleGPUs(page *markdown.Page) {
	if f.totals.GPUUse.IdleCost == 0 {
		return
	}
	owner := f.owners()[0]
	page.Heading("Idle GPUs")
	if owner == "workload" {
		f.writeIdleTable(page, owner)
		return
	}
	// With one owner, as in a statement, that table would only repeat the headline.
	if len(f.sumOwn(f.charges, owner).Groups()) > 1 {
		f.writeIdleTable(page, owner)
	}
	f.writeIdleTable(page, "workload", owner)
}

func (f *figures) writeIdleTable(page *markdown.Page, by ...string) {
	groups := slices.DeleteFunc(f.sumOwn(f.charges, by...).Groups(), func(group accrual.Group) bool { return group.GPUUse.IdleCost == 0 })
	slices.SortStableFunc(groups, func(a, b accrual.Group) int { return cmp.Compare(b.GPUUse.IdleCost, a.GPUUse.IdleCost) })

	page.Table(by, []string{"GPU-hours sampled", "idle", "share", "idle cost"})
	for _, group := range mergeSmallest(groups) {
		use := group.GPUUse
		figures := []string{
			format.Hours(use.SampledHours),
			format.Hours(use.IdleHours),
			format.Percent(use.IdleHours / use.SampledHours),
			f.usd.Dollars(use.IdleCost),
		}
		page.Row(slices.Concat(group.Values, figures)...)
	}
}

// untouched is some GPUs of a workload's machines of which no use was made.
type untouched struct {
	untouchedKey
	runs int
	cost catalog.Money
}

// untouchedKey is what the runs in one row of that table have in common.
type untouchedKey struct {
	workload string
	owner    string
	why      string
	// gpus is how many of each machine's were untouched, and bought how many it had.
	gpus   int
	bought int
}

// untouchedGPUs returns the costliest first.
func (f *figures) untouchedGPUs() []untouched {
	owner := f.owners()[0]
	rows := map[untouchedKey]untouched{}
	add := func(charge accrual.Charge, why string, gpus int, cost catalog.Money) {
		if cost == 0 {
			return
		}
		key := untouchedKey{workload: charge.Dimension("workload"), owner: charge.Dimension(owner), why: why, gpus: gpus, bought: charge.GPUs()}
		rows[key] = untouched{untouchedKey: key, runs: rows[key].runs + 1, cost: rows[key].cost + cost}
	}
	for _, charge := range f.charges {
		use := charge.GPUUse()
		add(charge, "requested, never used", charge.GPUTime.Untouched, use.UntouchedCost)
		add(charge, "came with the machine", charge.SpareGPUs(), use.SpareCost)
	}

	return slices.SortedFunc(maps.Values(rows), func(a, b untouched) int {
		return cmp.Or(cmp.Compare(b.cost, a.cost), cmp.Compare(fmt.Sprint(a.untouchedKey), fmt.Sprint(b.untouchedKey)))
	})
}

func (f *figures) writeUntouchedGPUs(page *markdown.Page) {
	rows := f.untouchedGPUs()
	if len(rows) == 0 {
		return
	}

	page.Heading("GPUs that were never touched")
	page.Table([]string{"workload", f.owners()[0], "why"}, []string{"GPUs", "runs", "cost"})
	rest := f.totals.GPUUse.UntouchedCost + f.totals.GPUUse.SpareCost
	for _, row := range firstN(rows, topRows) {
		page.Row(row.workload, row.owner, row.why, fmt.Sprintf("%d of %d", row.gpus, row.bought), strconv.Itoa(row.runs), f.usd.Dollars(row.cost))
		rest -= row.cost
	}
	if len(rows) > topRows {
		page.Row(fmt.Sprintf("(%d more)", len(rows)-topRows), "", "", "", "", f.usd.Dollars(rest))
	}
}

// writeIdleSummary is for the top of the page.
func (f *figures) writeIdleSummary(page *markdown.Page) {
	use := f.totals.GPUUse
	own := f.sumOwn(f.charges).Cost
	if use.IdleCost > 0 {
		page.Item("**%s (%s)** paid for GPUs that were idle.", f.usd.Dollars(use.IdleCost), format.Share(use.IdleCost, own))
	}
	if use.SpareCost > 0 {
		page.Item("**%s (%s)** paid for GPUs that no Pod had asked for.", f.usd.Dollars(use.SpareCost), format.Share(use.SpareCost, own))
	}
}

// writeIdleCaveat says how much of the GPUs' time the idle figures speak for.
func (f *figures) writeIdleCaveat(page *markdown.Page) {
	if f.totals.GPUHours == 0 {
		return
	}
	page.Item("The agent sampled %s of the GPU-hours. Time with no sample is unknown, and never counts as idle.",
		format.Percent(f.totals.GPUUse.SampledHours/f.totals.GPUHours))
}
