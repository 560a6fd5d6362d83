package gpus

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

// staleAfter is a few times as long as an agent takes between two statuses with samples.
const staleAfter = 5 * time.Minute

var utilization = prometheus.NewDesc("nebula_gpu_utilization_ratio",
	"The share of a GPU's latest sample in which a kernel ran. Absent while that is unknown.", []string{"namespace", "pod", "pool", "gpu"}, nil)

// Describe makes a Monitor a collector of metrics.
func (m *Monitor) Describe(descs chan<- *prometheus.Desc) { descs <- utilization }

// Collect sends the utilisation of each GPU that has a current sample.
func (m *Monitor) Collect(metrics chan<- prometheus.Metric) {
	for pod, run := range m.current() {
		for _, gpu := range run.sums.Latest {
			ratio := float64(gpu.Utilization) / 100
			metrics <- prometheus.MustNewConstMetric(utilization, prometheus.GaugeValue, ratio, pod.Namespace, pod.Name, run.pool, strconv.Itoa(gpu.Index))
		}
	}
}

// current has one run for each name. A Pod that was deleted by force can still have a machine beside its successor's, and equal series would fail the scrape.
func (m *Monitor) current() map[types.NamespacedName]watched {
	m.mu.Lock()
	defer m.mu.Unlock()
	runs := map[types.NamespacedName]watched{}
	for _, run := range m.byClaim {
		if run.linked && m.clock.Since(run.heardAt) < staleAfter {
			runs[types.NamespacedName{Namespace: run.pod.Namespace, Name: run.pod.Name}] = *run
		}
	}
	return runs
}
