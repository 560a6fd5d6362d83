// Package services warns of each Service that cannot reach a Pod of Nebula's. Such a Pod is billed all the same.
package services

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

const (
	// reason is that of the Events.
	reason = "ServiceCannotReachPod"
	// reminderInterval repeats an Event before Kubernetes drops it, which is after an hour.
	reminderInterval = 25 * time.Minute
	// relayRechecks is how long a relay may take to link up, or to be replaced, before that is worth an Event.
	relayRechecks = 3
	// rememberedWarnings is enough for 10,000 Pods with a fault each.
	rememberedWarnings = 16384
)

// Controller gives an Event to the Service and to the Pod.
type Controller struct {
	// Client reads from the cache.
	Client client.Reader
	Pods   *pods.Cache
	Events record.EventRecorder
	Clock  clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration

	// told has the warnings that were given within the reminderInterval.
	told *cache.LRUExpireCache
}

// warning is one fault between a Service and a Pod.
type warning struct {
	service types.UID
	pod     types.UID
	fault   string
}

// SetupWithManager adds the controller to the manager.
func (c *Controller) SetupWithManager(mgr manager.Manager) error {
	c.told = cache.NewLRUExpireCacheWithClock(rememberedWarnings, c.Clock)
	return watch.PodController{Name: "services", Pods: c.Pods, Recheck: c.Recheck, OnlyPods: c.isSelected}.Builder(mgr).
		Watches(&corev1.Service{}, handler.TypedEnqueueRequestsFromMapFunc(c.podsOf)).
		Complete(c)
}

func (c *Controller) podsOf(ctx context.Context, object client.Object) []v1alpha1.PodRef {
	service := object.(*corev1.Service)
	var optedIn corev1.PodList
	// A read of the cache fails only at shutdown.
	_ = c.Client.List(ctx, &optedIn, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector), client.UnsafeDisableDeepCopy)
	var selected []v1alpha1.PodRef
	for i := range optedIn.Items {
		selected = append(selected, lifecycle.RefOf(&optedIn.Items[i]))
	}
	return selected
}

func (c *Controller) isSelected(ctx context.Context, pod *corev1.Pod) bool {
	return len(c.servicesOf(ctx, pod)) > 0
}

// servicesOf returns the Services that select a Pod. It has none for a Pod that is not Nebula's, or that is over.
func (c *Controller) servicesOf(ctx context.Context, pod *corev1.Pod) []corev1.Service {
	if pod == nil || !lifecycle.Confined(pod) || lifecycle.Terminal(pod) || pod.DeletionTimestamp != nil {
		return nil
	}
	var services corev1.ServiceList
	// A read of the cache fails only at shutdown.
	_ = c.Client.List(ctx, &services, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(services.Items, func(service corev1.Service) bool { return !kube.ServiceSelects(&service, pod) })
}

// Reconcile holds one Pod against each Service that selects it.
func (c *Controller) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	pod := c.Pods.Cached(ref)
	var wait time.Duration
	for _, service := range c.servicesOf(ctx, pod) {
		wait = waits.Soonest(wait, c.check(&service, pod, c.Pods.Claims(ref.UID).Current(pod)))
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// check warns of each fault between a Service and a Pod that it selects. It returns the time until another warning may be due.
func (c *Controller) check(service *corev1.Service, pod *corev1.Pod, claim *v1alpha1.NodeClaim) time.Duration {
	faults := faultsOf(service, pod, claim)
	var wait time.Duration
	if fault, since := relayFault(pod); fault != "" {
		wait = relayRechecks*c.Recheck - c.Clock.Since(since)
		if wait <= 0 {
			faults = append(faults, fault)
		}
	}
	for _, fault := range faults {
		c.warn(service, pod, fault)
		wait = waits.Soonest(wait, reminderInterval)
	}
	return wait
}

func (c *Controller) warn(service *corev1.Service, pod *corev1.Pod, fault string) {
	key := warning{service: service.UID, pod: pod.UID, fault: fault}
	if _, told := c.told.Get(key); told {
		return
	}
	c.told.Add(key, nil, reminderInterval)
	message := "Service " + service.Name + " cannot reach Pod " + pod.Name + ": " + fault
	c.Events.Event(service, corev1.EventTypeWarning, reason, message)
	c.Events.Event(pod, corev1.EventTypeWarning, reason, message)
}
