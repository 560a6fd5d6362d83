package savings

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/sources"
)

var (
	// The rate cards have $55.04 for the first, $4.39 a GPU for the second, and $3.9492 a GPU times 1.15 for the third.
	p5      = catalog.Machine{Provider: "aws", Region: "us-east-1", CapacityType: v1alpha1.OnDemand, Accelerator: "H100", AcceleratorID: "p5.48xlarge", GPUs: 8}
	twoPods = catalog.Machine{Provider: "runpod", Region: "eu", CapacityType: v1alpha1.OnDemand, Accelerator: "h100", AcceleratorID: "NVIDIA H100 80GB HBM3", GPUs: 2}
	sandbox = catalog.Machine{Provider: "modal", Region: "us", CapacityType: v1alpha1.OnDemand, Accelerator: "H100", AcceleratorID: "H100", GPUs: 1}
)

// hours returns a sample of one hour for each rate, on one day after another.
func hours(machine catalog.Machine, estimate float64, rates ...float64) []compare.RateSample {
	var samples []compare.RateSample
	for i, rate := range rates {
		samples = append(samples, compare.RateSample{
			Machine: machine, GPUsOnly: machine.Provider == "modal", Day: time.Date(2026, 12, 1+i, 0, 0, 0, 0, time.UTC), Length: time.Hour,
			Billed: catalog.Money(rate * 1e9), Estimate: catalog.Money(estimate * 1e9),
		})
	}
	return samples
}

func TestOnlyARateThatTheBillKeepsContradictingIsCorrected(t *testing.T) {
	spot := p5
	spot.CapacityType = v1alpha1.Spot
	for name, test := range map[string]struct {
		samples []compare.RateSample
		want    string
	}{
		"three days":             {hours(p5, 55.04, 48, 48.01, 48), "48"},
		"a price for each GPU":   {hours(twoPods, 8.78, 8, 8, 8), "4"},
		"a region's multiplier":  {hours(sandbox, 4.54158, 3.45, 3.45, 3.45), "3"},
		"a change that has held": {hours(p5, 55.04, 55.04, 55.04, 55.04, 55.04, 60, 60, 60), "60"},
		"twice":                  {hours(p5, 55.04, 48, 48), ""},
		"another rate each day":  {hours(p5, 55.04, 40, 44, 48), ""},
		"right again":            {hours(p5, 55.04, 48, 48, 48, 55.04), ""},
		"nearly right":           {hours(p5, 55.04, 55.5, 55.5, 55.5), ""},
		"an earlier list price":  {hours(p5, 98.32, 98.32, 98.32, 98.32), ""},
		"Spot":                   {hours(spot, 14.246, 20, 20, 20), ""},
	} {
		got := ""
		for _, correction := range FindCorrections(catalog.New(), test.samples) {
			got += correction.Rate.String()
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestACorrectionEditsOneRowAndThenHoldsNoMore(t *testing.T) {
	const contract = "# Our contract.\r\naccelerator_type;accelerator_id;gpu_count;capacity_type;price_per_hour;negotiated\r\nH100;p5.48xlarge;8;OnDemand;%s;true\r\n"
	samples := append(hours(p5, 50, 48, 48, 48), hours(twoPods, 8.78, 8, 8, 8)...)
	snapshot := sources.Snapshot{Catalog: []catalog.File{{Name: "aws.csv", Source: "fleet/catalog/aws.csv", Data: fmt.Appendf(nil, contract, "50")}}}

	var merged []catalog.File
	for _, correction := range FindCorrections(catalog.New(snapshot.Catalog...), samples) {
		files, err := correction.editPrices("/fleet/", snapshot)
		if err != nil {
			t.Fatal(err)
		}
		merged = append(merged, catalog.File{Name: correction.Listing.Provider + ".csv", Source: files[0].Path, Data: files[0].After})
	}
	if len(merged) != 2 || string(merged[0].Data) != fmt.Sprintf(contract, "48") {
		t.Fatalf("got %s", merged)
	}
	if merged[1].Source != "fleet/catalog/runpod.csv" || !strings.HasSuffix(string(merged[1].Data), "\nH100,NVIDIA H100 80GB HBM3,,OnDemand,4,,,,true\n") {
		t.Errorf("got %s", merged[1])
	}
	if again := FindCorrections(catalog.New(merged...), samples); len(again) > 0 {
		t.Errorf("after the merge, got %+v", again)
	}
}
