package apply

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrl "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/sources"
)

// flux connects the controller to GitRepositories. It asks for them only once a
// source names one, so Flux may be installed at any time, or never.
type flux struct {
	Options
	cache      cache.Cache
	controller ctrl.Controller

	mu       sync.Mutex
	watching bool
	// behind has the sources whose GitRepository may not know of a push.
	behind sets.Set[string]
}

func gitRepository() *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(sources.GitRepositoryKind())
	return object
}

func (f *flux) pushed(source *v1alpha1.GitSource) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if source.Spec.SourceRef != nil {
		f.behind = f.behind.Union(sets.New(source.Name))
	}
}

// follow watches the source's GitRepository, and passes a push on as Flux's own receiver would.
func (f *flux) follow(ctx context.Context, source *v1alpha1.GitSource) error {
	ref, kind := source.Spec.SourceRef, sources.GitRepositoryKind()
	if ref == nil {
		return nil
	}
	if _, err := f.Live.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); apimeta.IsNoMatchError(err) {
		// The sync says so, and is tried again soon.
		return nil
	} else if err != nil {
		return err
	}
	if behind, err := f.watch(source.Name); err != nil || !behind {
		return err
	}
	repository := gitRepository()
	repository.Namespace, repository.Name = ref.Namespace, ref.Name
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, f.Clock.Now().Format(time.RFC3339Nano))
	return client.IgnoreNotFound(f.Live.Patch(ctx, repository, client.RawPatch(types.MergePatchType, patch)))
}

// watch also takes the source out of those that are behind.
func (f *flux) watch(name string) (behind bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.watching {
		err = f.controller.Watch(source.Kind[client.Object](f.cache, gitRepository(), handler.EnqueueRequestsFromMapFunc(f.consumers)))
		f.watching = err == nil
	}
	defer f.behind.Delete(name)
	return f.behind.Has(name), err
}

func (f *flux) consumers(ctx context.Context, repository client.Object) (requests []reconcile.Request) {
	var all v1alpha1.GitSourceList
	// Reading the cache fails only at shutdown.
	_ = f.Client.List(ctx, &all)
	for _, source := range all.Items {
		if ref := source.Spec.SourceRef; ref != nil && ref.Namespace == repository.GetNamespace() && ref.Name == repository.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&source)})
		}
	}
	return requests
}
