package pods

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// podIndex has the cached claims by their Pod's UID.
const podIndex = "pod"

// indexOf returns an informer's own store. Each event makes several controllers look
// at a Pod and its claims, and a read through the client costs ten times as much.
func indexOf(ctx context.Context, informers cache.Informers, kind client.Object) (toolscache.Indexer, error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer).GetIndexer(), nil
}

func indexClaims(ctx context.Context, informers cache.Informers) (toolscache.Indexer, error) {
	index, err := indexOf(ctx, informers, &v1alpha1.NodeClaim{})
	if err != nil {
		return nil, err
	}
	podOf := func(object any) ([]string, error) {
		return []string{string(object.(*v1alpha1.NodeClaim).Spec.PodRef.UID)}, nil
	}
	return index, index.AddIndexers(toolscache.Indexers{podIndex: podOf})
}

// Cached returns the Pod, or nil if no cache has it. That does not mean that the Pod is gone.
func (c *Cache) Cached(ref v1alpha1.PodRef) *corev1.Pod {
	key := toolscache.NewObjectName(ref.Namespace, ref.Name).String()
	for _, index := range c.pods {
		// An informer's store never fails.
		object, _, _ := index.GetByKey(key)
		if pod, found := object.(*corev1.Pod); found && pod.UID == ref.UID && c.concerns(pod) {
			return pod
		}
	}
	return nil
}

// concerns leaves out a Pod that was given the label on a real Node.
func (c *Cache) concerns(pod *corev1.Pod) bool {
	return !lifecycle.Bound(pod) || c.nodes.Has(pod.Spec.NodeName)
}

// All returns the cached Pods by UID.
func (c *Cache) All() map[types.UID]*corev1.Pod {
	all := map[types.UID]*corev1.Pod{}
	for _, index := range c.pods {
		for _, object := range index.List() {
			pod := object.(*corev1.Pod)
			all[pod.UID] = pod
		}
	}
	return all
}

// Claims returns a Pod's claims from the cache. They must be copied before they are changed.
func (c *Cache) Claims(pod types.UID) lifecycle.Claims {
	var claims []v1alpha1.NodeClaim
	for _, object := range c.indexed(pod) {
		claims = append(claims, *object.(*v1alpha1.NodeClaim))
	}
	return lifecycle.InOrder(claims)
}

// HasClaim reports whether one of a Pod's cached claims matches.
func (c *Cache) HasClaim(pod types.UID, matches func(*v1alpha1.NodeClaim) bool) bool {
	for _, object := range c.indexed(pod) {
		if matches(object.(*v1alpha1.NodeClaim)) {
			return true
		}
	}
	return false
}

func (c *Cache) indexed(pod types.UID) []any {
	// The only error is that of an index which does not exist.
	objects, _ := c.claims.ByIndex(podIndex, string(pod))
	return objects
}

// Owners returns every cached claim. Unlike a list through the client, it copies none.
func (c *Cache) Owners() lifecycle.Owners {
	objects := c.claims.List()
	owners := make(lifecycle.Owners, len(objects))
	for _, object := range objects {
		claim := object.(*v1alpha1.NodeClaim)
		owners[claim.Key()] = claim
	}
	return owners
}
