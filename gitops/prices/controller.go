package prices

import (
	"context"
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// retryInterval is when a refresh that failed is tried again, if its schedule is not sooner.
const retryInterval = time.Hour

// Controller refreshes each GitSource's prices on its schedule.
type Controller struct {
	refresher *Refresher
	events    record.EventRecorder
}

// NewController returns a Controller that reports each failed refresh in an Event.
func NewController(refresher *Refresher, events record.EventRecorder) *Controller {
	return &Controller{refresher: refresher, events: events}
}

// Setup adds the controller to the manager.
func (c *Controller) Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("prices").
		For(&v1alpha1.GitSource{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconcile.Func(c.reconcile))
}

func (c *Controller) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	source := &v1alpha1.GitSource{}
	if err := c.refresher.cluster.Get(ctx, request.NamespacedName, source); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if source.Spec.PriceRefresh == nil || source.Spec.Suspend {
		return reconcile.Result{}, nil
	}

	cadence, err := schedule.Parse(source.Spec.PriceRefresh.Schedule)
	if err != nil {
		err = fmt.Errorf("spec.priceRefresh: %w", err)
		c.warn(source, err)
		return reconcile.Result{}, c.refresher.writeStatus(ctx, source, "", err)
	}
	now := c.refresher.planner.Clock.Now()
	if wait := nextRefresh(source, cadence).Sub(now); wait > 0 {
		return reconcile.Result{RequeueAfter: min(wait, retryInterval)}, nil
	}

	result, failure := c.refresher.propose(ctx, source)
	if failure != nil && ctx.Err() == nil {
		c.warn(source, failure)
	}
	if err := c.refresher.writeStatus(ctx, source, result.URL, failure); err != nil {
		// The patch helper returns an aggregate, which client.IgnoreNotFound cannot see into.
		return reconcile.Result{}, utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	// The next pass works out the wait from the new status.
	return reconcile.Result{RequeueAfter: time.Second}, nil
}

func (c *Controller) warn(source *v1alpha1.GitSource, err error) {
	c.events.Event(source, corev1.EventTypeWarning, v1alpha1.RefreshFailedReason, format.EventMessage(err))
}

// nextRefresh counts from the last refresh, so any number of missed firings lead to just one more.
func nextRefresh(source *v1alpha1.GitSource, cadence cron.Schedule) time.Time {
	last := source.Status.LastPriceRefresh
	if last == nil {
		return cadence.Next(source.CreationTimestamp.UTC())
	}

	scheduled := cadence.Next(last.Time.UTC())
	retry := last.Time.Add(retryInterval)
	if last.Error != "" && retry.Before(scheduled) {
		return retry
	}
	return scheduled
}
