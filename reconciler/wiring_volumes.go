package reconciler

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// sweepsPerVolumeSweep keeps the lists of volumes rare, as nothing is urgent about one.
const sweepsPerVolumeSweep = 5

// addVolumes gives each provider that has volumes its own controller and sweeper.
func (w *wiring) addVolumes(ctx context.Context) error {
	if err := volumes.Index(ctx, w.mgr.GetFieldIndexer()); err != nil {
		return err
	}
	w.volumes = &volumes.Provisioner{
		Client:     w.cached,
		Live:       w.live,
		Memory:     volumes.NewMemory(),
		Quota:      w.tracker,
		Providers:  map[string]volumes.Provider{},
		CostLabels: w.CostLabels,
	}
	orphans := volumes.NewOrphans(w.Metrics)
	for name, poller := range w.pollers {
		store, hasVolumes := poller.Client().Volumes()
		if !hasVolumes {
			continue
		}
		w.volumes.Providers[name] = volumes.Provider{Cloud: store, Poller: poller}
		if err := w.addVolumeControllers(w.volumes.Providers[name], orphans); err != nil {
			return err
		}
	}
	return nil
}

func (w *wiring) addVolumeControllers(provider volumes.Provider, orphans *prometheus.GaugeVec) error {
	suspects := make(chan event.TypedGenericEvent[string])
	controller := &volumes.Controller{
		Provider:   provider,
		Client:     w.cached,
		Live:       w.live,
		Memory:     w.volumes.Memory,
		Quota:      w.tracker,
		Catalog:    w.catalog,
		Ledger:     w.Ledger,
		Events:     w.events,
		CostLabels: w.CostLabels,
		Clock:      w.Clock,
		Recheck:    w.Timing.Recheck,
	}
	if err := controller.SetupWithManager(w.mgr, suspects); err != nil {
		return err
	}
	if provider.Cloud.Attaches() {
		attacher := &volumes.Attacher{Cloud: provider.Cloud, Client: w.cached, Refusals: w.unattached, Events: w.events, Recheck: w.Timing.Recheck}
		if err := attacher.SetupWithManager(w.mgr); err != nil {
			return err
		}
	}
	return w.start(&volumes.Sweeper{
		Cloud:       provider.Cloud,
		Client:      w.cached,
		Live:        w.live,
		Provisioner: w.volumes,
		Catalog:     w.catalog,
		Ledger:      w.Ledger,
		Events:      w.events,
		Orphans:     orphans,
		Suspects:    suspects,
		Clock:       w.Clock,
		Interval:    sweepsPerVolumeSweep * w.Timing.Sweep,
	})
}
