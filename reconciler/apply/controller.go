package apply

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/predicates"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrl "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/internal/serve"
	"github.com/nebula-gitops/nebula/sources"
)

// Options is what the GitSource controller is made from.
type Options struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Client
	Events record.EventRecorder
	Clock  clock.Clock
	// Retry is the wait after a sync that failed for a reason that may pass.
	Retry time.Duration
	// Hook is where POST /hook is served.
	Hook net.Listener
	// Proposed is told when a webhook says that a source's pull requests have changed. It must not wait.
	Proposed func(*v1alpha1.GitSource)
}

type controller struct {
	Options
	syncer *Syncer
	flux   *flux
}

// Setup adds the GitSource controller to the manager, and serves POST /hook on the
// listener. It passes the webhooks of pull requests on to proposed.
func Setup(mgr manager.Manager, options Options) (err error) {
	c := controller{
		Options: options, flux: &flux{Options: options, cache: mgr.GetCache()},
		syncer: &Syncer{Cluster: options.Live, Sources: &sources.Client{Cluster: options.Live, Clock: options.Clock}},
	}
	hooks := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		routes := http.NewServeMux()
		routes.Handle("POST /hook", sources.Receiver{Cluster: options.Client, Proposed: options.Proposed, Pushed: func(source *v1alpha1.GitSource) {
			c.flux.pushed(source)
			// The queue makes one pass of a burst.
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(source)})
		}})
		go func() {
			if err := serve.Serve(ctx, routes, options.Hook); err != nil {
				log.FromContext(ctx).Error(err, "No more webhooks are received; sources still sync on their interval")
			}
		}()
		return nil
	})
	c.flux.controller, err = builder.ControllerManagedBy(mgr).
		For(&v1alpha1.GitSource{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicates.ReconcileRequestedPredicate{}))).
		WatchesRawSource(hooks).WithOptions(ctrl.Options{MaxConcurrentReconciles: 4}).Build(c)
	return err
}

func (c controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var source v1alpha1.GitSource
	if err := c.Live.Get(ctx, request.NamespacedName, &source); apierrors.IsNotFound(err) {
		c.syncer.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil || source.Spec.Suspend {
		return reconcile.Result{}, err
	}
	if err := c.flux.follow(ctx, &source); err != nil {
		log.FromContext(ctx).Error(err, "Cannot watch or wake Flux; the source still syncs on its interval")
	}
	before, wait := conditions.GetMessage(&source, meta.ReadyCondition), source.Spec.Interval.Duration
	err := c.syncer.Sync(ctx, &source)
	if ready := conditions.Get(&source, meta.ReadyCondition); ready != nil && ready.Message != before {
		kind := corev1.EventTypeNormal
		if err != nil {
			kind = corev1.EventTypeWarning
		}
		c.Events.Event(&source, kind, ready.Reason, ready.Message)
		log.FromContext(ctx).Info("Synced", "result", ready.Message)
	}
	// Only a new commit mends a revision. Anything else may pass.
	if failure, _ := errors.AsType[outcome.Failure](err); err != nil && failure.Reason != v1alpha1.InvalidRevisionReason {
		wait = min(wait, c.Retry)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}
