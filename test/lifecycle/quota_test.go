package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestASpotQuotaLeavesTheRestOfItsRegionInUse(t *testing.T) {
	w := newWorld(t, failover(time.Minute, time.Hour), func(w *world) {
		w.prices.Data["alpha.csv"] = priceHeader + "H100,Spot,2,us-1\nH100,OnDemand,4,us-1\nL4,Spot,0.5,us-1\n"
		w.pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot, v1alpha1.OnDemand}
	})
	w.alpha.on(launch, first(1, refuse(providers.QuotaExceeded)))
	w.running("first")
	w.running("second")
	w.running("small", func(pod *corev1.Pod) { pod.Labels[v1alpha1.AcceleratorLabel] = "l4" })

	var asked []string
	for _, request := range w.alpha.received(launch) {
		workload := request.Workload
		asked = append(asked, fmt.Sprintf("%s %s in %s", workload.Shape.Accelerator.Type, workload.CapacityType, workload.Region))
	}
	want := []string{"H100 Spot in us-1", "H100 OnDemand in us-1", "H100 OnDemand in us-1", "L4 Spot in us-1"}
	check.Equal(w.T, "what alpha was asked for", asked, want)
}

func TestAMachineCountsWithAllItsGPUs(t *testing.T) {
	w := newWorld(t, atMostGPUs(8), func(w *world) {
		w.prices.Data = map[string]string{"alpha.csv": "accelerator_type,capacity_type,price_per_hour,gpu_count\nH100,OnDemand,32,8\n"}
	})
	first := w.running("first")
	check.Equal(w.T, "the claim's GPUs", w.Claim(first).Spec.GPUs, 8)
	second := w.pod("second")
	w.Waits(second, "limits.gpus of 8")
	w.Delete(first)
	w.Ready(second)
}
