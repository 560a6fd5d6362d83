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
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// batch gathers a burst of changes into one check.
const batch = time.Second

// Check says that a scope was looked at: after a change to its claims, its policy or its spend.
type Check struct {
	Scope scopes.Scope
	// ToEnd has the scope's Pods if its budget ends what runs.
	ToEnd []v1alpha1.PodRef
}

// Controller keeps a Tracker up to date. It watches the claims and the policies, and
// checks each budget at the moment at which its burn rate says that it will matter.
type Controller struct {
	Tracker *Tracker
	// Pools reads from the cache.
	Pools client.Reader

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
	poolScope := func(_ context.Context, pool client.Object) []scopes.Scope {
		return []scopes.Scope{scopes.Pool(pool.GetName())}
	}
	watches := []source.TypedSyncingSource[scopes.Scope]{
		watch.Claims(mgr.GetCache(), c.claimChanged),
		watch.Budgets(mgr.GetCache(), c.budgetChanged),
	}
	return builder.TypedControllerManagedBy[scopes.Scope](mgr).
		Named("quota").
		WithOptions(controller.TypedOptions[scopes.Scope]{MaxConcurrentReconciles: 4}).
		Watches(&v1alpha1.NodePool{}, handler.TypedEnqueueRequestsFromMapFunc(poolScope), builder.WithPredicates(watch.PolicyChanged())).
		WatchesRawSource(trackerSource{watches: watches, tracker: c.Tracker}).
		Complete(c)
}

func (c *Controller) budgetChanged(budget *v1alpha1.Budget, gone bool, queue watch.Queue[scopes.Scope]) {
	c.Tracker.ObserveBudget(budget, gone)
	queue.Add(scopes.Budget(budget.Name))
}

func (c *Controller) claimChanged(ctx context.Context, change watch.ClaimEvent, _ watch.Queue[scopes.Scope]) {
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

// Reconcile checks one scope.
func (c *Controller) Reconcile(ctx context.Context, scope scopes.Scope) (reconcile.Result, error) {
	check := Check{Scope: scope}
	policy, exists, err := c.policyOf(ctx, scope)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !exists {
		broadcast(ctx, c.subscribers, check)
		return reconcile.Result{}, nil
	}

	tracker := c.Tracker
	now := tracker.clock.Now()
	status := tracker.spending.status(policy, now)
	if status.terminates() {
		check.ToEnd = tracker.reservations.podsUnder(policy)
	}
	tracker.queues.wakeFirst(scope)
	broadcast(ctx, c.subscribers, check)
	return reconcile.Result{RequeueAfter: c.nextCheck(status, now)}, nil
}

func (c *Controller) policyOf(ctx context.Context, scope scopes.Scope) (_ scopes.Policy, exists bool, _ error) {
	if !scope.IsPool() {
		policy, exists := c.Tracker.budgets.find(scope)
		return policy, exists, nil
	}
	policy, err := scopes.Read(ctx, c.Pools, scope)
	return policy, err == nil, client.IgnoreNotFound(err)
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
