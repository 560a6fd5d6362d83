package vnode

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

const (
	// usageTimeout is how long one agent may take, and scrapeTimeout all of them. metrics-server waits 10 s.
	usageTimeout  = 2 * time.Second
	scrapeTimeout = 8 * time.Second
	usageWorkers  = 256
)

// These are the series of a kubelet that metrics-server reads.
var (
	containerLabels = []string{"container", "namespace", "pod"}

	cpuSeries    = prometheus.NewDesc("container_cpu_usage_seconds_total", "CPU time that the container has used.", containerLabels, nil)
	memorySeries = prometheus.NewDesc("container_memory_working_set_bytes", "Memory that the container uses.", containerLabels, nil)
	startSeries  = prometheus.NewDesc("container_start_time_seconds", "When the container started.", containerLabels, nil)
)

// serveUsage answers /metrics/resource for every Pod under the agent. All virtual Nodes share the port, so each shows them all.
func (k *Kubelet) serveUsage(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()

	var found samples
	var asking errgroup.Group
	asking.SetLimit(usageWorkers)
	for _, claim := range k.Pods.Owners() {
		runtimes, enabled := k.Runtimes[claim.Spec.Provider]
		if !enabled || !machine.UnderAgent(claim.Status) {
			continue
		}
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, usageTimeout)
			defer cancel()
			// A Pod whose agent does not answer is left out.
			usage, _ := runtimes.Agent.Links.Of(claim.Key()).Usage(ctx)
			found.add(claim, usage, k.Clock.Now())
			return nil
		})
	}
	_ = asking.Wait()

	registry := prometheus.NewRegistry()
	registry.MustRegister(&found)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// samples is a collector of what one scrape has found.
type samples struct {
	mu      sync.Mutex
	metrics []prometheus.Metric
}

// add goes by the claim's containers, so that an agent can speak of no others.
func (s *samples) add(claim *v1alpha1.NodeClaim, usage protocol.Usage, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, container := range claim.Status.Workload.Containers {
		at := slices.IndexFunc(usage.Containers, func(used protocol.ContainerUsage) bool { return used.Name == container.Name })
		if at < 0 {
			continue
		}
		used := usage.Containers[at]
		sample := func(series *prometheus.Desc, kind prometheus.ValueType, value float64) {
			metric := prometheus.MustNewConstMetric(series, kind, value, container.Name, claim.Spec.PodRef.Namespace, claim.Spec.PodRef.Name)
			s.metrics = append(s.metrics, prometheus.NewMetricWithTimestamp(now, metric))
		}
		// metrics-server drops a whole Pod if one of its containers has used nothing, as one that only sleeps may seem to.
		sample(cpuSeries, prometheus.CounterValue, max(used.CPU, time.Millisecond).Seconds())
		sample(memorySeries, prometheus.GaugeValue, float64(max(used.MemoryBytes, 1)))
		sample(startSeries, prometheus.GaugeValue, float64(used.StartedAt.UnixMilli())/1000)
	}
}

func (*samples) Describe(chan<- *prometheus.Desc) {}

func (s *samples) Collect(metrics chan<- prometheus.Metric) {
	for _, metric := range s.metrics {
		metrics <- metric
	}
}
