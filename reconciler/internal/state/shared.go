// Package state holds what the controllers of one manager share.
package state

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Component is the source of Nebula's Events.
const Component = "nebula"

// workers is how many objects a controller works on at once.
const workers = 16

// Shared is made once, and handed to each controller.
type Shared struct {
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Client
	Events  record.EventRecorder
	Metrics prometheus.Registerer
	Clock   clock.Clock
	Timing  lifecycle.Timing

	// Install identifies the cluster, and Manager this process.
	Install, Manager string
	Started          time.Time
	Providers        map[string]providers.Provider

	Pods       *Pods
	Writes     Writes
	Catalog    *market.Catalog
	Blocklist  *Blocklist
	CrashLoops *CrashLoops
	Tails      Tails

	Ledger    *accrual.Ledger
	Spending  *Spending
	Sightings *Sightings
	// Accruals tells of each accrual pass, and Budgets of each look at a pool's budget.
	Accruals Signal[time.Time]
	Budgets  Signal[Verdict]
}

// Verdict is what a look at a pool's budget found.
type Verdict struct {
	Pool       string
	Terminates bool
}

// Claims is a source of each change to a claim, but for those that only show its cost.
func Claims[Key comparable](mgr manager.Manager, changed func(_ context.Context, _ *v1alpha1.NodeClaim, gone bool, _ workqueue.TypedRateLimitingInterface[Key])) source.TypedSource[Key] {
	type claim = *v1alpha1.NodeClaim
	type queue = workqueue.TypedRateLimitingInterface[Key]
	return source.TypedKind(mgr.GetCache(), &v1alpha1.NodeClaim{}, handler.TypedFuncs[claim, Key]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[claim], q queue) { changed(ctx, e.Object, false, q) },
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[claim], q queue) { changed(ctx, e.Object, true, q) },
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[claim], q queue) {
			if e.ObjectOld.UID != e.ObjectNew.UID {
				// A watch that was cut off shows a replacement as an update.
				changed(ctx, e.ObjectOld, true, q)
			}
			if !lifecycle.CostOnly(e.ObjectOld, e.ObjectNew) {
				changed(ctx, e.ObjectNew, false, q)
			}
		},
	})
}

// Every calls pass after each interval, until the context ends.
func (s *Shared) Every(ctx context.Context, interval time.Duration, pass func(context.Context)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.Clock.After(interval):
			pass(ctx)
		}
	}
}

// PodController begins a controller that is woken by a Pod and by its claims.
// Its key holds the UID, so a Pod is never taken for an earlier one of its name.
// With a filter, only the Pods that have a claim that passes it count.
func (s *Shared) PodController(mgr manager.Manager, name string, filter func(*v1alpha1.NodeClaim) bool) *builder.TypedBuilder[v1alpha1.PodRef] {
	logger := mgr.GetLogger().WithValues("controller", name)
	counts := func(ctx context.Context, pod v1alpha1.PodRef) bool {
		// Reading the cache fails only at shutdown.
		claims, _ := lifecycle.ClaimsOf(ctx, s.Client, pod.UID)
		return slices.ContainsFunc(claims, func(claim v1alpha1.NodeClaim) bool { return filter(&claim) })
	}
	b := builder.TypedControllerManagedBy[v1alpha1.PodRef](mgr).Named(name).
		WithOptions(controller.TypedOptions[v1alpha1.PodRef]{MaxConcurrentReconciles: workers, RateLimiter: Retries[v1alpha1.PodRef](s.Timing)}).
		WithLogConstructor(func(ref *v1alpha1.PodRef) logr.Logger {
			if ref == nil {
				return logger
			}
			return logger.WithValues("pod", ref.Namespace+"/"+ref.Name)
		}).
		WatchesRawSource(Claims(mgr, func(ctx context.Context, claim *v1alpha1.NodeClaim, _ bool, queue workqueue.TypedRateLimitingInterface[v1alpha1.PodRef]) {
			// A later attempt is news for the earlier ones too.
			if filter == nil || filter(claim) || claim.Spec.Attempt > 1 && counts(ctx, claim.Spec.PodRef) {
				queue.Add(claim.Spec.PodRef)
			}
		}))
	return watchPods(b, s.Pods, func(ctx context.Context, ref v1alpha1.PodRef) []v1alpha1.PodRef {
		if filter != nil && !counts(ctx, ref) {
			return nil
		}
		return []v1alpha1.PodRef{ref}
	})
}

// Result ends a pass over a Pod. One that no watch covers is looked at again on a timer.
func (s *Shared) Result(wait time.Duration, watched bool, err error) (reconcile.Result, error) {
	if err != nil {
		return reconcile.Result{}, err
	}
	if !watched {
		wait = lifecycle.Soonest(wait, s.Timing.Recheck)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// Retries paces a controller's retries. The default grows to a quarter of an
// hour, which is too long to leave a machine running.
func Retries[Key comparable](timing lifecycle.Timing) workqueue.TypedRateLimiter[Key] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[Key](20*time.Millisecond, timing.Recheck)
}

// Patch is a merge patch that fails if the object has changed since it was read.
func Patch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// IgnoreStale drops the errors that mean the cache was behind. The event that
// brings it up to date starts another pass.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
