package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
)

func accrueCommand(cluster clusterFlags) *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "accrue",
		Short: "Book every NodeClaim and volume in the ledger, up to now",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return accrueOnce(cmd.Context(), cmd.OutOrStdout(), cluster, dataDir)
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

// accrueOnce runs the same pass as the manager does, and works whether or not a manager is running.
func accrueOnce(ctx context.Context, out io.Writer, flags clusterFlags, dataDir string) error {
	cluster, _, err := flags.connect()
	if err != nil {
		return err
	}
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	booked, err := ledger.Accrue(ctx, cluster, time.Now())
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "runs booked:", booked)
	return err
}
