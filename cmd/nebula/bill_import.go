package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// billImportFlags are the flags of `nebula bill import`.
type billImportFlags struct {
	*ledgerFlags
	provider string
	replace  bool
	// boundary is set in the manager's Pod, where the files arrive as the parts of standard input.
	boundary string
	output   *outputFormat
}

func billImportCommand(cluster clusterFlags) *cobra.Command {
	f := &billImportFlags{}
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Read a provider's bill from FOCUS CSV files, plain or gzip; - means standard input",
		Long: "Read a provider's bill from FOCUS CSV files, plain or gzip; - means standard input.\n" +
			"The files replace the days that they cover, so give all the files of a month together.",
		Example: "  nebula bill import --provider aws BILLING_PERIOD=2026-12/*.csv.gz",
		Args:    cobra.MinimumNArgs(1),
		RunE:    f.run,
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	providerFlag(cmd, &f.provider, "whose bill it is")
	cmd.Flags().BoolVar(&f.replace, "replace", false, "take the files even if they end sooner than the bill that they replace, or have much less")
	cmd.Flags().StringVar(&f.boundary, "multipart-boundary", "", "")
	// Cobra fails to mark only a flag that does not exist.
	_ = cmd.MarkFlagRequired("provider")
	_ = cmd.Flags().MarkHidden("multipart-boundary")
	f.output = outputFlag(cmd)
	return cmd
}

func (f *billImportFlags) run(cmd *cobra.Command, names []string) error {
	if err := catalog.CheckProvider(f.provider); err != nil {
		return fmt.Errorf("--provider: %w", err)
	}
	if f.boundary != "" {
		return f.importFiles(cmd, receiveBillFiles(names, cmd.InOrStdin(), f.boundary))
	}

	files, err := findBillFiles(names, cmd.InOrStdin())
	if err != nil {
		return err
	}
	if !f.isRemote() {
		return f.importFiles(cmd, files)
	}
	return sendBillFiles(files, func(stream io.Reader, boundary string) error {
		args := []string{"--multipart-boundary=" + boundary, "--"}
		for _, file := range files {
			args = append(args, file.name)
		}
		return f.forwardWithInput(cmd, stream, cmd.OutOrStdout(), args...)
	})
}

func (f *billImportFlags) importFiles(cmd *cobra.Command, files []billFile) error {
	ledger, err := accrual.Open(cmd.Context(), f.dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	var parts []accrual.BillFile
	for _, file := range files {
		parts = append(parts, accrual.BillFile{Name: file.name, Read: file.read})
	}
	take := ledger.ImportBill
	if f.replace {
		take = ledger.ReplaceBill
	}
	change, err := take(cmd.Context(), f.provider, time.Now(), parts...)
	if errors.Is(err, accrual.ErrBillShrinks) {
		return fmt.Errorf("nothing was imported: %w; give all the files of the month, or add --replace", err)
	}
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	if change.Rows == 0 {
		return fmt.Errorf("nothing was imported: %s is empty, or has no rows under its header", files[0].name)
	}
	return newImportResult(change).print(cmd.OutOrStdout(), f.output)
}

// importResult is the output of `nebula bill import`.
type importResult struct {
	bills.Sum
	// From and To are the days that were replaced, and BeforeUSD is what those had. They are absent if no row was ours.
	From      time.Time          `json:"from,omitzero"`
	To        time.Time          `json:"to,omitzero"`
	BeforeUSD catalog.Money      `json:"beforeUSD,omitzero"`
	Services  []bills.ServiceSum `json:"services"`
}

func newImportResult(change accrual.BillChange) importResult {
	return importResult{Sum: change.Sum, From: change.Days.From, To: change.Days.To, BeforeUSD: change.Before, Services: change.Services()}
}

func (r importResult) print(out io.Writer, output *outputFormat) error {
	if err := output.print(out, r); err != nil {
		return err
	}
	if output.name != formatTable {
		return nil
	}
	if r.OurRows == 0 {
		_, err := fmt.Fprintln(out, "\nNo row has an id that the ledger has for this provider, or this install's tag. So nothing has changed.")
		return err
	}
	_, err := fmt.Fprintf(out, "\nOur bill from %s through %s is now $%s. It was $%s.\n",
		r.From.Format(time.DateOnly), r.To.AddDate(0, 0, -1).Format(time.DateOnly), r.OurUSD.Money().Round(4), r.BeforeUSD.Round(4))
	return err
}

func (r importResult) rows(format string) [][]string {
	row := func(name string, sum bills.Sum) []string {
		return []string{name, strconv.Itoa(sum.Rows), sum.BilledUSD.String(), strconv.Itoa(sum.OurRows), sum.OurUSD.String()}
	}
	rows := [][]string{{"service", "rows", "billed_usd", "our_rows", "our_usd"}}
	for _, service := range r.Services {
		rows = append(rows, row(service.Service, service.Sum))
	}
	if format == formatTable {
		rows = append(rows, row("TOTAL", r.Sum))
	}
	return rows
}
