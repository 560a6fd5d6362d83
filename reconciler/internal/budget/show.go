package budget

import (
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
)

// ShowLow sets or removes the condition BudgetLow of a NodePool or a Budget.
func ShowLow(object conditions.Setter, status quota.BudgetStatus) {
	switch {
	case status.Exhausted():
		reason, message := status.Trouble()
		conditions.MarkTrue(object, v1alpha1.BudgetLowCondition, reason, "%s", message)
	case status.Low():
		conditions.MarkTrue(object, v1alpha1.BudgetLowCondition, v1alpha1.BudgetWarningReason,
			"80%% of the budget of $%s for %s is spent", status.Limit, status.Period.Name)
	default:
		conditions.Delete(object, v1alpha1.BudgetLowCondition)
	}
}

// WarnIfLower gives an object an Event if that condition has news. It is called once the status is written, so that each step is told once.
func WarnIfLower(events record.EventRecorder, before, after conditions.Getter) {
	low := conditions.Get(after, v1alpha1.BudgetLowCondition)
	if low != nil && low.Message != conditions.GetMessage(before, v1alpha1.BudgetLowCondition) {
		events.Event(after, corev1.EventTypeWarning, low.Reason, low.Message)
	}
}

// Metrics are the gauges of the spend of each NodePool, or of each Budget.
type Metrics struct {
	burn   *prometheus.GaugeVec
	amount *prometheus.GaugeVec
	left   *prometheus.GaugeVec
}

// NewPoolMetrics registers the gauges of NodePools.
func NewPoolMetrics(registry prometheus.Registerer) Metrics {
	return newMetrics(registry, "pool", "nebula_nodepool_burn_rate_usd_per_hour", "nebula_nodepool_budget_usd", "nebula_nodepool_budget_left_usd")
}

// NewMetrics registers the gauges of Budgets.
func NewMetrics(registry prometheus.Registerer) Metrics {
	return newMetrics(registry, "budget", "nebula_budget_burn_rate_usd_per_hour", "nebula_budget_usd", "nebula_budget_left_usd")
}

func newMetrics(registry prometheus.Registerer, label, burn, amount, left string) Metrics {
	gauge := func(name, help string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{label})
	}
	return Metrics{
		burn:   gauge(burn, "The sum of the prices of the instances and volumes that are billed now."),
		amount: gauge(amount, "The budget for each period."),
		left:   gauge(left, "What is left of this period's budget. Absent while that is unknown."),
	}
}

// Show sets an object's gauges.
func (m Metrics) Show(name string, status quota.BudgetStatus) {
	m.burn.WithLabelValues(name).Set(catalog.Money(status.TotalBurn()).Float())
	if !status.Known() {
		m.forgetBudget(name)
		return
	}
	m.amount.WithLabelValues(name).Set(status.Limit.Float())
	m.left.WithLabelValues(name).Set((status.Limit - status.Spent).Float())
}

// Forget removes the gauges of an object that is gone.
func (m Metrics) Forget(name string) {
	m.burn.DeleteLabelValues(name)
	m.forgetBudget(name)
}

func (m Metrics) forgetBudget(name string) {
	m.amount.DeleteLabelValues(name)
	m.left.DeleteLabelValues(name)
}
