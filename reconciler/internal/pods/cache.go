// Package pods is how the manager reads and writes Pods.
package pods

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Cache has the Pods that concern Nebula: those on a virtual Node, whatever their
// labels, and those that opted in and are not bound yet. What it returns is shared,
// and must be copied before it is changed.
type Cache struct {
	// caches has the manager's own, for the Pods that opted in, and one for the other Pods on each Node.
	// The API server gives a watch on one Node a buffer of ten events, so such a watch could not carry them all.
	caches []cache.Cache
	nodes  sets.Set[string]
	// pods has the store of each of those caches.
	pods   []toolscache.Indexer
	claims toolscache.Indexer
	live   client.Reader
	// gone has the Pods that the API server has just said are gone.
	gone *utilcache.LRUExpireCache
	// removing has the UIDs that were given to NoteRemoving.
	removing *lru.Cache
	rewinds  rewinds
	// removed has the claims that were given to KeepRemoved, by their Pod's UID.
	removed *lru.Cache
}

// OptedIn is what the Pods in the manager's own cache must be limited to.
func OptedIn() cache.ByObject {
	return cache.ByObject{Label: labels.SelectorFromSet(labels.Set{v1alpha1.EnabledLabel: "true"}), Transform: Compact()}
}

// NewCache adds a cache for each provider's Node to the manager.
func NewCache(ctx context.Context, mgr manager.Manager, providers []string) (*Cache, error) {
	claims, err := indexClaims(ctx, mgr.GetCache())
	if err != nil {
		return nil, err
	}
	c := &Cache{
		caches:   []cache.Cache{mgr.GetCache()},
		nodes:    sets.New[string](),
		claims:   claims,
		live:     mgr.GetAPIReader(),
		gone:     utilcache.NewLRUExpireCache(4096),
		removing: lru.New(rememberedPods),
		rewinds:  newRewinds(),
		removed:  lru.New(rememberedPods),
	}
	for _, provider := range providers {
		node := v1alpha1.NodeName(provider)
		others, err := addNodeCache(mgr, node)
		if err != nil {
			return nil, err
		}
		c.nodes.Insert(node)
		c.caches = append(c.caches, others)
	}
	for _, informers := range c.caches {
		index, err := indexOf(ctx, informers, &corev1.Pod{})
		if err != nil {
			return nil, err
		}
		c.pods = append(c.pods, index)
	}
	return c, nil
}

// addNodeCache caches the Pods on a Node that lack the label to opt in.
func addNodeCache(mgr manager.Manager, node string) (cache.Cache, error) {
	notOptedIn, err := labels.Parse(v1alpha1.EnabledLabel + "!=true")
	if err != nil {
		return nil, err
	}
	return AddCache(mgr, cache.Options{
		DefaultFieldSelector: fields.OneTermEqualSelector("spec.nodeName", node),
		DefaultLabelSelector: notOptedIn,
	})
}

// AddCache gives the manager another cache, for Pods that its own leaves out. The options say which.
func AddCache(mgr manager.Manager, options cache.Options) (cache.Cache, error) {
	options.HTTPClient = mgr.GetHTTPClient()
	options.Scheme = mgr.GetScheme()
	options.Mapper = mgr.GetRESTMapper()
	options.DefaultTransform = cache.TransformStripManagedFields()
	added, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	return added, mgr.Add(earlyCache{added})
}

// earlyCache has the method by which the manager knows to start a cache with its own, before any controller.
type earlyCache struct{ cache.Cache }

func (c earlyCache) GetCache() cache.Cache { return c.Cache }

// Informers returns the caches whose events a controller of Pods must watch.
func (c *Cache) Informers() []cache.Cache { return c.caches }

// Live returns the Pod as the API server has it, or nil if it is gone.
func (c *Cache) Live(ctx context.Context, ref v1alpha1.PodRef) (*corev1.Pod, error) {
	if _, gone := c.gone.Get(ref.UID); gone {
		return nil, nil
	}
	var pod corev1.Pod
	err := c.live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pod)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if pod.UID != ref.UID {
		// There is no such Pod, or only a later one of its name.
		c.gone.Add(ref.UID, nil, Memory)
		return nil, nil
	}
	return &pod, nil
}

// Lookup is a Pod as one pass of a controller sees it.
type Lookup struct {
	// Pod is nil if the Pod is gone.
	Pod *corev1.Pod
	// Unwatched means that no cache has the Pod, so no event will tell of its next change.
	Unwatched bool
}

// NoteRemoving is for a deleted Pod whose machines have ended, and that no finalizer keeps.
// Once it has left the cache, nobody need ask whether it is gone.
func (c *Cache) NoteRemoving(pod types.UID) { c.removing.Add(pod, nil) }

// Get takes a Pod for gone only if the API server says so, or if this manager has removed it.
func (c *Cache) Get(ctx context.Context, ref v1alpha1.PodRef) (Lookup, error) {
	if pod := c.Cached(ref); pod != nil {
		return Lookup{Pod: pod}, nil
	}
	if c.wasRemoving(ref.UID) {
		return Lookup{}, nil
	}
	pod, err := c.Live(ctx, ref)
	return Lookup{Pod: pod, Unwatched: pod != nil}, err
}

// wasRemoving drops its note once the last claim disagrees, as a restore of etcd may have undone the deletion.
// Such a claim soon agrees again, because it takes its end from the ledger.
func (c *Cache) wasRemoving(pod types.UID) bool {
	last := c.Claims(pod).Last()
	if last != nil && last.Status.Reason != v1alpha1.ReasonPodDeleted {
		c.removing.Remove(pod)
	}
	_, noted := c.removing.Get(pod)
	return noted
}

// WithClaims returns a Pod and its claims.
func (c *Cache) WithClaims(ctx context.Context, ref v1alpha1.PodRef) (Lookup, lifecycle.Claims, error) {
	claims := c.Claims(ref.UID)
	earlier := c.rewinds.latestVersion(ref.UID)
	lookup, err := c.getFor(ctx, ref, claims)
	if lookup.Pod != nil && !lookup.Unwatched {
		c.rewinds.note(lookup.Pod, earlier)
	}
	if lookup.Pod == nil || !c.Rewound(lookup.Pod) {
		return lookup, c.withRemoved(ref, claims), err
	}
	claims, err = lifecycle.ClaimsOf(ctx, c.live, ref.UID)
	return lookup, c.withRemoved(ref, claims), err
}

// getFor spares the API server where a controller would have nothing to do: a
// Pod that no cache has counts as gone if it has no claims.
func (c *Cache) getFor(ctx context.Context, ref v1alpha1.PodRef, claims lifecycle.Claims) (Lookup, error) {
	if len(claims) == 0 {
		return Lookup{Pod: c.Cached(ref)}, nil
	}
	return c.Get(ctx, ref)
}
