package quota

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// batch gathers a burst of changes into one check.
const batch = time.Second

// Check says that a scope was looked at: after a change to its claims, its policy or its spend.
type Check struct {
	Scope Scope
	// Terminate means that the scope's budget ends what runs.
	Terminate bool
}

// Controller keeps a Tracker up to date. It watches the claims, reads the ledger, and
// checks each budget at the moment at which its burn rate says that it will matter.
type Controller struct {
	Tracker *Tracker
	// Pools reads from the cache.
	Pools client.Reader
	// Accruals has an event after each accrual pass.
	Accruals <-chan event.TypedGenericEvent[struct{}]

	subscribers []chan event.TypedGenericEvent[Check]
	removals    []chan event.TypedGenericEvent[watch.ClaimEvent]
}

// Subscribe returns a channel of every check, which one reader must drain. Call it before the manager starts.
func (c *Controller) Subscribe() <-chan event.TypedGenericEvent[Check] {
	checks := make(chan event.TypedGenericEvent[Check])
	c.subscribers = append(c.subscribers, checks)
	return checks
}

// Removals returns a channel of every claim that is gone, which one reader must drain. Call it before the manager starts.
// A claim that was removed by force keeps its reservation and its spend, until the reader reports its end to Tracker.Observe.
// The tracker has had all of a claim's events by then, so no late one can bring the claim back.
func (c *Controller) Removals() <-chan event.TypedGenericEvent[watch.ClaimEvent] {
	removals := make(chan event.TypedGenericEvent[watch.ClaimEvent])
	c.removals = append(c.removals, removals)
	return removals
}

// SetupWithManager adds the controller to the manager.
func (c *Controller) SetupWithManager(mgr manager.Manager) error {
	poolScope := func(_ context.Context, pool client.Object) []Scope { return []Scope{PoolScope(pool.GetName())} }
	claims := claimSource{
		TypedSyncingSource: watch.Claims(mgr.GetCache(), c.claimChanged),
		tracker:            c.Tracker,
	}
	return builder.TypedControllerManagedBy[Scope](mgr).
		Named("quota").
		WithOptions(controller.TypedOptions[Scope]{MaxConcurrentReconciles: 4}).
		Watches(&v1alpha1.NodePool{}, handler.TypedEnqueueRequestsFromMapFunc(poolScope), builder.WithPredicates(watch.PolicyChanged())).
		WatchesRawSource(claims).
		WatchesRawSource(watch.Channel(c.Accruals, c.accrued)).
		Complete(c)
}

func (c *Controller) claimChanged(ctx context.Context, change watch.ClaimEvent, _ watch.Queue[Scope]) {
	if change.Unseen && !lifecycle.Ended(change.Claim) {
		c.Tracker.reservations.addOrphan(change.Claim)
	}
	c.Tracker.Observe(change.Claim, change.Gone && !change.Forced())
	if change.Gone {
		broadcast(ctx, c.removals, change)
	}
}

func broadcast[News any](ctx context.Context, channels []chan event.TypedGenericEvent[News], news News) {
	for _, channel := range channels {
		select {
		case channel <- event.TypedGenericEvent[News]{Object: news}:
		case <-ctx.Done():
		}
	}
}

func (c *Controller) accrued(ctx context.Context, _ struct{}, queue watch.Queue[Scope]) {
	c.Tracker.spending.accrued()
	var pools v1alpha1.NodePoolList
	// A read of the cache fails only at shutdown.
	_ = c.Pools.List(ctx, &pools, client.UnsafeDisableDeepCopy)
	for i := range pools.Items {
		if pool := &pools.Items[i]; pool.Spec.Budget != nil {
			queue.AddAfter(PoolScope(pool.Name), batch)
		}
	}
	// A pool's burn rate has the ledger's volumes, with or without a budget.
	for _, scope := range c.Tracker.spending.withVolumes(ctx) {
		queue.AddAfter(scope, batch)
	}
}

// Reconcile checks one scope. A pool that is gone counts as one with no budget.
func (c *Controller) Reconcile(ctx context.Context, scope Scope) (reconcile.Result, error) {
	var pool v1alpha1.NodePool
	if err := c.Pools.Get(ctx, client.ObjectKey{Name: scope.Name}, &pool); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	policy := Policy{Scope: scope, Limits: pool.Spec.Limits, Budget: pool.Spec.Budget}

	tracker := c.Tracker
	tracker.spending.refresh(ctx, policy, tracker.clock.Now())
	now := tracker.clock.Now()
	status := tracker.spending.status(policy, now)
	tracker.queues.wakeFirst(scope)
	broadcast(ctx, c.subscribers, Check{Scope: scope, Terminate: status.terminates()})
	return reconcile.Result{RequeueAfter: c.nextCheck(status, now)}, nil
}

// nextCheck is the time until a budget's status changes by itself.
func (c *Controller) nextCheck(status BudgetStatus, now time.Time) time.Duration {
	if status.Budget == nil {
		return 0
	}
	wait := waits.Soonest(status.Period.To.Sub(now), status.timeTo(status.lowAt()), status.timeTo(status.Limit))
	if status.Unknown != nil {
		wait = waits.Soonest(wait, c.Tracker.recheck)
	}
	if status.Exhausted() && status.Budget.OnExhausted == v1alpha1.Terminate && status.Burn > 0 {
		// The providers may have yet to confirm the spend, or a claim may have missed the last check.
		wait = waits.Soonest(wait, batch)
	}
	return wait
}
