package gitops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// retryRefresh is when a refresh that failed is tried again, if its schedule is not sooner.
const retryRefresh = time.Hour

// Refresh proposes the current prices to a source's repository, and notes the outcome in its status.
// The Publication is empty if no price has changed. With an error, it may have some of them.
func (r Refresher) Refresh(ctx context.Context, source *v1alpha1.GitSource) (Publication, error) {
	result, err := r.propose(ctx, source)
	return result, errors.Join(err, r.note(ctx, source, result.URL, err))
}

func (r Refresher) note(ctx context.Context, source *v1alpha1.GitSource, url string, failure error) error {
	before := source.DeepCopy()
	source.Status.LastPriceRefresh = &v1alpha1.RefreshedPrices{Time: metav1.NewTime(r.Planner.Clock.Now()), URL: url}
	if failure != nil {
		source.Status.LastPriceRefresh.Error = truncate(strings.ReplaceAll(failure.Error(), "\n", "; "), 2000)
	}
	return r.Cluster.Status().Patch(ctx, source, client.MergeFrom(before))
}

// Setup adds the controller that refreshes each source's prices on its schedule.
func (r Refresher) Setup(mgr manager.Manager) error {
	recorder := mgr.GetEventRecorder("nebula")
	return builder.ControllerManagedBy(mgr).Named("prices").
		For(&v1alpha1.GitSource{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return r.reconcile(ctx, request, recorder)
		}))
}

// reconcile goes by the last refresh, so firings that were missed make up one.
func (r Refresher) reconcile(ctx context.Context, request reconcile.Request, recorder events.EventRecorder) (reconcile.Result, error) {
	var source v1alpha1.GitSource
	if err := r.Cluster.Get(ctx, request.NamespacedName, &source); err != nil || source.Spec.PriceRefresh == nil || source.Spec.Suspend {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	warn := func(err error) {
		recorder.Eventf(&source, nil, corev1.EventTypeWarning, v1alpha1.RefreshFailedReason, "Refresh", "%s", truncate(err.Error(), 250))
	}
	cadence, err := schedule.Parse(source.Spec.PriceRefresh.Schedule)
	if err != nil {
		err = fmt.Errorf("spec.priceRefresh: %w", err)
		warn(err)
		return reconcile.Result{}, r.note(ctx, &source, "", err)
	}
	due := cadence.Next(source.CreationTimestamp.UTC())
	if last := source.Status.LastPriceRefresh; last != nil {
		if due = cadence.Next(last.Time.UTC()); last.Error != "" && due.Sub(last.Time.Time) > retryRefresh {
			due = last.Time.Add(retryRefresh)
		}
	}
	if wait := due.Sub(r.Planner.Clock.Now()); wait > 0 {
		return reconcile.Result{RequeueAfter: min(wait, retryRefresh)}, nil
	}
	result, failure := r.propose(ctx, &source)
	if failure != nil && ctx.Err() == nil {
		warn(failure)
	}
	if err := r.note(ctx, &source, result.URL, failure); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: time.Second}, nil
}
