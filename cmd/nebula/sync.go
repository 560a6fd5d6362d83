package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/apply"
	"github.com/nebula-gitops/nebula/sources"
)

func syncCommand(cluster clusterFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "sync [GITSOURCE...]",
		Short: "Fetch and apply each GitSource once",
		RunE: func(cmd *cobra.Command, names []string) error {
			return syncSources(cmd.Context(), cmd.OutOrStdout(), cluster, names)
		},
	}
}

// syncSources runs the same pass as the manager does, and works whether or not a manager is running.
func syncSources(ctx context.Context, out io.Writer, flags clusterFlags, names []string) error {
	cluster, _, err := flags.connect()
	if err != nil {
		return err
	}

	syncer := &apply.Syncer{Cluster: cluster, Sources: newFetcher(cluster)}
	return forEach(ctx, cluster, &v1alpha1.GitSourceList{}, "GitSource", names, func(source *v1alpha1.GitSource) error {
		err := syncer.Sync(ctx, source)
		if errors.Is(err, apply.ErrSuspended) {
			_, err = fmt.Fprintf(out, "%s: suspended\n", source.Name)
			return err
		}
		if err != nil {
			return err
		}

		_, err = fmt.Fprintf(out, "%s: applied %s\n", source.Name, source.Status.LastAppliedRevision)
		return err
	})
}

// newFetcher returns a client for the GitSources' repositories, which reads their credentials from the cluster.
func newFetcher(cluster client.Reader) *sources.Client {
	return &sources.Client{Cluster: cluster, Clock: clock.RealClock{}}
}
