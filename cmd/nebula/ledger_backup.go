package main

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
)

func backupCommand(cluster clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the ledger while it is in use; - means standard output",
		Args:  cobra.ExactArgs(1),
	}
	ledger := newLedgerFlags(cmd, cluster)
	backUp := func(path string) error {
		if !ledger.isRemote() {
			return backUpLedger(cmd.Context(), ledger.dataDir, path)
		}
		return accrual.ReceiveBackup(cmd.Context(), path, func(file io.Writer) error { return ledger.forward(cmd, file, "-") })
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] != "-" {
			return backUp(args[0])
		}
		backup, err := openTemporaryBackup(backUp, ledger.dataDir)
		if err != nil {
			return err
		}
		defer backup.Close()
		_, err = io.Copy(cmd.OutOrStdout(), backup)
		return err
	}
	return cmd
}

func backUpLedger(ctx context.Context, dataDir, path string) error {
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return ledger.Backup(ctx, path)
}

// openTemporaryBackup returns a copy of the ledger that is open, and already deleted.
// A broken pipe kills the process before it can clean up, and so must find nothing to leave behind.
func openTemporaryBackup(backUp func(path string) error, dataDir string) (*os.File, error) {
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
	if err := backUp(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}
