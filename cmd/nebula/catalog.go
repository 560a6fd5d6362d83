package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/gitops/prices"
	"github.com/nebula-gitops/nebula/providers"
)

func catalogCommand(cluster clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "catalog",
		Short: "Keep the prices fresh",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(refreshCommand(cluster))
	return cmd
}

// refreshFlags are the flags of `nebula catalog refresh`.
type refreshFlags struct {
	cluster   clusterFlags
	providers []string
	sources   []string
	dataDir   string
}

func refreshCommand(cluster clusterFlags) *cobra.Command {
	f := &refreshFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "refresh [FOLDER]",
		Short: "Write the providers' current prices to a fleet folder, or propose them",
		Long: "Writes FOLDER/catalog/<provider>.csv, with the credentials in the environment. With --source it opens\n" +
			"a pull request instead, with the credentials in the cluster. Negotiated rows are kept, and none is removed.",
		Example: "  nebula catalog refresh clusters/production/nebula --providers aws,runpod\n" +
			"  nebula catalog refresh --source fleet --providers aws,runpod",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), cmd.OutOrStdout(), args) },
	}

	providersFlag(cmd, &f.providers)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.sources, "source", nil, "the GitSources to open a pull request on")
	flags.StringVar(&f.dataDir, "data-dir", os.Getenv("NEBULA_DATA_DIR"),
		"the manager's folder, for the cost of the change in the pull request; also $NEBULA_DATA_DIR")
	return cmd
}

func (f *refreshFlags) run(ctx context.Context, out io.Writer, args []string) error {
	if len(f.sources) > 0 && len(args) > 0 {
		return errors.New("name a folder or a --source, not both")
	}
	if len(f.sources) > 0 {
		return f.propose(ctx, out)
	}

	dir := "."
	if len(args) > 0 {
		dir = args[0]
	}
	enabled, err := newProviders(f.providers, localHost{dataDir: "."}, nil)
	if err != nil {
		return err
	}
	return refreshFolder(ctx, out, dir, enabled, time.Now())
}

// refreshFolder writes the current prices to a fleet folder. If some
// cannot be read, it writes the others and then returns the error.
func refreshFolder(ctx context.Context, out io.Writer, dir string, enabled []providers.Provider, today time.Time) error {
	folder, err := findCheckout(dir)
	if err != nil {
		return err
	}
	const allowEmpty = true
	snapshot, err := folder.parse(ctx, allowEmpty)
	if err != nil {
		return fmt.Errorf("mend the folder first:\n%w", err)
	}

	changed, readErr := prices.Reprice(ctx, enabled, filepath.ToSlash(folder.path), snapshot.Catalog, today)
	for _, file := range changed {
		if err := replaceFile(filepath.Join(folder.root, file.Source), file.Data); err != nil {
			return errors.Join(readErr, err)
		}
		fmt.Fprintf(out, "%s: prices changed: %d\n", filepath.Join(dir, "catalog", file.Name), countChanges(snapshot.Catalog, file))
	}

	if len(changed) == 0 && readErr == nil {
		fmt.Fprintln(out, "No price has changed.")
	}
	return readErr
}

// countChanges returns how many of one provider's prices differ in its new file.
func countChanges(before []catalog.File, after catalog.File) int {
	count := 0
	for _, change := range catalog.Diff(catalog.New(before...), catalog.New(after)) {
		if change.Provider == after.Provider() {
			count++
		}
	}
	return count
}

// propose opens a pull request with the current prices on each --source.
func (f *refreshFlags) propose(ctx context.Context, out io.Writer) error {
	cluster, _, err := f.cluster.connect()
	if err != nil {
		return err
	}
	enabled, err := newProviders(f.providers, localHost{dataDir: f.dataDir}, cluster)
	if err != nil {
		return err
	}

	planner := plan.Planner{Providers: enabled, Clock: clock.RealClock{}}
	if f.dataDir != "" {
		planner.Ledger, err = accrual.Open(ctx, f.dataDir)
		if err != nil {
			return err
		}
		defer planner.Ledger.Close()
		if err := planner.Ledger.CheckCluster(ctx, cluster); err != nil {
			return err
		}
	}

	fetcher := newFetcher(cluster)
	refresher := prices.NewRefresher(cluster, fetcher, forge.NewConnector(fetcher), planner)
	return forEach(ctx, cluster, &v1alpha1.GitSourceList{}, "GitSource", f.sources, func(source *v1alpha1.GitSource) error {
		// A refresh can fail for one provider, and still open a pull request for the others.
		proposal, err := refresher.Refresh(ctx, source)
		switch {
		case proposal.URL != "":
			fmt.Fprintf(out, "%s: %s %s\n", source.Name, proposal.Action, proposal.URL)
		case err == nil:
			fmt.Fprintf(out, "%s: no price has changed\n", source.Name)
		}
		return err
	})
}
