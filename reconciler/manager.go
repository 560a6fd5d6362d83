// Package reconciler puts the manager together. Each duty has a package below it, and
// the wiring files alone say which part gets what.
package reconciler

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
)

// shutdownTimeout leaves time for the longest launch call, of a minute, and for the write of its outcome.
// The manager's Pod must have a longer grace period.
const shutdownTimeout = 80 * time.Second

// finishTimeout bounds the last accrual pass and the last backup, which follow the shutdown.
const finishTimeout = 20 * time.Second

// Options is what a manager is made from.
type Options struct {
	Providers []providers.Provider
	// AgentSHA256 is that of the agent that clouds run. It is empty if the manager has none.
	AgentSHA256 string
	// Ledger is from accrual.OpenForManager, and Accrual says when running instances are booked in it.
	Ledger  *accrual.Ledger
	Accrual cron.Schedule
	// Bills says when the providers' bills are read. With nil they never are.
	Bills cron.Schedule
	// TailDir is a folder for the last output of ended containers.
	TailDir string
	// CostLabels are the keys of the labels that each run is attributed by.
	CostLabels []string
	// Image is what relays run. It is empty for that of the Pod named PodName, which the manager runs in. With neither, there are no relays.
	Image     string
	PodName   string
	Nodes     NodeOptions
	Endpoints Endpoints
	Metrics   *prometheus.Registry
	Clock     clock.WithDelayedExecution
	Timing    Timing
}

// Run runs all of Nebula's controllers until the context ends. Nebula's CRDs must be
// installed, and the caller must be the cluster's one manager until this has returned.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	live, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme: live.Scheme(),
		Cache:  cacheOptions(),
		// The metrics are served from Endpoints.
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		GracefulShutdownTimeout: new(shutdownTimeout),
	})
	if err != nil {
		return err
	}
	if err := indexClaims(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	options.Timing = options.Timing.withDefaults()
	w, err := wire(ctx, mgr, live, options)
	if err != nil {
		return err
	}
	if err := mgr.Start(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	// If this fails, the stop counts as a crash, and the next manager's first pass makes up for it.
	_ = options.Ledger.Stop(ctx, options.Clock.Now())
	w.backups.Finish(ctx)
	return nil
}

// cacheOptions keeps the manager's memory, and its rights, to what concerns it.
func cacheOptions() cache.Options {
	options := market.CacheOptions()
	options.ByObject[&corev1.Pod{}] = pods.OptedIn()
	options.ByObject[&v1alpha1.NodeClaim{}] = cache.ByObject{Transform: pods.Compact()}
	options.ByObject[&corev1.Secret{}] = cache.ByObject{Namespaces: map[string]cache.Config{v1alpha1.Namespace: {}}}
	return options
}

func indexClaims(ctx context.Context, indexer client.FieldIndexer) error {
	fields := map[string]func(*v1alpha1.NodeClaim) string{
		lifecycle.KeyField: func(claim *v1alpha1.NodeClaim) string { return string(claim.Key()) },
		lifecycle.KeyGenerationField: func(claim *v1alpha1.NodeClaim) string {
			return ptr.Deref(claim.Spec.Agent, v1alpha1.AgentSpec{}).KeyGeneration
		},
	}
	for field, valueOf := range fields {
		index := func(object client.Object) []string { return []string{valueOf(object.(*v1alpha1.NodeClaim))} }
		if err := indexer.IndexField(ctx, &v1alpha1.NodeClaim{}, field, index); err != nil {
			return err
		}
	}
	return nil
}
