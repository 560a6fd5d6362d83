package workloads

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

var errNotCached = errors.New("this kind is not in the cache")

// NewCachedFinder returns a Finder with a cache of its own, which it adds to the manager. The cache watches
// a kind from the first time that a Pod leads to it, so 10,000 Jobs of one Pod each cost one list.
func NewCachedFinder(mgr manager.Manager, live client.Reader, costLabels []string, clock clock.PassiveClock) (*Finder, error) {
	owners, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:       mgr.GetHTTPClient(),
		Scheme:           mgr.GetScheme(),
		Mapper:           mgr.GetRESTMapper(),
		DefaultTransform: func(item any) (any, error) { return trimmed(item, costLabels), nil },
	})
	if err != nil {
		return nil, err
	}
	return NewFinder(ownerCache{Cache: owners}, live, costLabels, clock), mgr.Add(owners)
}

// trimmed drops the annotations and the other labels, which can be far larger than the rest.
func trimmed(item any, costLabels []string) any {
	if object, ok := item.(*metav1.PartialObjectMetadata); ok {
		object.ObjectMeta = metav1.ObjectMeta{
			Namespace:       object.Namespace,
			Name:            object.Name,
			UID:             object.UID,
			ResourceVersion: object.ResourceVersion,
			Labels:          Pick(object.Labels, costLabels),
			OwnerReferences: object.OwnerReferences,
		}
	}
	return item
}

// ownerCache fails where a cache would wait to be filled.
type ownerCache struct {
	cache.Cache
}

func (c ownerCache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	// Few Pods are owners, and a cluster has too many to watch them all.
	if object.GetObjectKind().GroupVersionKind().Kind == "Pod" {
		return errNotCached
	}
	informer, err := c.GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	if !informer.HasSynced() {
		return errNotCached
	}
	return c.Cache.Get(ctx, key, object, options...)
}
