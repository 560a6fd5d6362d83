package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
)

func ledgerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ledger",
		Short: "Back the ledger up, and check it",
	}
	cmd.AddCommand(backupCommand(), verifyCommand(), acknowledgeCommand())
	return cmd
}

func backupCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the ledger while it is in use; - means standard output",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return backUpLedger(cmd.Context(), cmd.OutOrStdout(), dataDir, args[0])
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

func verifyCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the file's integrity, and what must hold in it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return verifyLedger(cmd.Context(), cmd.OutOrStdout(), dataDir)
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

func acknowledgeCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "acknowledge",
		Short: "Let budgets go by what the ledger has, in spite of its gaps",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return acknowledgeGaps(cmd.Context(), cmd.OutOrStdout(), dataDir)
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

// backUpLedger copies the ledger to a new file, or to out if the destination is "-".
func backUpLedger(ctx context.Context, out io.Writer, dataDir, destination string) error {
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	if destination != "-" {
		return ledger.Backup(ctx, destination)
	}

	backup, err := openTemporaryBackup(ctx, ledger, dataDir)
	if err != nil {
		return err
	}
	defer backup.Close()
	_, err = io.Copy(out, backup)
	return err
}

// openTemporaryBackup returns a copy of the ledger that is open, and already deleted.
// A broken pipe kills the process before it can clean up, and so must find nothing to leave behind.
func openTemporaryBackup(ctx context.Context, ledger *accrual.Ledger, dataDir string) (*os.File, error) {
	// The system's temporary folder comes first, because the ledger's disk may be full.
	// In a container, the data folder may be the only one that can be written.
	dir, err := os.MkdirTemp("", "nebula-backup")
	if err != nil {
		dir, err = os.MkdirTemp(dataDir, "backup")
	}
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "ledger.db")
	if err := ledger.Backup(ctx, path); err != nil {
		return nil, err
	}
	return os.Open(path)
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
