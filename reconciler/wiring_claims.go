package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/claims"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// addClaims gives each provider its own poller, sweeper and controllers, so that it holds up only itself.
func (w *wiring) addClaims(ctx context.Context) error {
	cloudMetrics := cloud.NewMetrics(w.Metrics)
	claimMetrics := claims.NewMetrics(w.Metrics, w.providerNames())
	for name, provider := range w.providers {
		cloudClient := cloud.NewClient(provider, w.installID, cloudMetrics)
		poller := cloud.NewPoller(cloudClient, w.lastSeen, w.blocklist, w.Clock)
		w.pollers[name] = poller
		store := claims.NewStore(w.cached, w.live)
		sweeper := &claims.Sweeper{
			Cloud:       cloudClient,
			Client:      w.cached,
			Live:        w.live,
			Pods:        w.pods,
			Removed:     store.Removed,
			LastSeen:    w.lastSeen,
			Quota:       w.tracker,
			Catalog:     w.catalog,
			Ledger:      w.Ledger,
			Events:      w.events,
			Metrics:     claimMetrics,
			Clock:       w.Clock,
			Interval:    w.Timing.Sweep,
			OrphanAge:   w.Timing.OrphanAge,
			AdoptWithin: w.Timing.Unclaimed,
		}
		sweeper.CountOrphans(ctx)
		if err := w.start(poller, sweeper); err != nil {
			return err
		}
		enabled := &claims.Provider{
			Client:   cloudClient,
			Poller:   poller,
			Launches: cloud.NewLaunches(cloudClient, poller, w.Clock),
			Links:    w.runtimes[name].Agent.Links,
			Runtimes: w.runtimes[name],
		}
		handles := func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.Provider == name }
		if err := w.addClaimControllers("-"+name, enabled, store, handles, claimMetrics); err != nil {
			return err
		}
	}

	notEnabled := func(claim *v1alpha1.NodeClaim) bool { return w.providers[claim.Spec.Provider] == nil }
	if err := w.addClaimControllers("", nil, claims.NewStore(w.cached, w.live), notEnabled, claimMetrics); err != nil {
		return err
	}
	return w.start(w.keys.SyncLoop(w.Clock, w.Timing.Recheck), &claims.Pruner{
		Pods:     w.pods,
		LastSeen: w.lastSeen,
		Tails:    w.tails,
		Clock:    w.Clock,
		Interval: w.Timing.Sweep,
	})
}

// addClaimControllers takes a nil provider for the claims of those that are not enabled.
func (w *wiring) addClaimControllers(
	suffix string, provider *claims.Provider, store claims.Store, handles func(*v1alpha1.NodeClaim) bool, metrics claims.Metrics,
) error {
	output := claims.NewOutput(provider, w.tails)
	orders := &claims.Orders{
		Live:      w.live,
		Events:    w.events,
		Backoff:   w.backoff,
		Clock:     w.Clock,
		Refresh:   w.Timing.Refresh,
		GPUSample: w.Timing.GPUSample,
	}
	controller := &claims.Controller{
		Name:             "claim" + suffix,
		Handles:          handles,
		Provider:         provider,
		ManagerID:        w.managerID,
		Store:            store,
		Pods:             w.pods,
		Relays:           w.relays,
		Unattached:       w.unattached,
		Quota:            w.tracker,
		GPUs:             w.gpus,
		Catalog:          w.catalog,
		Histories:        cloud.NewHistories(),
		LastSeen:         w.lastSeen,
		Ledger:           w.Ledger,
		Keys:             w.keys,
		Orders:           orders,
		Output:           output,
		HandshakeTimeout: w.Timing.Handshake,
		Clock:            w.Clock,
		Recheck:          w.Timing.Recheck,
		VanishAfter:      w.Timing.Unclaimed,
		Reporter: &claims.Reporter{
			Blocklist:  w.blocklist,
			CrashLoops: w.crashLoops,
			Events:     w.events,
			Metrics:    metrics,
			Clock:      w.Clock,
			StuckAfter: w.Timing.Stuck,
		},
	}
	if err := controller.SetupWithManager(w.mgr, w.quota); err != nil {
		return err
	}

	releaser := &claims.Releaser{
		Name:    "release" + suffix,
		Handles: handles,
		Store:   store,
		Pods:    w.pods,
		Ledger:  w.Ledger,
		Output:  output,
		Clock:   w.Clock,
		Recheck: w.Timing.Recheck,
	}
	if provider != nil {
		releaser.Cloud = provider.Client
	}
	return releaser.SetupWithManager(w.mgr)
}
