package placement

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// SetupWithManager adds the controller to the manager. A change to anything that placement reads wakes the waiting Pods.
func (c *Controller) SetupWithManager(mgr manager.Manager) error {
	wakeAll := handler.TypedFuncs[client.Object, v1alpha1.PodRef]{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, queue watch.PodQueue) { c.wakeAll(queue) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, queue watch.PodQueue) { c.wakeAll(queue) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, queue watch.PodQueue) { c.wakeAll(queue) },
	}
	wakeOnNews := func(_ context.Context, _ struct{}, queue watch.PodQueue) { c.wakeAll(queue) }
	wakeOne := func(_ context.Context, pod v1alpha1.PodRef, queue watch.PodQueue) { queue.Add(pod) }

	pods := watch.PodController{Name: "placement", Pods: c.Pods, Recheck: c.Recheck, OnlyPods: mayWait}.Builder(mgr)
	return volumes.WakePods(pods, c.Client).
		Watches(&storagev1.StorageClass{}, wakeAll).
		Watches(&v1alpha1.NodePool{}, wakeAll, builder.WithPredicates(watch.PolicyChanged())).
		Watches(&corev1.Namespace{}, wakeAll, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&corev1.ConfigMap{}, wakeAll).
		Watches(&corev1.Service{}, wakeAll, builder.WithPredicates(predicate.Funcs{UpdateFunc: selectorChanged})).
		Watches(&networkingv1.NetworkPolicy{}, wakeAll, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Node{}, wakeAll, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(c.podSeen)).
		WatchesRawSource(watch.Channel(c.Blocklist.Subscribe(), wakeOnNews)).
		WatchesRawSource(watch.Channel(c.Quota.BudgetChanges(), wakeOnNews)).
		WatchesRawSource(watch.Channel(c.Images.Answered(), wakeOne)).
		WatchesRawSource(c.Quota.Turns()).
		WatchesRawSource(c.Relays.Changes()).
		Complete(c)
}

func selectorChanged(e event.UpdateEvent) bool {
	return !maps.Equal(e.ObjectOld.(*corev1.Service).Spec.Selector, e.ObjectNew.(*corev1.Service).Spec.Selector)
}

// mayWait leaves out the Pods that have their instance.
func mayWait(_ context.Context, pod *corev1.Pod) bool {
	return lifecycle.Gated(pod) || lifecycle.AwaitsInstance(pod)
}

// wakeAll paces the Pods. The first of each queue is woken at once all the same, and wakes the next if it can go.
func (c *Controller) wakeAll(queue watch.PodQueue) {
	everyone := sets.New(c.Quota.RejoinAll()...)
	everyone.Insert(c.Waiting.all()...)
	var after time.Duration
	for ref := range everyone {
		queue.AddAfter(ref, after)
		after += quota.Pace
	}
}

// podSeen gives a new Pod its place in its queues, in the order in which the watch shows the Pods.
// One that is over may leave a volume to another.
func (c *Controller) podSeen(ctx context.Context, object client.Object) []v1alpha1.PodRef {
	pod := object.(*corev1.Pod)
	if lifecycle.Terminal(pod) || pod.DeletionTimestamp != nil {
		return volumes.NextInLine(ctx, c.Client, pod)
	}
	if lifecycle.Bound(pod) || !lifecycle.NeedsInstance(pod, nil, c.Clock.Now()) {
		return nil
	}
	c.Quota.Join(pod, c.likelyOwner(ctx, pod))
	return []v1alpha1.PodRef{lifecycle.RefOf(pod)}
}

// nodeChanged leaves out heartbeats.
func nodeChanged(update event.UpdateEvent) bool {
	before := update.ObjectOld.(*corev1.Node)
	after := update.ObjectNew.(*corev1.Node)
	return !equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!maps.Equal(labelsToMatch(before), labelsToMatch(after)) ||
		before.Annotations[v1alpha1.ExtrasAnnotation] != after.Annotations[v1alpha1.ExtrasAnnotation] ||
		before.Annotations[v1alpha1.NoAgentAnnotation] != after.Annotations[v1alpha1.NoAgentAnnotation] ||
		before.Annotations[v1alpha1.FeaturesAnnotation] != after.Annotations[v1alpha1.FeaturesAnnotation]
}

// labelsToMatch leaves out the revision of the Node's capacity, which no waiting Pod asks for.
func labelsToMatch(node *corev1.Node) map[string]string {
	labels := maps.Clone(node.Labels)
	delete(labels, v1alpha1.CapacityRevisionLabel)
	return labels
}
