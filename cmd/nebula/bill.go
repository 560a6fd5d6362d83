package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
)

// maxBillRows is how many resources the table lists.
const maxBillRows = 50

// billFlags are the flags of `nebula bill`.
type billFlags struct {
	*ledgerFlags
	*spanFlags
	provider string
	output   *outputFormat
}

func billCommand(cluster clusterFlags) *cobra.Command {
	f := &billFlags{}
	cmd := &cobra.Command{
		Use:     "bill",
		Short:   "Hold the ledger against the providers' bills, and say why they differ",
		Example: "  nebula bill --provider aws --from 2026-12-01 --to 2027-01-01",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	f.spanFlags = newSpanFlags(cmd)
	providerFlag(cmd, &f.provider, "show only this provider")
	f.output = outputFlag(cmd)
	cmd.AddCommand(billImportCommand(cluster))
	return cmd
}

func providerFlag(cmd *cobra.Command, name *string, usage string) {
	cmd.Flags().StringVar(name, "provider", "", usage+": "+strings.Join(providerNames(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(providerNames(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *billFlags) run(cmd *cobra.Command) error {
	span, _, err := f.span()
	if err != nil {
		return err
	}
	if err := catalog.CheckProvider(f.provider); err != nil && f.provider != "" {
		return fmt.Errorf("--provider: %w", err)
	}
	if f.isRemote() {
		return f.forward(cmd, cmd.OutOrStdout())
	}

	ledger, err := accrual.Open(cmd.Context(), f.dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	var comparison *compare.Comparison
	var gaps []accrual.Gap
	err = ledger.Read(cmd.Context(), func(view accrual.View) error {
		gaps, err = view.Gaps(span)
		if err != nil {
			return err
		}
		comparison, err = compare.Query{Provider: f.provider, Span: span, Rows: true}.Run(view)
		return err
	})
	if err != nil {
		return err
	}

	for _, gap := range gaps {
		cmd.PrintErrln("warning:", gap)
	}
	if leaks := comparison.Leaks; len(leaks) > 0 {
		cmd.PrintErrf("warning: resources that were billed with no run, and may still run: %d; `nebula instances --providers NAME` lists what does\n", len(leaks))
	}
	return newBillResult(comparison).print(cmd.OutOrStdout(), f.output)
}

// billResult is the output of `nebula bill`.
type billResult struct {
	compare.Totals
	// ConfirmedUSD is the part of LedgerUSD for which the bill has come.
	ConfirmedUSD catalog.Money `json:"confirmedUSD"`
	Rows         []compare.Row `json:"rows"`
}

func newBillResult(comparison *compare.Comparison) billResult {
	return billResult{Totals: comparison.Totals, ConfirmedUSD: comparison.Confirmed(), Rows: comparison.Rows}
}

func (r billResult) print(out io.Writer, output *outputFormat) error {
	if err := output.print(out, r); err != nil {
		return err
	}
	if output.name != formatTable {
		return nil
	}
	shares := r.Causes.Shares()
	if len(shares) == 0 {
		return nil
	}

	rows := [][]string{{"cause", "difference_usd"}}
	for _, share := range shares {
		rows = append(rows, []string{share.Cause.String(), share.USD.Round(4)})
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}

func (r billResult) rows(format string) [][]string {
	if format == formatCSV {
		return r.csvRows()
	}

	figures := func(totals compare.Totals) []string {
		return []string{totals.LedgerUSD.Round(4), totals.BilledUSD.Round(4), totals.Difference().Round(4)}
	}
	rows := [][]string{{"provider", "resource", "workload", "ledger_usd", "billed_usd", "difference_usd", "cause"}}
	unlisted := 0
	for i, row := range r.Rows {
		if i >= maxBillRows && row.Leak == nil {
			unlisted++
			continue
		}
		cells := append([]string{row.Provider, row.ResourceID, row.Workload}, figures(row.Totals)...)
		rows = append(rows, append(cells, describeCauses(row)))
	}
	if unlisted > 0 {
		rows = append(rows, []string{"", fmt.Sprintf("%d more, in -o csv", unlisted), "", "", "", "", ""})
	}
	return append(rows, append(append([]string{"TOTAL", "", ""}, figures(r.Totals)...), ""))
}

// describeCauses names the largest cause, and each other that shows in the table's four decimals.
func describeCauses(row compare.Row) string {
	causes := []string{row.Cause.String()}
	for _, share := range row.Causes.Shares() {
		if share.Cause != row.Cause && share.USD.Abs() >= catalog.Dollar/10_000 {
			causes = append(causes, share.Cause.String())
		}
	}
	return strings.Join(causes, ", ")
}

// csvRows has a column for each cause, so that a spreadsheet can sum them.
func (r billResult) csvRows() [][]string {
	header := []string{"provider", "resource_id", "workload", "ledger_usd", "billed_usd", "effective_usd", "cause"}
	for _, cause := range compare.AllCauses() {
		header = append(header, strings.ReplaceAll(cause.String(), " ", "_")+"_usd")
	}

	rows := [][]string{header}
	for _, row := range r.Rows {
		cells := []string{row.Provider, row.ResourceID, row.Workload, row.LedgerUSD.String(), row.BilledUSD.String(), row.EffectiveUSD.String(), row.Cause.String()}
		for _, cause := range compare.AllCauses() {
			cells = append(cells, row.Causes[cause].String())
		}
		rows = append(rows, cells)
	}
	return rows
}
