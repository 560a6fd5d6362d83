// Package watch has the event sources and the pacing that Nebula's controllers share.
package watch

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Queue is a controller's work queue.
type Queue[Key comparable] = workqueue.TypedRateLimitingInterface[Key]

// ClaimEvent is a new version of a claim, or its last one.
type ClaimEvent struct {
	Claim *v1alpha1.NodeClaim
	Gone  bool
	// Unseen means that the watch did not see the claim go, and only misses it in a new list. Nobody need have deleted it:
	// a restore of etcd has the same effect.
	Unseen bool
}

// Forced reports whether someone removed the claim's finalizer and deleted it, while it may still have had a machine.
func (e ClaimEvent) Forced() bool { return e.Gone && !e.Unseen && !lifecycle.Ended(e.Claim) }

// Claims is a source of each change to a claim, but for those that only show its cost.
func Claims[Key comparable](informers cache.Cache, handle func(context.Context, ClaimEvent, Queue[Key])) source.TypedSyncingSource[Key] {
	return source.TypedKind(informers, &v1alpha1.NodeClaim{}, handler.TypedFuncs[*v1alpha1.NodeClaim, Key]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[*v1alpha1.NodeClaim], queue Queue[Key]) {
			handle(ctx, ClaimEvent{Claim: e.Object}, queue)
		},
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*v1alpha1.NodeClaim], queue Queue[Key]) {
			handle(ctx, ClaimEvent{Claim: e.Object, Gone: true, Unseen: e.DeleteStateUnknown}, queue)
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*v1alpha1.NodeClaim], queue Queue[Key]) {
			if e.ObjectOld.UID != e.ObjectNew.UID {
				// A watch that was cut off shows a replacement as an update.
				handle(ctx, ClaimEvent{Claim: e.ObjectOld, Gone: true, Unseen: true}, queue)
			}
			if !lifecycle.CostOnly(e.ObjectOld, e.ObjectNew) {
				handle(ctx, ClaimEvent{Claim: e.ObjectNew}, queue)
			}
		},
	})
}

// Budgets is a source of each change that people make to a Budget.
func Budgets[Key comparable](informers cache.Cache, handle func(budget *v1alpha1.Budget, gone bool, queue Queue[Key])) source.TypedSyncingSource[Key] {
	return source.TypedKind(informers, &v1alpha1.Budget{}, handler.TypedFuncs[*v1alpha1.Budget, Key]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1alpha1.Budget], queue Queue[Key]) {
			handle(e.Object, false, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1alpha1.Budget], queue Queue[Key]) {
			handle(e.Object, true, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1alpha1.Budget], queue Queue[Key]) {
			// The generation would not do, as one that was replaced or restored can have the same.
			edited := !equality.Semantic.DeepEqual(e.ObjectOld.Spec, e.ObjectNew.Spec) || !maps.Equal(e.ObjectOld.Annotations, e.ObjectNew.Annotations)
			if edited || e.ObjectOld.UID != e.ObjectNew.UID {
				handle(e.ObjectNew, false, queue)
			}
		},
	})
}

// Channel is a source of news that is in no object.
func Channel[News any, Key comparable](
	channel <-chan event.TypedGenericEvent[News], handle func(context.Context, News, Queue[Key]),
) source.TypedSource[Key] {
	return source.TypedChannel(channel, handler.TypedFuncs[News, Key]{
		GenericFunc: func(ctx context.Context, e event.TypedGenericEvent[News], queue Queue[Key]) {
			handle(ctx, e.Object, queue)
		},
	})
}

// Signal sends an event to such a channel, unless one is waiting to be taken already.
func Signal(channel chan<- event.TypedGenericEvent[struct{}]) {
	select {
	case channel <- event.TypedGenericEvent[struct{}]{}:
	default:
	}
}

// PolicyChanged passes the changes to a NodePool that people make: to its spec, and to annotations such as paused.
func PolicyChanged() predicate.Predicate {
	return predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
}

// Retries paces a controller's retries, up to a longest wait. The default grows to
// a quarter of an hour, which is too long to leave a machine running.
func Retries[Key comparable](longest time.Duration) workqueue.TypedRateLimiter[Key] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[Key](20*time.Millisecond, longest)
}
