// Package reconciler puts the controllers together. Each duty has a package below it.
package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/apply"
	"github.com/nebula-gitops/nebula/reconciler/claim"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/spend"
	"github.com/nebula-gitops/nebula/reconciler/internal/state"
	"github.com/nebula-gitops/nebula/reconciler/placement"
	"github.com/nebula-gitops/nebula/reconciler/pool"
	"github.com/nebula-gitops/nebula/reconciler/vnode"
)

// Options is what a manager is made from.
type Options struct {
	Providers []providers.Provider
	// Ledger is from accrual.Keep, and Accrual says when running instances are booked in it.
	Ledger  *accrual.Ledger
	Accrual cron.Schedule
	// TailDir is a folder for the last output of ended containers.
	TailDir string
	// CostLabels are the Pod or namespace labels that each run is attributed to.
	CostLabels []string
	Endpoints  Endpoints
	// Proposed is told when a webhook says that a source's pull requests have changed. It must not wait.
	Proposed func(*v1alpha1.GitSource)
	Metrics  *prometheus.Registry
	Clock    clock.Clock
	// Timing may be zero, for the defaults.
	Timing Timing
}

// Timing holds the waits that belong to no pool and no provider.
type Timing = lifecycle.Timing

func defaultTiming() Timing {
	return Timing{
		// As a kubelet's.
		Backoff: 10 * time.Second, MaxBackoff: 5 * time.Minute, Stable: 10 * time.Minute,
		Bind: 2 * time.Minute, Recheck: 10 * time.Second, Sweep: time.Minute, OrphanAge: 5 * time.Minute, Stuck: 2 * time.Minute,
	}
}

// NewManager returns a manager with every controller of this package's tree.
// Nebula's CRDs must be installed.
func NewManager(ctx context.Context, config *rest.Config, options Options) (manager.Manager, error) {
	live, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	mgr, err := manager.New(config, manager.Options{Scheme: live.Scheme(), Cache: cacheOptions(), Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	shared, err := newShared(ctx, mgr, live, options)
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.NodeClaim{}, lifecycle.PodField,
			func(o client.Object) []string { return []string{string(o.(*v1alpha1.NodeClaim).Spec.PodRef.UID)} }),
		mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.NodeClaim{}, lifecycle.PoolField,
			func(o client.Object) []string { return []string{o.(*v1alpha1.NodeClaim).Spec.PoolRef} }),
		apply.Setup(mgr, apply.Options{
			Client: shared.Client, Live: live, Events: shared.Events, Clock: options.Clock, Retry: shared.Timing.Recheck,
			Hook: options.Endpoints.Hook, Proposed: options.Proposed,
		}),
		pool.Setup(mgr, shared),
		placement.Setup(mgr, shared, options.CostLabels),
		claim.Setup(ctx, mgr, shared),
		spend.Setup(ctx, mgr, shared, options.Accrual, options.CostLabels),
		vnode.Setup(mgr, shared, options.Endpoints.kubelet, options.Endpoints.nodeIP, options.Endpoints.certificate),
		addReadiness(ctx, options.Metrics, mgr.GetCache()),
		options.Endpoints.serve(mgr, options.Metrics))
}

// cacheOptions keeps the manager's memory, and its rights, to what concerns it.
func cacheOptions() cache.Options {
	own := map[string]cache.Config{v1alpha1.Namespace: {}}
	has := func(label string) labels.Selector {
		selector, _ := labels.Parse(label)
		return selector
	}
	return cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
		&corev1.Pod{}:       state.OptedInPods(),
		&corev1.Node{}:      {Label: has(v1alpha1.ProviderLabel)},
		&corev1.Secret{}:    {Namespaces: own},
		&corev1.ConfigMap{}: {Namespaces: maps.Clone(own), Label: has(v1alpha1.CatalogLabel)},
	}}
}

func newShared(ctx context.Context, mgr manager.Manager, live client.Client, options Options) (*state.Shared, error) {
	install, err := installID(ctx, live)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events("")})
	timing := cmp.Or(options.Timing, defaultTiming())
	shared := &state.Shared{
		Client: mgr.GetClient(), Live: live, Events: events.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: state.Component}),
		Metrics: options.Metrics, Clock: options.Clock, Timing: timing,
		Install: install, Manager: string(uuid.NewUUID()), Started: options.Clock.Now(), Providers: map[string]providers.Provider{},
		Catalog: &market.Catalog{Reader: mgr.GetClient()}, Blocklist: state.NewBlocklist(), CrashLoops: state.NewCrashLoops(timing),
		Tails: state.Tails(options.TailDir), Ledger: options.Ledger, Sightings: &state.Sightings{}, Writes: state.NewWrites(),
	}
	shared.Spending = state.NewSpending(shared.Ledger, shared.Sightings)
	for _, provider := range options.Providers {
		shared.Providers[provider.Name()] = provider
	}
	shared.Pods, err = state.NewPods(mgr, slices.Sorted(maps.Keys(shared.Providers)))
	return shared, err
}

// installID names the cluster by the one object that lasts as long as it does.
func installID(ctx context.Context, cluster client.Reader) (string, error) {
	var system corev1.Namespace
	if err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("identify the cluster: %w", err)
	}
	return string(system.UID), nil
}
