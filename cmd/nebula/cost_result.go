package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
)

// costResult is the output of `nebula cost`.
type costResult struct {
	TotalUSD catalog.Money `json:"totalUSD"`
	// VolumesUSD is the part of the total that paid for volumes. The total leaves out the UnpricedVolumes.
	VolumesUSD      catalog.Money `json:"volumesUSD"`
	UnpricedVolumes int           `json:"unpricedVolumes"`
	// UnpricedRuns took time at an unknown rate, so the total leaves them out.
	UnpricedRuns int `json:"unpricedRuns"`
	// EstimatedRuns have no known end, and may have cost up to DoubtUSD more.
	EstimatedRuns int           `json:"estimatedRuns"`
	DoubtUSD      catalog.Money `json:"doubtUSD"`
	// IdleUSD is the part of the total that paid for GPUs which were seen idle.
	IdleUSD catalog.Money `json:"idleUSD"`
	Gaps    []accrual.Gap `json:"gaps"`
	Rows    []costRow     `json:"rows"`

	groupBy []string
	total   accrual.Total
}

// costRow is the sum of the runs and volumes that share a value for each name in --by.
type costRow struct {
	// Group has the row's value for each name in --by.
	Group        map[string]string `json:"group"`
	CostUSD      catalog.Money     `json:"costUSD"`
	GPUHours     float64           `json:"gpuHours"`
	Runs         int               `json:"runs"`
	UnpricedRuns int               `json:"unpricedRuns"`
	// FailedStarts are attempts that got no machine, and cost nothing.
	FailedStarts int `json:"failedStarts"`
	// VolumesUSD is the part of CostUSD that paid for volumes. A volume is in none of the counts of runs.
	VolumesUSD      catalog.Money `json:"volumesUSD"`
	GBMonths        float64       `json:"gbMonths"`
	UnpricedVolumes int           `json:"unpricedVolumes"`
	// SampledGPUHours are those that are known to have been idle or busy. IdleUSD is the part of CostUSD that paid for the idle ones.
	SampledGPUHours float64       `json:"sampledGPUHours"`
	IdleGPUHours    float64       `json:"idleGPUHours"`
	IdleUSD         catalog.Money `json:"idleUSD"`
}

// newCostResult puts the dearest row first. If the first name in --by is the day, the week or the month, the date goes before the cost.
func newCostResult(breakdown *accrual.Breakdown, groupBy []string, gaps []accrual.Gap) costResult {
	groups := breakdown.Groups()
	if len(groupBy) > 0 && accrual.IsCalendarDimension(groupBy[0]) {
		slices.SortStableFunc(groups, func(a, b accrual.Group) int {
			return strings.Compare(a.Values[0], b.Values[0])
		})
	}

	rows := []costRow{}
	for _, group := range groups {
		rows = append(rows, newCostRow(group, groupBy))
	}

	return costResult{
		TotalUSD:        breakdown.Cost,
		VolumesUSD:      breakdown.VolumeCost,
		UnpricedVolumes: breakdown.UnpricedVolumes,
		UnpricedRuns:    breakdown.Unpriced,
		EstimatedRuns:   breakdown.Estimated,
		DoubtUSD:        breakdown.Doubt,
		IdleUSD:         breakdown.GPUUse.IdleCost,
		Gaps:            gaps,
		Rows:            rows,
		groupBy:         groupBy,
		total:           breakdown.Total,
	}
}

func newCostRow(group accrual.Group, groupBy []string) costRow {
	values := map[string]string{}
	for i, name := range groupBy {
		values[name] = group.Values[i]
	}

	return costRow{
		Group:           values,
		CostUSD:         group.Cost,
		GPUHours:        tidy(group.GPUHours),
		Runs:            group.Runs,
		UnpricedRuns:    group.Unpriced,
		FailedStarts:    group.FailedStarts,
		VolumesUSD:      group.VolumeCost,
		GBMonths:        tidy(group.GBMonths),
		UnpricedVolumes: group.UnpricedVolumes,
		SampledGPUHours: tidy(group.GPUUse.SampledHours),
		IdleGPUHours:    tidy(group.GPUUse.IdleHours),
		IdleUSD:         group.GPUUse.IdleCost,
	}
}

// tidy keeps six decimals, which hides the error of adding floats.
func tidy(sum float64) float64 { return math.Round(sum*1e6) / 1e6 }

// printWarnings names each reason why the total may be too low.
func (r costResult) printWarnings(out io.Writer) {
	if r.UnpricedRuns > 0 {
		fmt.Fprintf(out, "warning: the total leaves out runs that have no price: %d\n", r.UnpricedRuns)
	}
	if r.UnpricedVolumes > 0 {
		fmt.Fprintf(out, "warning: the total leaves out volumes that have no price: %d\n", r.UnpricedVolumes)
	}
	if r.EstimatedRuns > 0 {
		fmt.Fprintf(out, "warning: the total may be up to $%s short, for runs whose end is unknown: %d\n",
			r.DoubtUSD.Round(4), r.EstimatedRuns)
	}
	for _, gap := range r.Gaps {
		fmt.Fprintln(out, "warning:", gap)
	}
}

func (r costResult) rows(format string) [][]string {
	header := slices.Concat(r.groupBy, []string{"runs", "gpu_hours", "cost_usd"})
	// Programs read the CSV, so its columns do not depend on what the ledger holds.
	showsVolumes := format == formatTable && r.VolumesUSD != 0
	if showsVolumes {
		header = append(header, "of_which_volumes")
	}
	showsIdle := format == formatTable && r.IdleUSD != 0
	if showsIdle {
		header = append(header, "of_which_idle")
	}
	figures := func(row costRow) []string {
		cells := row.figures(format)
		if showsVolumes {
			cells = append(cells, row.VolumesUSD.Round(4))
		}
		if showsIdle {
			cells = append(cells, row.idleCell())
		}
		return cells
	}
	rows := [][]string{header}

	for _, row := range r.Rows {
		var cells []string
		for _, name := range r.groupBy {
			cells = append(cells, row.Group[name])
		}
		rows = append(rows, append(cells, figures(row)...))
	}

	// With no grouping, the one row is the total already.
	if format == formatTable && len(r.groupBy) > 0 {
		label := make([]string, len(r.groupBy))
		label[0] = "TOTAL"
		total := newCostRow(accrual.Group{Total: r.total}, nil)
		// The warnings tell of what has no price.
		total.UnpricedRuns = 0
		total.UnpricedVolumes = 0
		rows = append(rows, append(label, figures(total)...))
	}
	return rows
}

// idleCell never shows what was not sampled as not idle.
func (r costRow) idleCell() string {
	if r.SampledGPUHours == 0 {
		return "unknown"
	}
	return r.IdleUSD.Round(4)
}

// figures returns the cells for runs, GPU hours and cost. An unknown cost is never shown as zero.
func (r costRow) figures(format string) []string {
	runs := strconv.Itoa(r.Runs)
	unpriced := r.CostUSD == 0 && r.UnpricedRuns+r.UnpricedVolumes > 0

	if format == formatTable {
		cost := r.CostUSD.Round(4)
		if unpriced {
			cost = "unpriced"
		}
		return []string{runs, fmt.Sprintf("%.3f", r.GPUHours), cost}
	}

	cost := r.CostUSD.String()
	if unpriced {
		cost = ""
	}
	return []string{runs, strconv.FormatFloat(r.GPUHours, 'f', -1, 64), cost}
}
