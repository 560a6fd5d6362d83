package report

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
)

// recheckInterval is the longest wait between passes. A pass with nothing due only asks the forge whether the repository is public.
const recheckInterval = time.Minute

// Setup adds the controller that runs each CostReport on its schedule.
func (r *Reporter) Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.CostReport{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.GitSource{}, handler.EnqueueRequestsFromMapFunc(r.proposersOf), builder.WithPredicates(revisionChanged())).
		Complete(reconcile.Func(r.reconcile))
}

func revisionChanged() predicate.Predicate {
	revisionOf := func(source client.Object) string { return source.(*v1alpha1.GitSource).Status.LastAppliedRevision }
	return predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		return revisionOf(update.ObjectOld) != revisionOf(update.ObjectNew)
	}}
}

// proposersOf returns the reports that propose savings to a source, as a merge can make one untrue.
func (r *Reporter) proposersOf(ctx context.Context, source client.Object) []reconcile.Request {
	var reports v1alpha1.CostReportList
	// If this fails, each report's next pass is at most a minute away.
	_ = r.cluster.List(ctx, &reports)

	var requests []reconcile.Request
	for _, report := range reports.Items {
		if report.Spec.ProposeSavings && report.Spec.SourceRef.Name == source.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&report)})
		}
	}
	return requests
}

func (r *Reporter) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var report v1alpha1.CostReport
	if err := r.cluster.Get(ctx, request.NamespacedName, &report); err != nil {
		delete(r.lastLooks, request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	progress, err := r.catchUp(ctx, &report, onSchedule)
	for _, publication := range progress.published {
		log.FromContext(ctx).Info("Published a cost report", "period", publication.Period, "url", publication.URL)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "The cost report was not published")
		return reconcile.Result{RequeueAfter: forge.RetryAfter(err, r.clock.Now(), recheckInterval)}, nil
	}

	r.proposeIfDue(ctx, &report)

	// The wait must be positive, or there would be no next pass.
	wait := max(progress.nextDue.Sub(r.clock.Now()), time.Millisecond)
	return reconcile.Result{RequeueAfter: min(wait, recheckInterval)}, nil
}
