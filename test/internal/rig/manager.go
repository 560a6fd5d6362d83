// Package rig is `nebula run` for tests that kill it: the same controllers, with
// short waits, and with providers that live in the test's process.
package rig

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler"
)

const (
	// Command is the first argument that makes a test binary the manager.
	Command = "manager"
	// Account is the shipped service account, which the manager runs under.
	Account = "system:serviceaccount:nebula-system:nebula-manager"
)

// Manager describes the manager that a package's tests run.
type Manager struct {
	Timing reconciler.Timing
	// Providers run in the manager's process, in addition to the remote ones of --clouds.
	Providers []providers.Provider
}

// Main runs the manager and exits, if the test binary was started with Command. Otherwise it returns at once.
func (m Manager) Main() {
	if len(os.Args) < 2 || os.Args[1] != Command {
		return
	}
	if err := m.run(signals.SetupSignalHandler(), parseFlags(os.Args[2:])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// flags holds the manager's command line.
type flags struct {
	clouds         string
	dataDir        string
	hookAddress    string
	metricsAddress string
	accrueEvery    time.Duration
	billsEvery     time.Duration
	proxy          string
	image          string
	gpuSample      time.Duration
}

func parseFlags(args []string) flags {
	var f flags
	set := flag.NewFlagSet(Command, flag.ExitOnError)
	set.StringVar(&f.clouds, "clouds", "", "the URLs that answer a Call, with commas between")
	set.StringVar(&f.dataDir, "data-dir", "", "the folder of the ledger and the saved logs")
	set.StringVar(&f.hookAddress, "hook-bind-address", "", "the address for Git webhooks")
	set.StringVar(&f.metricsAddress, "metrics-bind-address", "", "the address for metrics and probes")
	set.DurationVar(&f.accrueEvery, "accrue", time.Hour, "the time between two accrual passes")
	set.DurationVar(&f.billsEvery, "bills", 0, "the time between two reads of the bills; 0 is never")
	set.StringVar(&f.proxy, "proxy", "", "the URL of a proxy for the API server; the test then registers the admission webhook")
	set.StringVar(&f.image, "image", "", "the image for relays")
	set.DurationVar(&f.gpuSample, "gpu-sample", 0, "the time between an agent's looks at its GPUs")
	// A bad flag ends the process.
	_ = set.Parse(args)
	return f
}

func (m Manager) run(ctx context.Context, f flags) error {
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))

	remotes, err := dialAll(ctx, strings.Split(f.clouds, ","))
	if err != nil {
		return err
	}

	adminConfig := config.GetConfigOrDie()
	restConfig := managerConfig(adminConfig, f.proxy)
	cluster, err := kube.NewClient(restConfig)
	if err != nil {
		return err
	}
	ledger, err := accrual.OpenForManager(ctx, f.dataDir, cluster, clock.RealClock{})
	if err != nil {
		return err
	}

	addresses := reconciler.Addresses{
		Kubelet:    "127.0.0.1:0",
		Hook:       f.hookAddress,
		Metrics:    f.metricsAddress,
		NodeIP:     net.IPv4(127, 0, 0, 1),
		Standalone: true,
	}
	endpoints, err := addresses.Listen(ctx)
	if err != nil {
		return err
	}
	if f.proxy == "" {
		if err := registerWebhook(ctx, adminConfig, endpoints.AdmissionURL(), endpoints.CA); err != nil {
			return err
		}
	}

	var bills cron.Schedule
	if f.billsEvery > 0 {
		bills = cron.Every(f.billsEvery)
	}
	m.Timing.GPUSample = f.gpuSample
	return reconciler.Run(ctx, restConfig, reconciler.Options{
		Providers:  slices.Concat(m.Providers, remotes),
		Ledger:     ledger,
		Endpoints:  endpoints,
		Image:      f.image,
		CostLabels: []string{"team", "project"},
		TailDir:    filepath.Join(f.dataDir, "tails"),
		Metrics:    prometheus.NewRegistry(),
		Clock:      clock.RealClock{},
		Timing:     m.Timing,
		Accrual:    cron.Every(f.accrueEvery),
		Bills:      bills,
	})
}

// managerConfig reaches the API server as Account, or through the proxy if there is one.
func managerConfig(adminConfig *rest.Config, proxy string) *rest.Config {
	if proxy != "" {
		return &rest.Config{Host: proxy, QPS: -1}
	}
	restConfig := rest.CopyConfig(adminConfig)
	restConfig.Impersonate.UserName = Account
	return restConfig
}

// registerWebhook points the cluster's admission webhook at this process.
func registerWebhook(ctx context.Context, adminConfig *rest.Config, url string, ca []byte) error {
	admin, err := kube.NewClient(adminConfig)
	if err != nil {
		return err
	}
	return clusters.PointWebhook(ctx, admin, url, ca)
}
