// Package review tells a source's forge what Nebula makes of its commits. It comments on each open
// pull request with a plan, and sets a status on the last commit that sync has fetched.
package review

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/sources"
)

const (
	// minInterval is the least time between two polls of a forge, whatever the source's interval.
	minInterval = 30 * time.Second
	// retryInterval is the wait after a pass that failed.
	retryInterval = time.Minute
)

// Controller plans each GitSource's pull requests, and sets the status of the commits that sync has seen.
type Controller struct {
	cluster client.Client
	fetcher *sources.Client
	forges  *forge.Connector
	planner plan.Planner
	events  record.EventRecorder
	wakes   chan event.GenericEvent

	mu sync.Mutex
	// published has, by source name, a key for each status and plan that its forge has been sent.
	// It is lost at a restart, which only sends them again.
	published map[string]sets.Set[string]
}

// NewController returns a Controller that tells the time by the planner's clock. The cluster's client may cache.
func NewController(
	cluster client.Client, fetcher *sources.Client, forges *forge.Connector, planner plan.Planner, events record.EventRecorder,
) *Controller {
	return &Controller{
		cluster:   cluster,
		fetcher:   fetcher,
		forges:    forges,
		planner:   planner,
		events:    events,
		wakes:     make(chan event.GenericEvent, 256),
		published: map[string]sets.Set[string]{},
	}
}

// Setup adds the controller to the manager.
func (c *Controller) Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("review").
		For(&v1alpha1.GitSource{}).
		WatchesRawSource(source.Channel(c.wakes, &handler.EnqueueRequestForObject{})).
		Complete(reconcile.Func(c.reconcile))
}

// Wake asks for a source's pull requests to be looked at now. It never blocks. If too many
// requests are waiting it drops this one, and the source is looked at on its next interval.
func (c *Controller) Wake(source *v1alpha1.GitSource) {
	select {
	case c.wakes <- event.GenericEvent{Object: source}:
	default:
	}
}

func (c *Controller) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	source := &v1alpha1.GitSource{}
	err := c.cluster.Get(ctx, request.NamespacedName, source)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if apierrors.IsNotFound(err) || source.Spec.Forge == nil || source.Spec.Suspend {
		c.forget(request.Name)
		return reconcile.Result{}, nil
	}

	if !mayPublish(source) {
		return reconcile.Result{}, nil
	}

	err = c.publish(ctx, source)
	if taken, found := errors.AsType[nameTakenError](err); found {
		// The next change to the source starts another pass.
		conflict := &v1alpha1.ForgeConflict{Install: taken.Install, ObservedGeneration: source.Generation}
		return reconcile.Result{}, c.recordConflict(ctx, source, conflict)
	}
	err = errors.Join(err, c.recordConflict(ctx, source, nil))
	if err == nil {
		return reconcile.Result{RequeueAfter: max(source.Spec.Interval.Duration, minInterval)}, nil
	}
	if ctx.Err() == nil {
		c.events.Event(source, corev1.EventTypeWarning, v1alpha1.PublishFailedReason, format.EventMessage(err))
		log.FromContext(ctx).Error(err, "Plans or commit statuses were not published")
	}
	return reconcile.Result{RequeueAfter: forge.RetryAfter(err, c.planner.Clock.Now(), retryInterval)}, nil
}

// mayPublish is false while another install has the source's name, and before the first sync has given the commit on which that shows.
func mayPublish(source *v1alpha1.GitSource) bool {
	return conditions.Has(source, meta.ReadyCondition) && forge.ConflictOf(source) == nil
}

// nameTakenError means that another install has set the status of the source's own commit. Only that decides who has
// the name. If a pull request could too, two installs might each be first somewhere, and both would yield.
type nameTakenError struct {
	forge.ConflictError
}

// recordConflict stores which install has the source's name, or nil. From then on the source
// yields, as otherwise each new commit would go to whichever install was faster.
func (c *Controller) recordConflict(ctx context.Context, source *v1alpha1.GitSource, conflict *v1alpha1.ForgeConflict) error {
	if source.Status.Conflict == nil && conflict == nil {
		return nil
	}
	changed := source.DeepCopy()
	changed.Status.Conflict = conflict
	return client.IgnoreNotFound(outcome.PatchStatus(ctx, c.cluster, source, changed))
}
