package pods

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// podIndex has the cached claims by their Pod's UID.
const podIndex = "pod"

// indexClaims returns the informer's own index. Each event of a Pod makes several controllers
// look at its claims, and a List through the client costs ten times as much.
func indexClaims(ctx context.Context, informers cache.Informers) (toolscache.Indexer, error) {
	informer, err := informers.GetInformer(ctx, &v1alpha1.NodeClaim{})
	if err != nil {
		return nil, err
	}
	podOf := func(object any) ([]string, error) {
		return []string{string(object.(*v1alpha1.NodeClaim).Spec.PodRef.UID)}, nil
	}
	if err := informer.AddIndexers(toolscache.Indexers{podIndex: podOf}); err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer).GetIndexer(), nil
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
