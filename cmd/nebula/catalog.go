package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/gitops/prices"
	"github.com/nebula-gitops/nebula/sources"
)

type refreshFlags struct {
	cluster            clusterFlags
	providers, sources []string
	dataDir            string
}

func catalogCommand(cluster clusterFlags) *cobra.Command {
	f := refreshFlags{cluster: cluster}
	refresh := &cobra.Command{
		Use: "refresh [FOLDER]", Short: "Write the providers' current prices to a fleet folder, or propose them", Args: cobra.MaximumNArgs(1),
		Long: "Writes FOLDER/catalog/<provider>.csv, with the credentials in the environment. With --source it opens\n" +
			"a pull request instead, with the credentials in the cluster. Negotiated rows are kept, and none is removed.",
		Example: "  nebula catalog refresh clusters/production/nebula --providers aws,runpod\n  nebula catalog refresh --source fleet --providers aws,runpod",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(f.sources) == 0 {
				return f.write(cmd, append(args, ".")[0])
			} else if len(args) > 0 {
				return errors.New("name a folder or a --source, not both")
			}
			return f.propose(cmd)
		},
	}
	providersFlag(refresh, &f.providers)
	refresh.Flags().StringSliceVar(&f.sources, "source", nil, "the GitSources to open a pull request on")
	refresh.Flags().StringVar(&f.dataDir, "data-dir", os.Getenv("NEBULA_DATA_DIR"), "the manager's folder, for the cost of the change in the pull request; also $NEBULA_DATA_DIR")
	cmd := &cobra.Command{Use: "catalog", Short: "Keep the prices fresh", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(refresh)
	return cmd
}

func (f *refreshFlags) write(cmd *cobra.Command, dir string) error {
	from, err := newProviders(f.providers, ".", nil)
	if err != nil {
		return err
	}
	c, err := findCheckout(dir)
	if err != nil {
		return err
	}
	snapshot, err := c.parse(sources.Dir(c.root), true)
	if err != nil {
		return fmt.Errorf("mend the folder first:\n%w", err)
	}
	changed, unread := prices.Reprice(cmd.Context(), from, filepath.ToSlash(c.path), snapshot.Catalog, time.Now())
	for _, file := range changed {
		path := filepath.Join(c.root, file.Source)
		if err := replaceFile(path, file.Data); err != nil {
			return errors.Join(unread, err)
		}
		changes := slices.DeleteFunc(catalog.Diff(catalog.New(snapshot.Catalog...), catalog.New(file)), func(c catalog.Change) bool { return c.Provider != file.Provider() })
		fmt.Fprintf(cmd.OutOrStdout(), "%s: prices changed: %d\n", filepath.Join(dir, "catalog", file.Name), len(changes))
	}
	if len(changed) == 0 && unread == nil {
		fmt.Fprintln(cmd.OutOrStdout(), "No price has changed.")
	}
	return unread
}

// replaceFile leaves the old one whole if it fails.
func replaceFile(path string, data []byte) error {
	draft := path + ".new"
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(draft, data, 0o644)
	}
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return os.Rename(draft, path)
}

func (f *refreshFlags) propose(cmd *cobra.Command) error {
	cluster, _, err := f.cluster.connect()
	if err != nil {
		return err
	}
	planner := plan.Planner{Clock: clock.RealClock{}}
	if planner.Providers, err = newProviders(f.providers, f.dataDir, cluster); err != nil {
		return err
	}
	if f.dataDir != "" {
		if planner.Ledger, err = accrual.Open(cmd.Context(), f.dataDir); err != nil {
			return err
		}
		defer planner.Ledger.Close()
	}
	fetcher := newFetcher(cluster)
	refresher := prices.NewRefresher(cluster, fetcher, forge.NewConnector(fetcher), planner)
	return forEach(cmd.Context(), cluster, &v1alpha1.GitSourceList{}, "GitSource", f.sources, func(source *v1alpha1.GitSource) error {
		result, err := refresher.Refresh(cmd.Context(), source)
		if result.URL != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s %s\n", source.Name, result.Action, result.URL)
		} else if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: no price has changed\n", source.Name)
		}
		return err
	})
}
