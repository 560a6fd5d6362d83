package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills/compare"
)

// formatFOCUS is CSV in the columns of the FinOps Open Cost and Usage Specification.
const formatFOCUS = "focus"

// costFlags are the flags of `nebula cost`.
type costFlags struct {
	*ledgerFlags
	*spanFlags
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
	f.spanFlags = newSpanFlags(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.groupBy, "by", []string{"pool", "workload"},
		"cost labels, or "+strings.Join(append(accrual.BuiltInDimensions(), accrual.VolumeDimensions()...), ", "))
	flags.StringArrayVar(&f.where, "where", nil, "count only what has NAME=VALUE, for any name that --by takes; repeat it for other names, or other values")
	f.output = outputFlag(cmd, formatFOCUS)
	return cmd
}

func (f *costFlags) run(cmd *cobra.Command) error {
	span, zone, err := f.span()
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
	var gaps []accrual.Gap
	err = ledger.Read(cmd.Context(), func(view accrual.View) error {
		gaps, err = view.Gaps(span)
		if err != nil {
			return err
		}
		if f.output.name == formatFOCUS {
			return writeFOCUS(cmd.OutOrStdout(), view, span, filter, breakdown)
		}
		return view.Charges(span, filter.Apply(breakdown.Add))
	})
	if err != nil {
		return err
	}

	costs := newCostResult(breakdown, f.groupBy, gaps)
	costs.printWarnings(cmd.ErrOrStderr())
	if len(f.where) > 0 && len(costs.Rows) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: nothing matches --where; --by lists the values that a name has")
	}
	if f.output.name == formatFOCUS {
		return nil
	}
	return f.output.print(cmd.OutOrStdout(), costs)
}

// writeFOCUS writes each charge that passes the filter, and adds it to the breakdown.
func writeFOCUS(out io.Writer, view accrual.View, span accrual.Span, filter accrual.Filter, breakdown *accrual.Breakdown) error {
	comparison, err := compare.Query{Span: span, Statuses: true}.Run(view)
	if err != nil {
		return err
	}
	focus := accrual.NewFOCUS(out, nil, comparison.StatusOf)
	err = view.Charges(span, filter.Apply(func(charge accrual.Charge) {
		breakdown.Add(charge)
		// FOCUS cannot say that a cost is unknown, so only the warnings mention an unpriced run.
		if charge.Started && charge.Priced() {
			focus.Add(charge)
		}
	}))
	return errors.Join(err, focus.Flush())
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
