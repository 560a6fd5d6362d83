package main

import (
	"strings"
	"testing"
)

func TestAPlanFailsAboveItsLimit(t *testing.T) {
	enterRepository(t)
	// The week's 1,168 GPU-hours cost $2,336 on Spot, and twice that on demand.
	createBusyLedger(t)
	writeFile(t, "spot/pools.yaml", localPool("training", "capacityTypes: [Spot]"))
	writeFile(t, "demand/pools.yaml", localPool("training", "capacityTypes: [OnDemand]"))
	writeFile(t, "renamed/pools.yaml", localPool("renamed", "capacityTypes: [OnDemand]"))
	writeFile(t, "short/pools.yaml", localPool("training", "capacityTypes: [OnDemand]", "limits: {maxLifetime: 72h}"))
	writeFile(t, "unpriced/pools.yaml", localPool("training", "capacityTypes: [Spot]"))
	writeFile(t, "unpriced/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,Spot,\n")

	for args, want := range map[string]string{
		"spot demand --data-dir data --fail-above 2336":    "",
		"spot demand --data-dir data --fail-above 100%":    "",
		"demand spot --data-dir data --fail-above 0":       "",
		"spot demand --data-dir data --fail-above $2000":   "Costs $2,336.00 a week more (+100%), which is $336.00 over the limit of $2000.",
		"spot demand --data-dir data --fail-above 12.5%":   "which is $2,044.00 over the limit of 12.5%.",
		"spot renamed --data-dir data --fail-above 2000":   "$336.00 over",
		"spot short --data-dir data --fail-above 2000":     "$336.00 over",
		"spot unpriced --data-dir data --fail-above 10000": "2 runs would have no price",
		"spot demand --data-dir data --fail-above lots":    `"lots" is neither dollars a week`,
		"spot demand --data-dir data --fail-above=":        `"" is neither dollars a week`,
		"spot demand --fail-above 5":                       "--fail-above needs --data-dir",
	} {
		got := nebula(t, "plan "+args)
		if (got.Err == "") != (want == "") || !strings.Contains(got.Err, want) {
			t.Errorf("%s: got %q, want %q", args, got.Err, want)
		}
	}
	if got := nebula(t, "plan spot demand --data-dir data --fail-above 1 -o json"); !strings.Contains(got.Stdout, `"breach": "Costs $2,336.00`) {
		t.Errorf("the plan that fails is %s", got.Stdout)
	}
}
