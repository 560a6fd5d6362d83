package relay

import (
	"context"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
)

// podField selects the relays of one Pod, by its UID.
const podField = "pod"

// Cache has every relay. What it returns is shared, and must be copied before it is changed.
type Cache struct {
	relays cache.Cache
	// failures has why a Pod's relay was last not set up, by the Pod's UID. No object can show that.
	failures sync.Map
}

// NewCache adds a cache of the relays to the manager.
func NewCache(ctx context.Context, mgr manager.Manager) (*Cache, error) {
	relays, err := pods.AddCache(mgr, cache.Options{
		DefaultNamespaces:    map[string]cache.Config{v1alpha1.Namespace: {}},
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{nameLabel: v1alpha1.RelayName}),
	})
	if err != nil {
		return nil, err
	}
	podUID := func(relay client.Object) []string { return []string{string(podOf(relay).UID)} }
	return &Cache{relays: relays}, relays.IndexField(ctx, &corev1.Pod{}, podField, podUID)
}

// Changes wakes a controller for each Pod whose relay has changed.
func (c *Cache) Changes() source.TypedSyncingSource[v1alpha1.PodRef] {
	return source.TypedKind(c.relays, client.Object(&corev1.Pod{}), handler.TypedEnqueueRequestsFromMapFunc(wakePod))
}

// Of returns a claim's relays. The claim may be nil.
func (c *Cache) Of(ctx context.Context, claim *v1alpha1.NodeClaim) View {
	if claim == nil || !claim.Spec.HasRelay() {
		return View{}
	}
	view := viewOf(claim, c.ofPod(ctx, claim.Spec.PodRef))
	if failure, failed := c.failures.Load(claim.Spec.PodRef.UID); failed {
		view.failure = failure.(string)
	}
	return view
}

// ofPod returns the relays of all the Pod's claims.
func (c *Cache) ofPod(ctx context.Context, pod v1alpha1.PodRef) []corev1.Pod {
	return c.list(ctx, client.MatchingFields{podField: string(pod.UID)})
}

// viewOf picks a claim's relays from among its Pod's. A nil claim has none.
func viewOf(claim *v1alpha1.NodeClaim, relays []corev1.Pod) View {
	var own []corev1.Pod
	for _, relay := range relays {
		if claim != nil && relay.Labels[v1alpha1.RelayClaimLabel] == string(claim.UID) {
			own = append(own, relay)
		}
	}
	return NewView(own...)
}

func (c *Cache) list(ctx context.Context, which client.ListOption) []corev1.Pod {
	var relays corev1.PodList
	// A read of the cache fails only at shutdown.
	_ = c.relays.List(ctx, &relays, which, client.UnsafeDisableDeepCopy)
	return relays.Items
}

// podOf returns the Pod that a relay, its Secret or its NetworkPolicy is for. It is zero for any other object.
func podOf(object client.Object) v1alpha1.PodRef {
	parts := strings.Split(object.GetAnnotations()[v1alpha1.RelayPodAnnotation], "/")
	if len(parts) != 3 {
		return v1alpha1.PodRef{}
	}
	return v1alpha1.PodRef{Namespace: parts[0], Name: parts[1], UID: types.UID(parts[2])}
}

func wakePod(_ context.Context, object client.Object) []v1alpha1.PodRef {
	if pod := podOf(object); pod.UID != "" {
		return []v1alpha1.PodRef{pod}
	}
	return nil
}
