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
	*ledgerFlags
	from    string
	to      string
	zone    string
	groupBy []string
	where   []string
	output  *outputFormat
}

func costCommand(cluster clusterFlags) *cobra.Command {
	f := &costFlags{}
	cmd := &cobra.Command{
		Use:     "cost",
		Short:   "Print what the ledger holds",
		Example: "  nebula cost --from 2026-12-01 --where team=vision --by pool,workload",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "the first moment to count: a date or an RFC 3339 time")
	flags.StringVar(&f.to, "to", "", "the first moment not to count")
	flags.StringVar(&f.zone, "time-zone", "UTC", "the IANA zone of dates and days")
	flags.StringSliceVar(&f.groupBy, "by", []string{"pool", "workload"},
		"cost labels, or "+strings.Join(append(accrual.BuiltInDimensions(), accrual.VolumeDimensions()...), ", "))
	flags.StringArrayVar(&f.where, "where", nil, "count only what has NAME=VALUE, for any name that --by takes; repeat it for other names, or other values")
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

	if f.isRemote() {
		return f.forward(cmd, cmd.OutOrStdout())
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

	filter, err := f.filter(cmd.Context(), ledger, zone)
	if err != nil {
		return fmt.Errorf("--where: %w", err)
	}

	breakdown := accrual.NewBreakdown(dimensions...)
	breakdown.Zone = zone
	var focus *accrual.FOCUS
	if f.output.name == formatFOCUS {
		focus = accrual.NewFOCUS(cmd.OutOrStdout(), nil)
	}

	gaps, err := readCharges(cmd.Context(), ledger, span, filter.Apply(func(charge accrual.Charge) {
		breakdown.Add(charge)
		// FOCUS cannot say that a cost is unknown, so only the warnings mention an unpriced run.
		if focus != nil && charge.Started && charge.Priced() {
			focus.Add(charge)
		}
	}))
	if err != nil {
		return err
	}

	costs := newCostResult(breakdown, f.groupBy, gaps)
	costs.printWarnings(cmd.ErrOrStderr())
	if len(f.where) > 0 && len(costs.Rows) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: nothing matches --where; --by lists the values that a name has")
	}
	if focus != nil {
		return focus.Flush()
	}
	return f.output.print(cmd.OutOrStdout(), costs)
}

// filter reads --where.
func (f *costFlags) filter(ctx context.Context, ledger *accrual.Ledger, zone *time.Location) (accrual.Filter, error) {
	filter := accrual.Filter{Values: map[string][]string{}, Zone: zone}
	for _, condition := range f.where {
		name, value, _ := strings.Cut(condition, "=")
		if value == "" || strings.ContainsAny(value, "=,") {
			return filter, fmt.Errorf("%q is not one NAME=VALUE, such as team=vision or 'team=%s': repeat the flag for more", condition, accrual.Unallocated)
		}
		dimensions, err := ledger.ResolveDimensions(ctx, []string{name})
		if err != nil {
			return filter, err
		}
		filter.Values[dimensions[0]] = append(filter.Values[dimensions[0]], value)
	}
	return filter, nil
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
