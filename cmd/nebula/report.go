package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/report"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// reportFlags are the flags of `nebula report`.
type reportFlags struct {
	*ledgerFlags
	period string
	toDate bool
	outDir string
}

func reportCommand(cluster clusterFlags) *cobra.Command {
	f := &reportFlags{}
	cmd := &cobra.Command{
		Use:   "report [COSTREPORT...]",
		Short: "Open the pull request for each period that has ended",
		RunE:  func(cmd *cobra.Command, names []string) error { return f.run(cmd, names) },
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	flags := cmd.Flags()
	flags.BoolVar(&f.toDate, "to-date", false, "report the period that is still open, as provisional, and close nothing")
	flags.StringVar(&f.period, "period", "", "report just this period, as in 2026-W51 or 2026-11")
	flags.StringVar(&f.outDir, "out", "", "write the files under this folder, or with - as a tar archive, and call no forge; the default period is the last")
	cmd.MarkFlagsMutuallyExclusive("to-date", "period")
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command, names []string) error {
	out := cmd.OutOrStdout()
	switch {
	case f.isRemote() && f.outDir != "" && f.outDir != "-":
		var archive bytes.Buffer
		// Some reports may have been made before another failed.
		err := f.forward(cmd, &archive, append([]string{"--out=-", "--"}, names...)...)
		return errors.Join(err, f.unpack(out, &archive))
	case f.isRemote():
		return f.forward(cmd, out, append([]string{"--"}, names...)...)
	case f.outDir == "-":
		archive := tar.NewWriter(out)
		err := f.report(cmd.Context(), out, names, func(file forge.File) error { return pack(archive, file) })
		return errors.Join(err, archive.Close())
	default:
		return f.report(cmd.Context(), out, names, func(file forge.File) error { return f.writeFile(out, file) })
	}
}

// report publishes each report, or with --out has its files saved.
func (f *reportFlags) report(ctx context.Context, out io.Writer, names []string, save func(forge.File) error) error {
	if f.toDate {
		f.period = report.ToDate
	}

	cluster, _, err := f.cluster.connect()
	if err != nil {
		return err
	}
	ledger, err := accrual.Open(ctx, f.dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	if err := ledger.Attach(ctx, cluster); err != nil {
		return err
	}

	fetcher := newFetcher(cluster)
	reporter := report.NewReporter(cluster, fetcher, forge.NewConnector(fetcher), ledger, clock.RealClock{})
	return forEach(ctx, cluster, &v1alpha1.CostReportList{}, "CostReport", names, func(costReport *v1alpha1.CostReport) error {
		if f.outDir != "" {
			return f.saveFiles(ctx, reporter, costReport, save)
		}
		if err := f.publish(ctx, out, reporter, costReport); err != nil {
			return err
		}
		return proposeSavings(ctx, out, reporter, costReport)
	})
}

func proposeSavings(ctx context.Context, out io.Writer, reporter *report.Reporter, costReport *v1alpha1.CostReport) error {
	results, err := reporter.ProposeSavings(ctx, costReport)
	for _, result := range results {
		fmt.Fprintf(out, "%s %q: %s %s\n", costReport.Name, result.Title, result.Action, inert.Message(result.URL))
	}
	return err
}

// publish opens the pull request for the chosen period, or else for every period that has ended.
func (f *reportFlags) publish(ctx context.Context, out io.Writer, reporter *report.Reporter, costReport *v1alpha1.CostReport) error {
	if f.period != "" {
		publication, err := reporter.Publish(ctx, costReport, f.period)
		if err != nil {
			return err
		}
		printPublication(out, costReport.Name, publication)
		return nil
	}

	// Some periods may have been published before another failed.
	publications, err := reporter.PublishEnded(ctx, costReport)
	for _, publication := range publications {
		printPublication(out, costReport.Name, publication)
	}
	return err
}

func printPublication(out io.Writer, reportName string, publication report.Publication) {
	fmt.Fprintf(out, "%s %s: %s %s\n", reportName, publication.Period, publication.Action, inert.Message(publication.URL))
	if publication.Warning != "" {
		fmt.Fprintln(out, "warning:", inert.Message(publication.Warning))
	}
}

func (f *reportFlags) saveFiles(ctx context.Context, reporter *report.Reporter, costReport *v1alpha1.CostReport, save func(forge.File) error) error {
	files, err := reporter.Files(ctx, costReport, f.period)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := save(file); err != nil {
			return err
		}
	}
	return nil
}

// writeFile writes one of a report's files under --out, and prints its path.
func (f *reportFlags) writeFile(out io.Writer, file forge.File) error {
	if !filepath.IsLocal(file.Path) {
		return fmt.Errorf("the file %q would lie outside %s", file.Path, f.outDir)
	}
	path := filepath.Join(f.outDir, filepath.FromSlash(file.Path))
	if err := replaceFile(path, file.Content); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, path)
	return err
}

func pack(archive *tar.Writer, file forge.File) error {
	if err := archive.WriteHeader(&tar.Header{Name: file.Path, Mode: 0o644, Size: int64(len(file.Content))}); err != nil {
		return err
	}
	_, err := archive.Write(file.Content)
	return err
}

// unpack writes the files of an archive under --out.
func (f *reportFlags) unpack(out io.Writer, packed io.Reader) error {
	archive := tar.NewReader(packed)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		if err := f.writeFile(out, forge.File{Path: header.Name, Content: content}); err != nil {
			return err
		}
	}
}
