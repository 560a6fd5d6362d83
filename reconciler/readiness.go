package reconciler

import (
	"context"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// readiness is a metric of the Ready condition of each source and report.
type readiness struct {
	cache cache.Cache
	desc  *prometheus.Desc
}

// addReadiness has both kinds cached from the start, so that no scrape is the one to list them.
func addReadiness(ctx context.Context, registry prometheus.Registerer, informers cache.Cache) error {
	if _, err := informers.GetInformer(ctx, &v1alpha1.GitSource{}); err != nil {
		return err
	}
	if _, err := informers.GetInformer(ctx, &v1alpha1.CostReport{}); err != nil {
		return err
	}
	const help = "1 if a GitSource or a CostReport is Ready. A suspended source has no series."
	desc := prometheus.NewDesc("nebula_resource_ready", help, []string{"kind", "name"}, nil)
	return registry.Register(readiness{cache: informers, desc: desc})
}

func (r readiness) Describe(descs chan<- *prometheus.Desc) { descs <- r.desc }

// Collect ignores the cache's errors, as a read of it fails only at shutdown.
func (r readiness) Collect(metrics chan<- prometheus.Metric) {
	var sources v1alpha1.GitSourceList
	_ = r.cache.List(context.Background(), &sources)
	for _, source := range sources.Items {
		if !source.Spec.Suspend {
			metrics <- r.metricOf("GitSource", &source)
		}
	}

	var reports v1alpha1.CostReportList
	_ = r.cache.List(context.Background(), &reports)
	for _, report := range reports.Items {
		metrics <- r.metricOf("CostReport", &report)
	}
}

func (r readiness) metricOf(kind string, object conditions.Getter) prometheus.Metric {
	var ready float64
	if conditions.IsReady(object) {
		ready = 1
	}
	return prometheus.MustNewConstMetric(r.desc, prometheus.GaugeValue, ready, kind, object.GetName())
}
