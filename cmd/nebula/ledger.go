package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
)

func ledgerCommand(cluster clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ledger",
		Short: "Back the ledger up, restore it, and check it",
	}
	cmd.AddCommand(
		backupCommand(cluster),
		restoreCommand(cluster),
		plainLedgerCommand(cluster, "verify", "Check the file's integrity, and what must hold in it", verifyLedger),
		plainLedgerCommand(cluster, "acknowledge", "Let budgets go by what the ledger has, in spite of its gaps", acknowledgeGaps),
	)
	return cmd
}

// plainLedgerCommand returns one that takes nothing but the ledger, and only prints.
func plainLedgerCommand(cluster clusterFlags, name, short string, run func(ctx context.Context, out io.Writer, dataDir string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	ledger := newLedgerFlags(cmd, cluster)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if ledger.isRemote() {
			return ledger.forward(cmd, cmd.OutOrStdout())
		}
		return run(cmd.Context(), cmd.OutOrStdout(), ledger.dataDir)
	}
	return cmd
}

// verifyLedger prints the ledger's faults. A gap is a fault until someone acknowledges it.
func verifyLedger(ctx context.Context, out io.Writer, dataDir string) error {
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	var faults []string
	var gaps []accrual.Gap
	readErr := ledger.Read(ctx, func(view accrual.View) error {
		var err error
		faults, err = view.Verify()
		if err != nil {
			return err
		}
		gaps, err = view.Gaps(accrual.AllTime())
		return err
	})

	// A corrupt file can fail part way through, and the faults found until then are still worth printing.
	for _, gap := range gaps {
		if gap.Acknowledged {
			fmt.Fprintln(out, "acknowledged:", gap)
			continue
		}
		faults = append(faults, gap.String())
	}
	for _, fault := range faults {
		fmt.Fprintln(out, fault)
	}

	if readErr != nil {
		return readErr
	}
	if len(faults) > 0 {
		return fmt.Errorf("the ledger has faults: %d", len(faults))
	}
	_, err = fmt.Fprintln(out, "the ledger is sound")
	return err
}

func acknowledgeGaps(ctx context.Context, out io.Writer, dataDir string) error {
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	count, err := ledger.AcknowledgeGaps(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "gaps acknowledged:", count)
	return err
}
