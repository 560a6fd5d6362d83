package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/reconciler"
)

// runFlags is the command line of `nebula run`.
type runFlags struct {
	cluster         clusterFlags
	addresses       reconciler.Addresses
	nodes           nodeFlags
	providers       []string
	costLabels      []string
	dataDir         string
	accrualSchedule string
	billSchedule    string
	image           string
}

func runCommand(cluster clusterFlags) *cobra.Command {
	f := &runFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the manager",
		Example: "  nebula run --standalone --providers local --data-dir data --cost-labels team",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	providersFlag(cmd, &f.providers)
	dataDirFlag(cmd, &f.dataDir)
	f.nodes.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.addresses.Standalone, "standalone", false,
		"run on the API server's host, and install the namespace, the CRDs, the RBAC and the webhook")
	flags.StringVar(&f.image, "image", "",
		"the image for relays, and for the agent of local if that is not beside this program; in the cluster, the manager's own by default")
	flags.StringSliceVar(&f.costLabels, "cost-labels", nil, "labels of the Pod, or else of its workload or its namespace, to attribute each run to")
	flags.StringVar(&f.accrualSchedule, "accrual-schedule", "@every 1m", "the cron schedule on which running instances are booked")
	flags.StringVar(&f.billSchedule, "bill-schedule", "0 6 * * *", "the cron schedule, in UTC, on which the providers' bills are read; empty for never")
	flags.IPVar(&f.addresses.NodeIP, "node-ip", nil, "where the API server reaches the kubelet port; with --standalone, loopback by default")
	flags.StringVar(&f.addresses.Kubelet, "kubelet-bind-address", "127.0.0.1:0", "where to serve logs and exec; port 0 is any free one")
	flags.StringVar(&f.addresses.Hook, "hook-bind-address", "127.0.0.1:0", "where to serve POST /hook")
	flags.StringVar(&f.addresses.Metrics, "metrics-bind-address", "127.0.0.1:0", "where to serve /metrics and the probes")
	return cmd
}

func dataDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data-dir", os.Getenv("NEBULA_DATA_DIR"), "the manager's folder, which holds ledger.db; also $NEBULA_DATA_DIR")
	// Cobra fails to mark only a flag that does not exist.
	_ = cmd.MarkFlagDirname("data-dir")
	if *dir == "" {
		_ = cmd.MarkFlagRequired("data-dir")
	}
}

// check refuses flags that do not go together, and fills in the default that depends on another flag.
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

// parseBillSchedule returns nil for never.
func (f *runFlags) parseBillSchedule() (cron.Schedule, error) {
	if f.billSchedule == "" {
		return nil, nil
	}
	return schedule.Parse(f.billSchedule)
}

func (f *runFlags) run(ctx context.Context) error {
	err := f.manage(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		// A signal during the start is a clean stop too.
		return nil
	}
	return err
}

func (f *runFlags) manage(ctx context.Context) error {
	flagsErr := f.check()
	accrualSchedule, scheduleErr := schedule.Parse(f.accrualSchedule)
	billSchedule, billsErr := f.parseBillSchedule()
	nodes, nodesErr := f.nodes.options()
	if err := errors.Join(flagsErr, scheduleErr, billsErr, nodesErr); err != nil {
		return err
	}
	admin, config, err := f.connect(ctx)
	if err != nil {
		return err
	}
	cluster, err := kube.NewClient(config)
	if err != nil {
		return err
	}

	options := reconciler.Options{
		Accrual:    accrualSchedule,
		Bills:      billSchedule,
		TailDir:    filepath.Join(f.dataDir, "tails"),
		CostLabels: f.costLabels,
		Image:      f.image,
		PodName:    os.Getenv("NEBULA_POD_NAME"),
		Nodes:      nodes,
		Metrics:    prometheus.NewRegistry(),
		Clock:      clock.RealClock{},
	}
	options.Ledger, err = f.openLedger(ctx, cluster, options.Clock)
	if err != nil {
		return err
	}
	defer options.Ledger.Close()
	agent := cloudAgent()
	options.AgentSHA256 = agent.SHA256
	options.Providers, err = f.newProviders(ctx, cluster, agent)
	if err != nil {
		return err
	}
	options.Endpoints, err = f.addresses.Listen(ctx)
	if err != nil {
		return err
	}
	return f.leadAndManage(ctx, admin, config, options)
}

func (f *runFlags) newProviders(ctx context.Context, cluster client.Reader, agent providers.AgentProgram) ([]providers.Provider, error) {
	host := localHost{dataDir: f.dataDir, cloudAgent: agent}
	if slices.Contains(f.providers, local.Name) {
		var err error
		host.agent, err = localAgent(ctx, f.dataDir, f.image)
		if err != nil {
			return nil, err
		}
	}
	return newProviders(f.providers, host, cluster)
}

// leadAndManage starts the controllers once this is the cluster's one manager.
func (f *runFlags) leadAndManage(ctx context.Context, admin client.Client, config *rest.Config, options reconciler.Options) error {
	lease, err := newLease(config, f.dataDir)
	if err != nil {
		return err
	}
	runsLocal := slices.Contains(f.providers, local.Name)
	if runsLocal {
		// This only spares the wait for the lease. Instances can still appear during that wait.
		if _, err := checkLocalDir(ctx, admin, f.dataDir); err != nil {
			return err
		}
	}

	endpoints := options.Endpoints
	return lead(ctx, lease, func(ctx context.Context) error {
		if runsLocal {
			if err := claimLocalDir(ctx, admin, f.dataDir); err != nil {
				return err
			}
		}
		if f.addresses.Standalone {
			if err := clusters.PointWebhook(ctx, admin, endpoints.AdmissionURL(), endpoints.CA); err != nil {
				return err
			}
		}
		log.FromContext(ctx).Info("Starting", "version", version(), "providers", f.providers,
			"hook", endpoints.Hook.Addr().String(), "metrics", endpoints.Metrics.Addr().String())
		return reconciler.Run(ctx, config, options)
	})
}

// connect returns a client with the caller's own rights, and the configuration that the manager is to run under.
func (f *runFlags) connect(ctx context.Context) (client.Client, *rest.Config, error) {
	admin, config, err := f.cluster.connect()
	if err != nil || !f.addresses.Standalone {
		return admin, config, err
	}
	config, err = clusters.InstallStandalone(ctx, admin, config)
	return admin, config, err
}

// openLedger waits for another manager's lock on the data folder, unless this one is standalone. When a manager's
// Pod is deleted, its replacement starts at once, while the old one may still be storing its last launches.
func (f *runFlags) openLedger(ctx context.Context, cluster client.Client, clock clock.Clock) (*accrual.Ledger, error) {
	for tries := 0; ; tries++ {
		ledger, err := accrual.OpenForManager(ctx, f.dataDir, cluster, clock)
		if !errors.Is(err, accrual.ErrLocked) || f.addresses.Standalone {
			return ledger, err
		}
		if tries == 0 {
			log.FromContext(ctx).Info("Waiting for the ledger", "cause", err.Error())
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-clock.After(time.Second):
		}
	}
}
