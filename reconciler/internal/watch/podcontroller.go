package watch

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// workers is how many Pods a controller works on at once.
const workers = 16

// PodQueue is the work queue of a controller of Pods. Its key holds the UID, so a
// Pod is never taken for an earlier one of the same name.
type PodQueue = Queue[v1alpha1.PodRef]

// PodController describes a controller that is woken by a Pod and by its claims.
type PodController struct {
	Name string
	Pods *pods.Cache
	// Recheck is the longest wait before a failed pass is tried again.
	Recheck time.Duration
	// OnlyClaims may be nil. If it is set, a Pod wakes the controller only if one of its claims passes it.
	OnlyClaims func(*v1alpha1.NodeClaim) bool
	// OnlyPods may be nil. If it is set, a cached Pod and its claims wake the controller only while the Pod passes it.
	// The update after which the Pod no longer passes also wakes it.
	OnlyPods func(context.Context, *corev1.Pod) bool
}

// Builder begins the controller. The caller may add sources of its own.
func (p PodController) Builder(mgr manager.Manager) *builder.TypedBuilder[v1alpha1.PodRef] {
	claimChanged := func(ctx context.Context, change ClaimEvent, queue PodQueue) {
		ref := change.Claim.Spec.PodRef
		if p.wokenByClaim(change.Claim) && p.passes(ctx, p.Pods.Cached(ref)) {
			queue.Add(ref)
		}
	}
	// For an update, this is called with both versions.
	podChanged := func(ctx context.Context, pod *corev1.Pod) []v1alpha1.PodRef {
		if !p.wokenByPod(pod.UID) || !p.passes(ctx, pod) {
			return nil
		}
		return []v1alpha1.PodRef{lifecycle.RefOf(pod)}
	}

	b := builder.TypedControllerManagedBy[v1alpha1.PodRef](mgr).
		Named(p.Name).
		WithOptions(controller.TypedOptions[v1alpha1.PodRef]{
			MaxConcurrentReconciles: workers,
			RateLimiter:             Retries[v1alpha1.PodRef](p.Recheck),
		}).
		WithLogConstructor(podLogger(mgr.GetLogger().WithValues("controller", p.Name))).
		WatchesRawSource(Claims(mgr.GetCache(), claimChanged))
	for _, informers := range p.Pods.Informers() {
		b = b.WatchesRawSource(source.TypedKind(informers, &corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(podChanged)))
	}
	return b
}

func (p PodController) wokenByClaim(claim *v1alpha1.NodeClaim) bool {
	if p.OnlyClaims == nil || p.OnlyClaims(claim) {
		return true
	}
	// A later attempt is news for the earlier ones too.
	return claim.Spec.Attempt > 1 && p.wokenByPod(claim.Spec.PodRef.UID)
}

func (p PodController) wokenByPod(pod types.UID) bool {
	return p.OnlyClaims == nil || p.Pods.HasClaim(pod, p.OnlyClaims)
}

// passes takes nil for a Pod that no cache has.
func (p PodController) passes(ctx context.Context, pod *corev1.Pod) bool {
	return p.OnlyPods == nil || pod == nil || p.OnlyPods(ctx, pod)
}

func podLogger(logger logr.Logger) func(*v1alpha1.PodRef) logr.Logger {
	return func(ref *v1alpha1.PodRef) logr.Logger {
		if ref == nil {
			return logger
		}
		return logger.WithValues("pod", ref.Namespace+"/"+ref.Name)
	}
}

// Requeue ends a pass over a Pod. A Pod that no watch covers is looked at again within recheck.
func Requeue(lookup pods.Lookup, wait, recheck time.Duration) reconcile.Result {
	if lookup.Unwatched {
		wait = waits.Soonest(wait, recheck)
	}
	return reconcile.Result{RequeueAfter: wait}
}
