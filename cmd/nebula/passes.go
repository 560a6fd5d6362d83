package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/apply"
	"github.com/nebula-gitops/nebula/sources"
)

// These commands each run one pass of a job, with a manager or without.

func syncCommand(flags clusterFlags) *cobra.Command {
	return &cobra.Command{
		Use: "sync [GITSOURCE...]", Short: "Fetch and apply each GitSource once",
		RunE: func(cmd *cobra.Command, names []string) error {
			cluster, _, err := flags.connect()
			if err != nil {
				return err
			}
			syncer := &apply.Syncer{Cluster: cluster, Sources: newFetcher(cluster)}
			return forEach(cmd.Context(), cluster, &v1alpha1.GitSourceList{}, "GitSource", names, func(source *v1alpha1.GitSource) error {
				if err := syncer.Sync(cmd.Context(), source); errors.Is(err, apply.ErrSuspended) {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: suspended\n", source.Name)
					return err
				} else if err != nil {
					return err
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: applied %s\n", source.Name, source.Status.LastAppliedRevision)
				return err
			})
		},
	}
}

func accrueCommand(flags clusterFlags) *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use: "accrue", Short: "Book every NodeClaim in the ledger, up to now", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withLedger(cmd.Context(), flags, dataDir, func(cluster client.Client, ledger *accrual.Ledger) error {
				booked, err := ledger.Accrue(cmd.Context(), cluster, time.Now())
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), "runs booked:", booked)
				}
				return err
			})
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

func withLedger(ctx context.Context, flags clusterFlags, dataDir string, pass func(client.Client, *accrual.Ledger) error) error {
	cluster, _, err := flags.connect()
	if err != nil {
		return err
	}
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return pass(cluster, ledger)
}

func newFetcher(cluster client.Reader) *sources.Client {
	return &sources.Client{Cluster: cluster, Clock: clock.RealClock{}}
}
