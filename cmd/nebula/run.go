package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/gitops/prices"
	"github.com/nebula-gitops/nebula/gitops/report"
	"github.com/nebula-gitops/nebula/gitops/review"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/reconciler"
)

type runFlags struct {
	cluster               clusterFlags
	addresses             reconciler.Addresses
	providers, costLabels []string
	dataDir, accrue       string
}

func runCommand(cluster clusterFlags) *cobra.Command {
	f := &runFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use: "run", Short: "Run the manager", Args: cobra.NoArgs,
		Example: "  nebula run --standalone --providers local --data-dir data --cost-labels team",
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	providersFlag(cmd, &f.providers)
	dataDirFlag(cmd, &f.dataDir)
	flags := cmd.Flags()
	flags.BoolVar(&f.addresses.Standalone, "standalone", false, "run on the API server's host, and install the namespace, the CRDs, the RBAC and the webhook")
	flags.StringSliceVar(&f.costLabels, "cost-labels", nil, "labels of the Pod, or else its namespace, to attribute each run to")
	flags.StringVar(&f.accrue, "accrual-schedule", "@every 1m", "the cron schedule on which running instances are booked")
	flags.IPVar(&f.addresses.NodeIP, "node-ip", nil, "where the API server reaches the kubelet port; with --standalone, loopback by default")
	flags.StringVar(&f.addresses.Kubelet, "kubelet-bind-address", "127.0.0.1:0", "where to serve logs and exec; port 0 is any free one")
	flags.StringVar(&f.addresses.Hook, "hook-bind-address", "127.0.0.1:0", "where to serve POST /hook")
	flags.StringVar(&f.addresses.Metrics, "metrics-bind-address", "127.0.0.1:0", "where to serve /metrics and the probes")
	return cmd
}

func dataDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data-dir", os.Getenv("NEBULA_DATA_DIR"), "the manager's folder, which holds ledger.db; also $NEBULA_DATA_DIR")
	if _ = cmd.MarkFlagDirname("data-dir"); *dir == "" {
		_ = cmd.MarkFlagRequired("data-dir")
	}
}

func (f *runFlags) check() error {
	switch {
	case !f.addresses.Standalone && slices.Contains(f.providers, local.Name):
		return errors.New("the provider local runs any Pod's command on this host: pass --standalone")
	case !f.addresses.Standalone && f.addresses.NodeIP == nil:
		return errors.New("inside the cluster the manager needs --node-ip; outside it, pass --standalone")
	case len(f.providers) == 0:
		return errors.New("--providers is empty")
	case f.addresses.NodeIP == nil:
		f.addresses.NodeIP = net.IPv4(127, 0, 0, 1)
	}
	if err := accrual.CheckCostLabels(f.costLabels); err != nil {
		return fmt.Errorf("--cost-labels: %w", err)
	}
	return nil
}

func (f *runFlags) run(ctx context.Context) error {
	cadence, err := schedule.Parse(f.accrue)
	if err := errors.Join(f.check(), err); err != nil {
		return err
	}
	admin, config, err := f.cluster.connect()
	if err != nil {
		return err
	}
	if f.addresses.Standalone {
		if config, err = clusters.InstallStandalone(ctx, admin, config); err != nil {
			return err
		}
	}
	cluster, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	options := reconciler.Options{
		TailDir: filepath.Join(f.dataDir, "tails"), CostLabels: f.costLabels, Accrual: cadence, Metrics: prometheus.NewRegistry(), Clock: clock.RealClock{},
	}
	if options.Ledger, err = accrual.Keep(ctx, f.dataDir, cluster, options.Clock); err != nil {
		return err
	}
	defer options.Ledger.Close()
	if options.Providers, err = newProviders(f.providers, f.dataDir, cluster); err != nil {
		return err
	}
	if options.Endpoints, err = f.addresses.Listen(ctx); err != nil {
		return err
	}
	recordDir := func() error { return nil }
	if slices.Contains(f.providers, local.Name) {
		if recordDir, err = checkLocalDir(ctx, admin, f.dataDir); err != nil {
			return err
		}
	}
	return lead(ctx, config, f.dataDir, func(ctx context.Context) (err error) {
		if f.addresses.Standalone {
			err = errors.Join(recordDir(), clusters.PointWebhook(ctx, admin, options.Endpoints.AdmissionURL(), options.Endpoints.CA))
		}
		if err != nil {
			return err
		}
		log.FromContext(ctx).Info("Starting", "version", version(), "providers", f.providers,
			"hook", options.Endpoints.Hook.Addr().String(), "metrics", options.Endpoints.Metrics.Addr().String())
		return manage(ctx, config, cluster, options)
	})
}

func manage(ctx context.Context, config *rest.Config, cluster client.Client, options reconciler.Options) error {
	// The reviewer needs the manager's cache. No webhook is served until the manager starts.
	var reviewer *review.Controller
	options.Proposed = func(source *v1alpha1.GitSource) { reviewer.Wake(source) }
	mgr, err := reconciler.NewManager(ctx, config, options)
	if err != nil {
		return err
	}

	events := mgr.GetEventRecorderFor("nebula") //nolint:staticcheck // Every controller writes core/v1 Events.
	fetcher := newFetcher(cluster)
	forges := forge.NewConnector(fetcher)
	planner := plan.Planner{Ledger: options.Ledger, Providers: options.Providers, Clock: options.Clock}

	reviewer = review.NewController(mgr.GetClient(), fetcher, forges, planner, events)
	if err := reviewer.Setup(mgr); err != nil {
		return err
	}
	if err := report.NewReporter(cluster, forges, options.Ledger, options.Clock).Setup(mgr); err != nil {
		return err
	}
	refresher := prices.NewRefresher(cluster, fetcher, forges, planner)
	if err := prices.NewController(refresher, events).Setup(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
