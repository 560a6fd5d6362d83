package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

const (
	// maxMovers is how many workloads the table of biggest movers shows.
	maxMovers  = 4
	chartStyle = `%%{init: {"xyChart": {"height": 240}, "themeVariables": {"xyChart": {"plotColorPalette": "#4878d0"}}}}%%`
)

// writeChart draws the spend of each day in Mermaid. It holds only dates and figures, so nothing in it needs escaping.
func (f *figures) writeChart(page *markdown.Page) {
	if f.totals.Runs == 0 && !f.hasVolumes() {
		return
	}
	layout := "Mon 2"
	if f.report.Spec.Period == v1alpha1.Monthly {
		layout = "2"
	}

	byDay := f.sumOwn(f.charges, accrual.Day)
	var days, bars []string
	var highest catalog.Money
	for day := f.period.From.In(byDay.Zone); day.Before(f.period.To); day = accrual.NextDay(day) {
		cost := byDay.Of(day.Format(time.DateOnly)).Cost
		days = append(days, strconv.Quote(day.Format(layout)))
		bars = append(bars, cost.Round(int(f.usd)))
		highest = max(highest, cost)
	}
	if highest == 0 {
		return
	}

	axisTop := highest + highest/10
	page.Paragraph("```mermaid\n%s\nxychart-beta\n  x-axis [%s]\n  y-axis \"USD a day\" 0 --> %s\n  bar [%s]\n```",
		chartStyle, strings.Join(days, ", "), axisTop.Round(9), strings.Join(bars, ", "))
}

// writeMovers lists the workloads whose spend has changed most since the period before.
func (f *figures) writeMovers(page *markdown.Page) {
	before := f.sumOwn(f.previous, "workload")
	now := f.sumOwn(f.charges, "workload")
	change := func(workload string) catalog.Money {
		return now.Of(workload).Cost - before.Of(workload).Cost
	}

	changed := sets.New[string]()
	for _, group := range slices.Concat(before.Groups(), now.Groups()) {
		if workload := group.Values[0]; change(workload) != 0 {
			changed.Insert(workload)
		}
	}
	if before.Cost == 0 || changed.Len() == 0 {
		return
	}
	workloads := changed.UnsortedList()
	slices.SortFunc(workloads, func(a, b string) int {
		return cmp.Or(cmp.Compare(change(b).Abs(), change(a).Abs()), cmp.Compare(a, b))
	})

	page.Heading("Biggest movers")
	page.Table([]string{"workload"}, []string{"before", "now", "change"})
	for _, workload := range firstN(workloads, maxMovers) {
		page.Row(workload, f.usd.Dollars(before.Of(workload).Cost), f.usd.Dollars(now.Of(workload).Cost), f.usd.Signed(change(workload)))
	}
}

// writeBreakdown splits the total by one dimension.
func (f *figures) writeBreakdown(page *markdown.Page, dimension string) {
	groups := f.sumAll(dimension).Groups()
	if len(groups) == 0 {
		return
	}

	page.Heading(breakdownHeading(dimension))
	page.Table([]string{dimension}, []string{"cost", "share", "GPU-hours", "runs"})
	for _, group := range mergeSmallest(groups) {
		cost := f.usd.Dollars(group.Cost)
		share := format.Share(group.Cost, f.cost)
		if group.CostUnknown() {
			cost = "unpriced"
			share = ""
		}
		page.Row(group.Values[0], cost, share, format.Hours(group.GPUHours), strconv.Itoa(group.Runs))
	}
}

func breakdownHeading(dimension string) string {
	switch dimension {
	case "accelerator":
		return "By GPU type"
	case "workload":
		return "Top workloads"
	default:
		return "By " + dimension
	}
}

// mergeSmallest sums the groups that do not fit in a table into its last row, so that the table still adds up to the total.
func mergeSmallest(groups []accrual.Group) []accrual.Group {
	if len(groups) <= topRows {
		return groups
	}

	smallest := groups[topRows-1:]
	rest := accrual.Group{Values: make([]string, len(groups[0].Values))}
	rest.Values[0] = fmt.Sprintf("(%d more)", len(smallest))
	for _, group := range smallest {
		rest.Cost += group.Cost
		rest.GPUHours += group.GPUHours
		rest.GPUUse.Add(group.GPUUse)
		rest.Runs += group.Runs
		rest.Unpriced += group.Unpriced
		rest.GBMonths += group.GBMonths
		rest.UnpricedVolumes += group.UnpricedVolumes
	}
	return append(groups[:topRows-1], rest)
}
