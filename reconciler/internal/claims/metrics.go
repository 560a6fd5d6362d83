package claims

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nebula-gitops/nebula/internal/reasons"
)

// Metrics are the series about failed launches, stuck terminations and orphans.
type Metrics struct {
	launchFailures     *prometheus.CounterVec
	stuck              *prometheus.GaugeVec
	orphans            *prometheus.GaugeVec
	orphanTerminations *prometheus.CounterVec
}

// NewMetrics registers the series. Those of the given providers start at zero, or a rate would miss the first of each.
func NewMetrics(registry prometheus.Registerer, providers []string) Metrics {
	factory := promauto.With(registry)
	m := Metrics{
		launchFailures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nebula_launch_failures_total",
			Help: "Attempts that a provider gave no capacity to.",
		}, []string{"provider", "reason"}),
		stuck: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_stuck_terminations",
			Help: "Instances that should have ended, and are not confirmed to have.",
		}, []string{"provider"}),
		orphans: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_orphan_instances",
			Help: "Instances with no NodeClaim at the last sweep.",
		}, []string{"provider"}),
		orphanTerminations: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nebula_orphan_terminations_total",
			Help: "Terminations that the orphan sweep sent.",
		}, []string{"provider"}),
	}
	for _, provider := range providers {
		m.stuck.WithLabelValues(provider)
		m.orphans.WithLabelValues(provider)
		m.orphanTerminations.WithLabelValues(provider)
		for _, reason := range reasons.From(reasons.FailedLaunch) {
			m.launchFailures.WithLabelValues(provider, string(reason))
		}
	}
	return m
}
