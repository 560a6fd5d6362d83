package pool

import (
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
)

// showSpend puts the burn rate and the state of the budget in the pool's status.
func showSpend(pool *v1alpha1.NodePool, budget quota.BudgetStatus) {
	status := &pool.Status
	status.BurnRateUSDPerHour = catalog.Money(budget.TotalBurn()).String()
	status.BudgetPeriod = budget.Period.Name
	status.SpentUSD = ""
	if budget.Known() {
		status.SpentUSD = budget.Spent.Round(2)
	}

	switch {
	case budget.Exhausted():
		reason, message := budget.PendingReason()
		conditions.MarkTrue(pool, v1alpha1.BudgetLowCondition, reason, "%s", message)
	case budget.Low():
		conditions.MarkTrue(pool, v1alpha1.BudgetLowCondition, v1alpha1.BudgetWarningReason,
			"80%% of the budget of $%s for %s is spent", budget.Limit, budget.Period.Name)
	default:
		conditions.Delete(pool, v1alpha1.BudgetLowCondition)
	}
}

// warnOfBudget is called once the status is written, so that each step is told once.
func (c *Controller) warnOfBudget(before, pool *v1alpha1.NodePool) {
	low := conditions.Get(pool, v1alpha1.BudgetLowCondition)
	if low != nil && low.Message != conditions.GetMessage(before, v1alpha1.BudgetLowCondition) {
		c.Events.Event(pool, corev1.EventTypeWarning, low.Reason, low.Message)
	}
}

// Metrics are the gauges of each pool's spend.
type Metrics struct {
	burn   *prometheus.GaugeVec
	budget *prometheus.GaugeVec
	left   *prometheus.GaugeVec
}

// NewMetrics registers the gauges.
func NewMetrics(registry prometheus.Registerer) Metrics {
	gauge := func(name, help string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"pool"})
	}
	return Metrics{
		burn:   gauge("nebula_nodepool_burn_rate_usd_per_hour", "The sum of the prices of the instances and volumes that are billed now."),
		budget: gauge("nebula_nodepool_budget_usd", "The budget for each period."),
		left:   gauge("nebula_nodepool_budget_left_usd", "What is left of this period's budget. Absent while that is unknown."),
	}
}

func (m Metrics) show(pool string, budget quota.BudgetStatus) {
	m.burn.WithLabelValues(pool).Set(catalog.Money(budget.TotalBurn()).Float())
	if !budget.Known() {
		m.forgetBudget(pool)
		return
	}
	m.budget.WithLabelValues(pool).Set(budget.Limit.Float())
	m.left.WithLabelValues(pool).Set((budget.Limit - budget.Spent).Float())
}

func (m Metrics) forget(pool string) {
	m.burn.DeleteLabelValues(pool)
	m.forgetBudget(pool)
}

func (m Metrics) forgetBudget(pool string) {
	m.budget.DeleteLabelValues(pool)
	m.left.DeleteLabelValues(pool)
}
