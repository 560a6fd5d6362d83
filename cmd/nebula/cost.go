package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// formatFOCUS is CSV in the columns of the FinOps Open Cost and Usage Specification.
const formatFOCUS = "focus"

// costFlags are the flags of `nebula cost`.
type costFlags struct {
	dataDir string
	from    string
	to      string
	zone    string
	groupBy []string
	output  *outputFormat
}

func costCommand() *cobra.Command {
	f := &costFlags{}
	cmd := &cobra.Command{
		Use:     "cost",
		Short:   "Print what the ledger holds",
		Example: "  nebula cost --data-dir data --from 2026-12-01 --by team,pool",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	dataDirFlag(cmd, &f.dataDir)
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "the first moment to count: a date or an RFC 3339 time")
	flags.StringVar(&f.to, "to", "", "the first moment not to count")
	flags.StringVar(&f.zone, "time-zone", "UTC", "the IANA zone of dates and days")
	flags.StringSliceVar(&f.groupBy, "by", []string{"pool", "workload"},
		"cost labels, or "+strings.Join(append(accrual.BuiltInDimensions(), accrual.VolumeDimensions()...), ", "))
	f.output = outputFlag(cmd, formatFOCUS)
	return cmd
}

func (f *costFlags) run(cmd *cobra.Command) error {
	zone, err := schedule.LoadZone(f.zone)
	if err != nil {
		return fmt.Errorf("--time-zone: %w", err)
	}
	span, err := f.span(zone)
	if err != nil {
		return err
	}

	ledger, err := accrual.Open(cmd.Context(), f.dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	dimensions, err := ledger.ResolveDimensions(cmd.Context(), f.groupBy)
	if err != nil {
		return fmt.Errorf("--by: %w", err)
	}

	breakdown := accrual.NewBreakdown(dimensions...)
	breakdown.Zone = zone
	var focus *accrual.FOCUS
	if f.output.name == formatFOCUS {
		focus = accrual.NewFOCUS(cmd.OutOrStdout(), nil)
	}

	gaps, err := readCharges(cmd.Context(), ledger, span, func(charge accrual.Charge) {
		breakdown.Add(charge)
		// FOCUS cannot say that a cost is unknown, so only the warnings mention an unpriced run.
		if focus != nil && charge.Started && charge.Priced() {
			focus.Add(charge)
		}
	})
	if err != nil {
		return err
	}

	costs := newCostResult(breakdown, f.groupBy, gaps)
	costs.printWarnings(cmd.ErrOrStderr())
	if focus != nil {
		return focus.Flush()
	}
	return f.output.print(cmd.OutOrStdout(), costs)
}

// span returns the time between --from and --to. An end that is not given is open.
func (f *costFlags) span(zone *time.Location) (accrual.Span, error) {
	always := accrual.AllTime()
	from, fromErr := parseTimeFlag("--from", f.from, zone, always.From)
	to, toErr := parseTimeFlag("--to", f.to, zone, always.To)
	if err := errors.Join(fromErr, toErr); err != nil {
		return accrual.Span{}, err
	}

	if !from.Before(to) {
		return accrual.Span{}, errors.New("--from must be before --to, which is itself not counted")
	}
	return accrual.Span{From: from, To: to}, nil
}

// parseTimeFlag reads an RFC 3339 time, or a date, which stands for that day's first moment in the zone.
func parseTimeFlag(flag, text string, zone *time.Location, fallback time.Time) (time.Time, error) {
	if text == "" {
		return fallback, nil
	}

	// Daylight saving time can skip a day's midnight, so the start of the day is found from noon.
	if noon, err := time.ParseInLocation(time.DateOnly+" 15", text+" 12", zone); err == nil {
		dayBefore := noon.AddDate(0, 0, -1)
		return accrual.NextDay(dayBefore), nil
	}

	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, fmt.Errorf(
			"%s: %q is neither a date such as 2026-12-25 nor a time such as 2026-12-25T08:00:00+01:00", flag, text)
	}
	return moment, nil
}

// readCharges calls visit with each charge in the span, and returns the span's gaps as of the same moment.
func readCharges(
	ctx context.Context, ledger *accrual.Ledger, span accrual.Span, visit func(accrual.Charge),
) ([]accrual.Gap, error) {
	var gaps []accrual.Gap
	err := ledger.Read(ctx, func(view accrual.View) error {
		var gapsErr error
		gaps, gapsErr = view.Gaps(span)
		chargesErr := view.Charges(span, visit)
		return errors.Join(gapsErr, chargesErr)
	})
	return gaps, err
}
