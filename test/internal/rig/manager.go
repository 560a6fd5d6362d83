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
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler"
)

const (
	// Command is the first argument that makes a test binary the manager.
	Command = "manager"
	// Account is the shipped one, which the manager runs under.
	Account = "system:serviceaccount:nebula-system:nebula-manager"
)

// Manager is what a package's tests ask of theirs.
type Manager struct {
	Timing reconciler.Timing
	// Providers are beside those of --clouds.
	Providers []providers.Provider
	// Setup may be nil, or add controllers.
	Setup func(manager.Manager, client.Client, *accrual.Ledger) error
}

// Main runs the manager and exits, if this process was started to be it.
func (m Manager) Main() {
	if len(os.Args) > 1 && os.Args[1] == Command {
		fmt.Fprintln(os.Stderr, m.run(context.Background(), os.Args[2:]))
		os.Exit(1)
	}
}

func (m Manager) run(ctx context.Context, args []string) error {
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	flags := flag.NewFlagSet(Command, flag.ExitOnError)
	clouds, dataDir := flags.String("clouds", "", "the URLs that answer a Call"), flags.String("data-dir", "", "")
	hook, metrics := flags.String("hook-bind-address", "", ""), flags.String("metrics-bind-address", "", "")
	accrue := flags.Duration("accrue", time.Hour, "")
	proxy := flags.String("proxy", "", "the URL of the API server's; the test then sees to the webhook")
	_ = flags.Parse(args)

	options := reconciler.Options{
		Providers: m.Providers, TailDir: filepath.Join(*dataDir, "tails"), Metrics: prometheus.NewRegistry(), Clock: clock.RealClock{}, Timing: m.Timing, Accrual: cron.Every(*accrue),
	}
	for url := range strings.SplitSeq(*clouds, ",") {
		provider, err := dial(ctx, url)
		if err != nil {
			return err
		}
		options.Providers = append(options.Providers, provider)
	}
	restConfig := config.GetConfigOrDie()
	admin, err := kube.NewClient(restConfig)
	if err != nil {
		return err
	}
	if restConfig.Impersonate.UserName = Account; *proxy != "" {
		restConfig = &rest.Config{Host: *proxy, QPS: -1}
	}
	cluster, err := kube.NewClient(restConfig)
	if err != nil {
		return err
	}
	if options.Ledger, err = accrual.Keep(ctx, *dataDir, cluster, options.Clock); err != nil {
		return err
	}
	addresses := reconciler.Addresses{Kubelet: "127.0.0.1:0", Hook: *hook, Metrics: *metrics, NodeIP: net.IPv4(127, 0, 0, 1), Standalone: true}
	if options.Endpoints, err = addresses.Listen(ctx); err == nil && *proxy == "" {
		err = clusters.PointWebhook(ctx, admin, options.Endpoints.AdmissionURL(), options.Endpoints.CA)
	}
	if err != nil {
		return err
	}
	mgr, err := reconciler.NewManager(ctx, restConfig, options)
	if err == nil && m.Setup != nil {
		err = m.Setup(mgr, cluster, options.Ledger)
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
