package reconciler

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/billing"
	"github.com/nebula-gitops/nebula/reconciler/internal/budget"
	"github.com/nebula-gitops/nebula/reconciler/internal/pool"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/spend"
)

// addLedger makes the first accrual pass, restores a ledger that was lost, and adds its backups.
func (w *wiring) addLedger(ctx context.Context) error {
	w.Ledger.SetCostLabels(w.CostLabels)
	// Budgets must start from a ledger that has been compared with the cluster's marker.
	// If this pass fails, so will the accruer's first one, which says why.
	_, _ = w.Ledger.Accrue(ctx, w.live, w.Clock.Now())

	w.backups = &backups.Job{
		Ledger:  w.Ledger,
		Install: w.installID,
		Cached:  w.cached,
		Live:    w.live,
		Metrics: backups.NewMetrics(w.Metrics),
		Clock:   w.Clock,
		Recheck: w.Timing.Recheck,
	}
	w.backups.Recover(ctx)
	return w.start(w.backups)
}

// addSpending adds accrual, and the controller that enforces limits and budgets.
func (w *wiring) addSpending(ctx context.Context) error {
	passes := make(chan event.TypedGenericEvent[struct{}], 1)
	mirror := spend.NewMirror(w.cached, w.pods, w.lastSeen, w.Clock)
	accruer := &spend.Accruer{
		Ledger:   w.Ledger,
		Claims:   w.cached,
		Schedule: w.Accrual,
		Meter:    spend.NewMeter(ctx, w.Ledger, w.Metrics, w.CostLabels),
		Mirror:   mirror,
		GPUTimes: w.gpus.Times,
		Clock:    w.Clock,
		Recheck:  w.Timing.Recheck,
		Passes:   passes,
	}
	if err := w.start(accruer, mirror); err != nil {
		return err
	}
	if err := w.Metrics.Register(w.gpus); err != nil {
		return err
	}
	reader := &quota.Reader{Tracker: w.tracker, Pools: w.cached, Accruals: passes}
	if err := reader.SetupWithManager(w.mgr); err != nil {
		return err
	}
	w.quota = &quota.Controller{Tracker: w.tracker, Pools: w.cached}
	return w.quota.SetupWithManager(w.mgr)
}

// addBills adds a reader for each provider that has a bill, and the search for leaks.
func (w *wiring) addBills(context.Context) error {
	metrics := billing.NewMetrics(w.Metrics)
	loops := []manager.Runnable{&billing.LeakWatcher{Ledger: w.Ledger, Cluster: w.live, Leaks: metrics.Leaks, Clock: w.Clock, Recheck: w.Timing.Recheck}}
	for name, provider := range w.providers {
		biller, bills := provider.(providers.Biller)
		if !bills || w.Bills == nil {
			continue
		}
		loops = append(loops, &billing.Reader{
			Provider: name,
			Biller:   biller,
			Install:  w.installID,
			Ledger:   w.Ledger,
			Cluster:  w.live,
			Schedule: w.Bills,
			LastRead: metrics.LastRead,
			Clock:    w.Clock,
		})
	}
	return w.start(loops...)
}

func (w *wiring) addPools(context.Context) error {
	controller := &pool.Controller{
		Client:    w.cached,
		Live:      w.live,
		Catalog:   w.catalog,
		Quota:     w.tracker,
		Blocklist: w.blocklist,
		Providers: w.providers,
		Events:    w.events,
		Metrics:   budget.NewPoolMetrics(w.Metrics),
		Clock:     w.Clock,
	}
	return controller.SetupWithManager(w.mgr, w.quota.Subscribe())
}

func (w *wiring) addBudgets(context.Context) error {
	controller := &budget.Controller{
		Client:     w.cached,
		Quota:      w.tracker,
		CostLabels: w.CostLabels,
		Events:     w.events,
		Metrics:    budget.NewMetrics(w.Metrics),
		Clock:      w.Clock,
	}
	return controller.SetupWithManager(w.mgr, w.quota.Subscribe())
}
