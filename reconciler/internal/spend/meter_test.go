package spend

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
)

func TestAMetricsLabelIsInertAndBounded(t *testing.T) {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	now := time.Date(2026, 12, 21, 0, 0, 0, 0, time.UTC)
	claim := v1alpha1.NodeClaim{
		Spec:   v1alpha1.NodeClaimSpec{Region: "\x1b\xff" + strings.Repeat("a", 5000), PriceUSDPerHour: "1"},
		Status: v1alpha1.NodeClaimStatus{StartedAt: &metav1.MicroTime{Time: now}},
	}
	if _, err := ledger.Book(t.Context(), now, claim); err != nil {
		t.Fatal(err)
	}

	registry := prometheus.NewRegistry()
	NewMeter(t.Context(), ledger, registry, nil)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var region string
	for _, family := range families {
		for _, label := range family.GetMetric()[0].GetLabel() {
			if label.GetName() == "region" {
				region = label.GetValue()
			}
		}
	}
	if !strings.HasPrefix(region, `\x1b\xffaaa`) || len(region) > 400 {
		t.Errorf("the region is %q", region)
	}
}

func TestAVolumeHasItsOwnCounterAndIsNoOpenRun(t *testing.T) {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	meter := NewMeter(t.Context(), ledger, prometheus.NewRegistry(), nil)

	now := time.Date(2026, 12, 21, 0, 0, 0, 0, time.UTC)
	volume := &corev1.PersistentVolume{}
	volume.Annotations = map[string]string{v1alpha1.ProviderAnnotation: "modal"}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	pv.SetBooking(volume, pv.Booking{Key: "key", Since: now, Pool: "training", SizeGB: 1000, USDPerGBHour: "0.001"})
	if err := ledger.BookVolume(t.Context(), volume, now.Add(3*time.Hour)); err != nil {
		t.Fatal(err)
	}

	open, err := meter.catchUp(t.Context())
	if err != nil || len(open) > 0 {
		t.Errorf("the open runs are %v, with the error %v", open, err)
	}
	if cost := testutil.ToFloat64(meter.volumeCost.counter.WithLabelValues("modal", "training", "any")); cost != 3 {
		t.Errorf("the volume has cost %v", cost)
	}
	if series := testutil.CollectAndCount(meter.machineCost.counter); series > 0 {
		t.Errorf("the NodeClaims have %d series", series)
	}
}
