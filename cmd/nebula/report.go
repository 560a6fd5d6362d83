package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/report"
)

type reportFlags struct {
	dataDir, period, out string
	toDate               bool
}

func reportCommand(flags clusterFlags) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use: "report [COSTREPORT...]", Short: "Open the pull request for each period that has ended",
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx, pass := cmd.Context(), f.publish
			if f.toDate {
				f.period = report.ToDate
			}
			if f.out != "" {
				pass = f.write
			}
			return withLedger(ctx, flags, f.dataDir, func(cluster client.Client, ledger *accrual.Ledger) error {
				r := report.NewReporter(cluster, forge.NewConnector(newFetcher(cluster)), ledger, clock.RealClock{})
				return forEach(ctx, cluster, &v1alpha1.CostReportList{}, "CostReport", names, func(costReport *v1alpha1.CostReport) error {
					return pass(ctx, r, costReport, cmd.OutOrStdout())
				})
			})
		},
	}
	dataDirFlag(cmd, &f.dataDir)
	cmd.Flags().BoolVar(&f.toDate, "to-date", false, "report the period that is still open, as provisional, and close nothing")
	cmd.Flags().StringVar(&f.period, "period", "", "report just this period, as in 2026-W51 or 2026-11")
	cmd.Flags().StringVar(&f.out, "out", "", "write the files under this folder, and call no forge; the default period is the last")
	cmd.MarkFlagsMutuallyExclusive("to-date", "period")
	return cmd
}

func (f *reportFlags) publish(ctx context.Context, r *report.Reporter, costReport *v1alpha1.CostReport, out io.Writer) (err error) {
	done := make([]report.Publication, 1)
	if f.period == "" {
		done, err = r.PublishEnded(ctx, costReport)
	} else if done[0], err = r.Publish(ctx, costReport, f.period); err != nil {
		return err
	}
	for _, p := range done {
		if fmt.Fprintf(out, "%s %s: %s %s\n", costReport.Name, p.Period, p.Action, p.URL); p.Warning != "" {
			fmt.Fprintln(out, "warning:", p.Warning)
		}
	}
	return err
}

func (f *reportFlags) write(ctx context.Context, r *report.Reporter, costReport *v1alpha1.CostReport, out io.Writer) error {
	files, err := r.Files(ctx, costReport, f.period)
	if err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(f.out, filepath.FromSlash(file.Path))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		} else if err := renameio.WriteFile(path, file.Content, 0o644); err != nil {
			return err
		}
		fmt.Fprintln(out, path)
	}
	return nil
}
