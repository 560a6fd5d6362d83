package capacity

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// limits says how much one Pod may ask for, so that no single request can inflate a Node.
type limits struct {
	// scheduled is the size of the largest machine.
	scheduled corev1.ResourceList
	// unscheduled is for a Pod that was created with a nodeName, so that nothing has checked whether it fits.
	unscheduled corev1.ResourceList
}

func newLimits(floor corev1.ResourceList) limits {
	largest := amountsOf(corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(catalog.MaxCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(catalog.MaxBytes, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(catalog.MaxBytes, resource.BinarySI),
		v1alpha1.GPUResource:            *resource.NewQuantity(catalog.MaxGPUs, resource.DecimalSI),
	})
	return limits{scheduled: largest.atLeast(amountsOf(floor)).list(), unscheduled: floor}
}

// excess is a request that is over its limit.
type excess struct {
	name      corev1.ResourceName
	requested resource.Quantity
	limit     resource.Quantity
}

func (e *excess) message() string {
	return fmt.Sprintf("the Pod requests %s of %s, and the virtual Node gives it at most %s", &e.requested, e.name, &e.limit)
}

// requestsOf returns what the scheduler counts for the Pod, with its init containers and its overhead, or else what is too much.
func (l limits) requestsOf(pod *corev1.Pod) (amounts, *excess) {
	limit := l.scheduled
	if lifecycle.Bound(pod) && !wasScheduled(pod) {
		limit = l.unscheduled
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	for _, name := range resourceNames {
		if requested := requests[name]; requested.Cmp(limit[name]) > 0 {
			return amounts{}, &excess{name: name, requested: requested, limit: limit[name]}
		}
	}
	return amountsOf(requests), nil
}

// wasScheduled goes by the condition that the API server sets with a binding.
func wasScheduled(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionTrue
	})
}

// toReject returns nil unless the Pod takes more room on its Node than it may.
func (l limits) toReject(pod *corev1.Pod) *excess {
	if !lifecycle.Bound(pod) || lifecycle.Terminal(pod) {
		return nil
	}
	_, excess := l.requestsOf(pod)
	return excess
}

// rejecter fails a bound Pod that is too large, as a kubelet does. The Node does not grow for such a
// Pod, and the scheduler would count it as full for as long as the Pod has not ended.
type rejecter struct {
	pods   *pods.Cache
	writer pods.Writer
	limits limits
}

func (r *rejecter) setupWithManager(mgr manager.Manager, recheck time.Duration) error {
	oversized := func(_ context.Context, pod *corev1.Pod) []v1alpha1.PodRef {
		if r.limits.toReject(pod) == nil {
			return nil
		}
		return []v1alpha1.PodRef{lifecycle.RefOf(pod)}
	}
	b := builder.TypedControllerManagedBy[v1alpha1.PodRef](mgr).
		Named("oversized-pod").
		WithOptions(controller.TypedOptions[v1alpha1.PodRef]{RateLimiter: watch.Retries[v1alpha1.PodRef](recheck)})
	for _, informers := range r.pods.Informers() {
		b = b.WatchesRawSource(source.TypedKind(informers, &corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(oversized)))
	}
	return b.Complete(r)
}

// Reconcile fails one Pod, with the reason that a kubelet would give.
func (r *rejecter) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	pod := r.pods.Cached(ref)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	excess := r.limits.toReject(pod)
	if excess == nil {
		return reconcile.Result{}, nil
	}
	failed := pod.DeepCopy()
	failed.Status.Phase = corev1.PodFailed
	failed.Status.Reason = "OutOf" + string(excess.name)
	failed.Status.Message = excess.message()
	return reconcile.Result{}, kube.IgnoreStale(r.writer.UpdateStatus(ctx, pod, failed))
}
