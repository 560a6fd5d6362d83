// Package pool keeps each NodePool's status: its health, its load, its blocks and its spend.
// It only shows these. Package quota enforces the limits and the budget.
package pool

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/budget"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// batch gathers a burst of refusals into one status write. It is also the longest wait after a write has failed.
const batch = time.Second

// Controller writes the status of NodePools.
type Controller struct {
	// Client reads from the cache, and Live from the API server.
	Client    client.Client
	Live      client.Reader
	Catalog   *market.Catalog
	Quota     *quota.Tracker
	Blocklist *failover.Blocklist
	// Providers has the manager's providers by name.
	Providers map[string]providers.Provider
	Events    record.EventRecorder
	Metrics   budget.Metrics
	Clock     clock.PassiveClock
}

// SetupWithManager adds the controller to the manager. It takes the checks of the quota controller,
// which come after each change to a pool, to its claims or to its spend.
func (c *Controller) SetupWithManager(mgr manager.Manager, checks <-chan event.TypedGenericEvent[quota.Check]) error {
	checked := func(_ context.Context, check quota.Check, queue watch.Queue[reconcile.Request]) {
		if check.Scope.IsPool() {
			queue.Add(requestFor(check.Scope.Name))
		}
	}
	blocksChanged := func(ctx context.Context, _ struct{}, queue watch.Queue[reconcile.Request]) {
		for _, request := range c.everyPool(ctx) {
			queue.AddAfter(request, batch)
		}
	}
	pricesChanged := func(ctx context.Context, _ client.Object) []reconcile.Request { return c.everyPool(ctx) }

	return builder.ControllerManagedBy(mgr).
		Named("nodepool").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: watch.Retries[reconcile.Request](batch)}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(pricesChanged)).
		WatchesRawSource(watch.Channel(checks, checked)).
		WatchesRawSource(watch.Channel(c.Blocklist.Subscribe(), blocksChanged)).
		Complete(c)
}

func requestFor(pool string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: pool}}
}

func (c *Controller) everyPool(ctx context.Context) []reconcile.Request {
	var pools v1alpha1.NodePoolList
	// A read of the cache fails only at shutdown.
	_ = c.Client.List(ctx, &pools, client.UnsafeDisableDeepCopy)
	var requests []reconcile.Request
	for i := range pools.Items {
		requests = append(requests, requestFor(pools.Items[i].Name))
	}
	return requests
}

// Reconcile brings one pool's status up to date.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// The patch holds only what differs from this copy, so the copy must not be a stale one from the cache.
	var pool v1alpha1.NodePool
	err := c.Live.Get(ctx, request.NamespacedName, &pool)
	if apierrors.IsNotFound(err) {
		c.Metrics.Forget(request.Name)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	spend, ready := c.Quota.BudgetStatus(scopes.OfPool(&pool))
	if !ready {
		// The quota controller's next check starts another pass.
		return reconcile.Result{}, nil
	}
	prices, err := c.Catalog.Get(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	blocks, blockLifts := c.Blocklist.For(&pool, c.Clock.Now())

	before := pool.DeepCopy()
	pool.Status.ObservedGeneration = pool.Generation
	pool.Status.Revision = pool.Annotations[v1alpha1.RevisionAnnotation]
	pool.Status.Blocked = blocks
	pool.Status.Placed = c.Quota.Placed(pool.Name)
	showSpend(&pool, spend)
	c.showReadiness(&pool, prices, spend)
	c.Metrics.Show(pool.Name, spend)

	if !equality.Semantic.DeepEqual(before.Status, pool.Status) {
		if err := outcome.PatchStatus(ctx, c.Client, before, &pool); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		budget.WarnIfLower(c.Events, before, &pool)
	}
	return reconcile.Result{RequeueAfter: blockLifts}, nil
}

// showSpend puts the burn rate and the state of the budget in the pool's status.
func showSpend(pool *v1alpha1.NodePool, spend quota.BudgetStatus) {
	status := &pool.Status
	status.BurnRateUSDPerHour = catalog.Money(spend.TotalBurn()).String()
	status.BudgetPeriod = spend.Period.Name
	status.SpentUSD = ""
	if spend.Known() {
		status.SpentUSD = spend.Spent.Round(2)
	}
	budget.ShowLow(pool, spend)
}
