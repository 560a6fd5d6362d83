package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

type costResult struct {
	TotalUSD catalog.Money `json:"totalUSD"`
	// UnpricedRuns took time at an unknown rate, so the total leaves them out.
	UnpricedRuns int `json:"unpricedRuns"`
	// EstimatedRuns have no known end, and may have cost up to DoubtUSD more.
	EstimatedRuns int           `json:"estimatedRuns"`
	DoubtUSD      catalog.Money `json:"doubtUSD"`
	Gaps          []accrual.Gap `json:"gaps"`
	Rows          []costRow     `json:"rows"`

	by    []string
	total accrual.Total
}

type costRow struct {
	// Group has the row's value for each name in --by.
	Group        map[string]string `json:"group"`
	CostUSD      catalog.Money     `json:"costUSD"`
	GPUHours     float64           `json:"gpuHours"`
	Runs         int               `json:"runs"`
	UnpricedRuns int               `json:"unpricedRuns"`
	// FailedStarts are attempts that got no machine, and cost nothing.
	FailedStarts int `json:"failedStarts"`
}

type costFlags struct {
	dataDir, from, to, zone string
	by                      []string
}

func costCommand() *cobra.Command {
	var f costFlags
	cmd := &cobra.Command{
		Use: "cost", Short: "Print what the ledger holds", Args: cobra.NoArgs,
		Example: "  nebula cost --data-dir data --from 2026-12-01 --by team,pool",
	}
	dataDirFlag(cmd, &f.dataDir)
	cmd.Flags().StringVar(&f.from, "from", "", "the first moment to count: a date or an RFC 3339 time")
	cmd.Flags().StringVar(&f.to, "to", "", "the first moment not to count")
	cmd.Flags().StringVar(&f.zone, "time-zone", "UTC", "the IANA zone of dates and days")
	cmd.Flags().StringSliceVar(&f.by, "by", []string{"pool", "workload"}, "cost labels, or pool, provider, region, capacityType, accelerator, namespace, workload, outcome, day")
	output := formatFlag(cmd, "focus")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sums, add := accrual.NewBreakdown(f.by...), func(accrual.Charge) {}
		span, err := f.span(&sums.Zone)
		if err != nil {
			return err
		}
		ledger, err := accrual.Open(cmd.Context(), f.dataDir)
		if err != nil {
			return err
		}
		defer ledger.Close()
		var focus *accrual.FOCUS
		if output.is("focus") {
			focus = accrual.NewFOCUS(cmd.OutOrStdout(), nil)
			add = focus.Add
		}
		var gaps []accrual.Gap
		err = ledger.Read(cmd.Context(), func(v accrual.View) (err error) {
			gaps, err = v.Gaps(span)
			return errors.Join(err, v.Charges(span, func(c accrual.Charge) {
				if sums.Add(c); c.Started && c.Rate.Priced() {
					add(c)
				}
			}))
		})
		if err != nil {
			return err
		}
		r := newCostResult(sums, f.by, gaps)
		if r.warn(cmd); focus != nil {
			return focus.Flush()
		}
		return output.print(cmd.OutOrStdout(), r)
	}
	return cmd
}

func (f costFlags) span(zone **time.Location) (span accrual.Span, err error) {
	if *zone, err = schedule.LoadZone(f.zone); err != nil {
		return span, fmt.Errorf("--time-zone: %w", err)
	}
	parse := func(flag, text string, into *time.Time) error {
		if day, err := time.ParseInLocation(time.DateOnly+" 15", text+" 12", *zone); err == nil {
			// By way of noon, as a day may have no midnight.
			*into = accrual.NextDay(day.AddDate(0, 0, -1))
		} else if t, err := time.Parse(time.RFC3339, text); err == nil {
			*into = t
		} else if text != "" {
			return fmt.Errorf("%s: %q is neither a date such as 2026-12-25 nor a time such as 2026-12-25T08:00:00+01:00", flag, text)
		}
		return nil
	}
	span = accrual.AllTime()
	if err = errors.Join(parse("--from", f.from, &span.From), parse("--to", f.to, &span.To)); err == nil && !span.From.Before(span.To) {
		err = errors.New("--from must be before --to, which is itself not counted")
	}
	return span, err
}

func (r costResult) warn(cmd *cobra.Command) {
	if r.UnpricedRuns > 0 {
		cmd.PrintErrf("warning: the total leaves out runs that have no price: %d\n", r.UnpricedRuns)
	}
	if r.EstimatedRuns > 0 {
		cmd.PrintErrf("warning: the total may be up to $%s short, for runs whose end is unknown: %d\n", r.DoubtUSD.Round(4), r.EstimatedRuns)
	}
	for _, gap := range r.Gaps {
		cmd.PrintErrln("warning:", gap)
	}
}

func newCostResult(sums *accrual.Breakdown, by []string, gaps []accrual.Gap) costResult {
	r := costResult{
		TotalUSD: sums.Cost, UnpricedRuns: sums.Unpriced, EstimatedRuns: sums.Estimated, DoubtUSD: sums.Doubt, Gaps: gaps,
		Rows: []costRow{}, by: by, total: sums.Total,
	}
	groups := sums.Groups()
	if len(by) > 0 && by[0] == accrual.Day {
		slices.SortStableFunc(groups, func(a, b accrual.Group) int { return strings.Compare(a.Values[0], b.Values[0]) })
	}
	for _, group := range groups {
		row := costRow{
			Group: map[string]string{}, CostUSD: group.Cost, GPUHours: math.Round(group.GPUHours*1e6) / 1e6, Runs: group.Runs,
			UnpricedRuns: group.Unpriced, FailedStarts: group.FailedStarts,
		}
		for i, name := range by {
			row.Group[name] = group.Values[i]
		}
		r.Rows = append(r.Rows, row)
	}
	return r
}

func (r costResult) rows(human bool) grid {
	numbers := func(runs int, gpuHours float64, cost catalog.Money) []string {
		if human {
			return []string{strconv.Itoa(runs), fmt.Sprintf("%.3f", gpuHours), cost.Round(4)}
		}
		return []string{strconv.Itoa(runs), strconv.FormatFloat(gpuHours, 'f', -1, 64), cost.String()}
	}
	g := grid{slices.Concat(r.by, []string{"runs", "gpu_hours", "cost_usd"})}
	for _, row := range r.Rows {
		var cells []string
		for _, name := range r.by {
			cells = append(cells, row.Group[name])
		}
		if cells = append(cells, numbers(row.Runs, row.GPUHours, row.CostUSD)...); row.CostUSD == 0 && row.UnpricedRuns > 0 {
			cells[len(cells)-1] = map[bool]string{true: "unpriced"}[human]
		}
		g = append(g, cells)
	}
	if human && len(r.by) > 0 {
		g = append(g, slices.Concat([]string{"TOTAL"}, make([]string, len(r.by)-1), numbers(r.total.Runs, r.total.GPUHours, r.total.Cost)))
	}
	return g
}
