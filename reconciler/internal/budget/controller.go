// Package budget keeps each Budget's status, and has what a NodePool's status shows of its own budget.
// It only shows these. Package quota enforces them.
package budget

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// retry is the longest wait after a write has failed.
const retry = time.Second

// Controller writes the status of Budgets. It has one worker, so that hundreds of them do not crowd out a launch's writes.
type Controller struct {
	// Client reads from the cache.
	Client client.Client
	Quota  *quota.Tracker
	// CostLabels are the manager's.
	CostLabels []string
	Events     record.EventRecorder
	Metrics    Metrics
	Clock      clock.PassiveClock
}

// SetupWithManager adds the controller to the manager. It takes the checks of the quota controller,
// which come after each change to a Budget, to its claims or to its spend.
func (c *Controller) SetupWithManager(mgr manager.Manager, checks <-chan event.TypedGenericEvent[quota.Check]) error {
	checked := func(_ context.Context, check quota.Check, queue watch.Queue[string]) {
		if !check.Scope.IsPool() {
			queue.Add(check.Scope.Name)
		}
	}
	return builder.TypedControllerManagedBy[string](mgr).
		Named("budget").
		WithOptions(controller.TypedOptions[string]{RateLimiter: watch.Retries[string](retry)}).
		WatchesRawSource(watch.Channel(checks, checked)).
		Complete(c)
}

// Reconcile brings one Budget's status up to date.
func (c *Controller) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	var before v1alpha1.Budget
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &before)
	if apierrors.IsNotFound(err) {
		c.Metrics.Forget(name)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	policy := scopes.OfBudget(&before)
	spend, ready := c.Quota.BudgetStatus(policy)
	if !ready {
		// The quota controller's next check starts another pass.
		return reconcile.Result{}, nil
	}
	c.Metrics.Show(name, spend)

	budget := before.DeepCopy()
	budget.Status = v1alpha1.BudgetStatus{
		ObservedGeneration: budget.Generation,
		Conditions:         budget.Status.Conditions,
		GPUs:               int32(c.Quota.Used(policy, "").GPUs),
		Revision:           budget.Annotations[v1alpha1.RevisionAnnotation],
	}
	showSpend(&budget.Status, spend, c.Clock.Now())
	ShowLow(budget, spend)
	c.showReadiness(budget, spend)
	if equality.Semantic.DeepEqual(before.Status, budget.Status) {
		return reconcile.Result{}, nil
	}

	err = c.Client.Status().Patch(ctx, budget, kube.GuardedPatch(&before))
	if apierrors.IsConflict(err) {
		// The cache has yet to show this controller's last write, which starts no pass.
		return reconcile.Result{RequeueAfter: retry}, nil
	}
	if err == nil {
		WarnIfLower(c.Events, &before, budget)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func showSpend(status *v1alpha1.BudgetStatus, spend quota.BudgetStatus, now time.Time) {
	status.Period = spend.Period.Name
	status.BurnRateUSDPerHour = catalog.Money(spend.TotalBurn()).String()
	if !spend.Known() {
		return
	}
	status.SpentUSD = spend.Spent.Round(2)
	if spend.Limit > 0 {
		// The share is rounded down, so that only a budget that is spent shows 100%.
		status.Share = fmt.Sprintf("%d%%", int64(100*float64(spend.Spent)/float64(spend.Limit)))
	}
	if at := spend.RunsOutAt(now); !at.IsZero() {
		status.RunsOutAt = new(metav1.NewTime(at.Round(time.Minute)))
	}
}

// showReadiness calls a Budget Ready while it lets Pods start.
func (c *Controller) showReadiness(budget *v1alpha1.Budget, spend quota.BudgetStatus) {
	policy := scopes.OfBudget(budget)
	_, zoneErr := policy.Period(c.Clock.Now())
	if err := errors.Join(zoneErr, policy.CheckLabels(c.CostLabels)); err != nil {
		conditions.MarkStalled(budget, v1alpha1.InvalidSpecReason, "%v", err)
		conditions.MarkFalse(budget, meta.ReadyCondition, v1alpha1.InvalidSpecReason, "%v", err)
		return
	}
	conditions.Delete(budget, meta.StalledCondition)

	reason, message := spend.Trouble()
	switch {
	case reason == "":
		conditions.MarkTrue(budget, meta.ReadyCondition, meta.SucceededReason, "the budget of $%s for %s is not spent", spend.Limit, spend.Period.Name)
	case !spend.Budget.Enforced():
		conditions.MarkTrue(budget, meta.ReadyCondition, meta.SucceededReason, "%s; with onExhausted: Warn, no Pod waits for that", message)
	default:
		conditions.MarkFalse(budget, meta.ReadyCondition, reason, "%s", message)
	}
}
