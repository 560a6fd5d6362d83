package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/reconciler/internal/capacity"
	"github.com/nebula-gitops/nebula/reconciler/internal/images"
	"github.com/nebula-gitops/nebula/reconciler/internal/placement"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// addPlacement adds the sizing of the Nodes too, which placement asks for room.
func (w *wiring) addPlacement(context.Context) error {
	nodeCapacity := &capacity.Controller{
		Client:      w.cached,
		Live:        w.live,
		Pods:        w.pods,
		Writer:      w.podWriter,
		Floor:       w.Nodes.IdleCapacity,
		Clock:       w.Clock,
		ShrinkAfter: w.Timing.Shrink,
		Recheck:     w.Timing.Recheck,
	}
	if err := nodeCapacity.SetupWithManager(w.mgr); err != nil {
		return err
	}
	finder, err := workloads.NewCachedFinder(w.mgr, w.live, w.CostLabels, w.Clock)
	if err != nil {
		return err
	}
	controller := &placement.Controller{
		Client:         w.cached,
		Live:           w.live,
		Pods:           w.pods,
		Writer:         w.podWriter,
		Catalog:        w.catalog,
		Providers:      w.providers,
		Pollers:        w.pollers,
		Workloads:      finder,
		Capacity:       nodeCapacity,
		Images:         images.NewResolver(w.Clock),
		Keys:           w.keys,
		Relays:         w.relays,
		Volumes:        w.volumes,
		MakesRelays:    w.relayTemplate.Image != "",
		Ledger:         w.Ledger,
		Events:         w.events,
		Quota:          w.tracker,
		Blocklist:      w.blocklist,
		CrashLoops:     w.crashLoops,
		Backoff:        w.backoff,
		Waiting:        placement.NewWaiting(w.events, w.Metrics, w.Clock),
		ManagerID:      w.managerID,
		ManagerStarted: w.Clock.Now(),
		CostLabels:     w.CostLabels,
		Clock:          w.Clock,
		Recheck:        w.Timing.Recheck,
	}
	return controller.SetupWithManager(w.mgr)
}
