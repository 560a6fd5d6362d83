package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/gitops/prices"
	"github.com/nebula-gitops/nebula/gitops/report"
	"github.com/nebula-gitops/nebula/gitops/review"
	"github.com/nebula-gitops/nebula/reconciler/apply"
	"github.com/nebula-gitops/nebula/sources"
)

// addGit adds what comes from Git, and what goes back: syncs, plans, cost reports and price refreshes.
func (w *wiring) addGit(context.Context) error {
	fetcher := &sources.Client{Cluster: w.live, Clock: w.Clock}
	forges := forge.NewConnector(fetcher)
	planner := plan.Planner{Ledger: w.Ledger, Providers: w.Providers, Clock: w.Clock}

	reviewer := review.NewController(w.cached, fetcher, forges, planner, w.events)
	if err := reviewer.Setup(w.mgr); err != nil {
		return err
	}
	if err := report.NewReporter(w.live, fetcher, forges, w.Ledger, w.Clock).Setup(w.mgr); err != nil {
		return err
	}
	refresher := prices.NewRefresher(w.live, fetcher, forges, planner)
	if err := prices.NewController(refresher, w.events).Setup(w.mgr); err != nil {
		return err
	}
	return apply.Setup(w.mgr, apply.Options{
		Client:   w.cached,
		Live:     w.live,
		Events:   w.events,
		Clock:    w.Clock,
		Retry:    w.Timing.Recheck,
		Hook:     w.Endpoints.Hook,
		Proposed: reviewer.Wake,
	})
}
