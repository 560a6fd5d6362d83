package main

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// addVolume books a volume of the pool training for a day, in which it costs $2.40.
func addVolume(t *testing.T) {
	t.Helper()
	volume := &corev1.PersistentVolume{}
	volume.Annotations = map[string]string{v1alpha1.ProviderAnnotation: "aws", v1alpha1.VolumeIDAnnotation: "vol-1"}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	pv.SetBooking(volume, pv.Booking{
		Key:          "key",
		Since:        december(21, 0, 0),
		Namespace:    "ml",
		PVC:          "checkpoints",
		Pool:         "training",
		Workload:     "Job/train",
		SizeGB:       1000,
		USDPerGBHour: "0.0001",
	})

	ledger, err := accrual.Create(t.Context(), "data")
	ok(t, err)
	ok(t, ledger.EndVolume(t.Context(), volume, december(22, 0, 0)))
	ok(t, ledger.Close())
}

func TestCostTellsVolumesApart(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	addVolume(t)

	runCases(t, []commandCase{
		{name: "in their owner's row", args: "cost --data-dir data", want: outcome{Stdout: `
POOL        WORKLOAD           RUNS   GPU_HOURS   COST_USD   OF_WHICH_VOLUMES
training    ml/Job/train       2      7.000       30.4000    2.4000
notebooks   dev/Pod/notebook   1      0.333       0.2667     0.0000
TOTAL       -                  3      7.333       30.6667    2.4000
`}},
		{name: "by kind and by name", args: "cost --data-dir data --by kind,volume -o csv", want: outcome{Stdout: `
kind,volume,runs,gpu_hours,cost_usd
machine,none,3,7.333333,28.266666666
volume,ml/checkpoints,0,0,2.4
`}},
	})
}

func TestThePriceOfAVolumeIsByTheMonth(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "prices/runpod.csv", `
accelerator_type,capacity_type,price_per_hour,meter,region,updated
,OnDemand,0.0001,volume_gb,,2026-12-01
,OnDemand,0.0002,volume_gb,eu-ro-1,2026-12-02
`)
	const price = "price --catalog prices --provider runpod "

	runCases(t, []commandCase{
		{name: "in the provider's unit", args: price + "--volume 100Gi", want: outcome{Stdout: `
PROVIDER   REGION    SIZE_GB   USD_PER_GB_MONTH   USD_PER_MONTH   UPDATED
runpod     any       108       0.0720             7.78            2026-12-01
runpod     eu-ro-1   108       0.1440             15.55           2026-12-02
`}},
		{name: "the least size, in one geography", args: price + "--volume 1G --region us -o csv", want: outcome{Stdout: `
provider,region,size_gb,usd_per_gb_month,usd_per_month,updated
runpod,us,10,0.072,0.72,2026-12-01
`}},
		{name: "too large", args: price + "--volume 5T", want: outcome{Err: "runpod: a volume holds at most 4096G, and not 4882812500Ki"}},
		{name: "no size", args: price + "--volume 0", want: outcome{Err: "--volume: give a size above zero, such as 100Gi"}},
	})
}
