package catalog_test

import (
	"testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func TestOnlyMeteredUseAboveTheRequestCostsMore(t *testing.T) {
	const gib = 1 << 30
	twoCores := catalog.Shape{CPUMillis: 4000, MemoryBytes: 8 * gib}
	for name, tc := range map[string]struct {
		provider, region string
		requested, used  catalog.Shape
		want             string
	}{
		"less than the request":           {"modal", "", twoCores, catalog.Shape{CPUMillis: 100, MemoryBytes: gib}, ""},
		"the least that is billed":        {"modal", "", catalog.Shape{}, catalog.Shape{CPUMillis: 250, MemoryBytes: gib / 8}, ""},
		"a core more, and less memory":    {"modal", "", twoCores, catalog.Shape{CPUMillis: 6000, MemoryBytes: gib}, "0.141912"},
		"ten GiB more, in a dear region":  {"modal", "us", twoCores, catalog.Shape{MemoryBytes: 18 * gib}, "0.276138"},
		"a machine that is sold as whole": {"aws", "us-east-1", catalog.Shape{}, twoCores, ""},
	} {
		market := catalog.Market{Region: tc.region, CapacityType: v1alpha1.OnDemand}
		if got := catalog.New().Excess(tc.provider, market, tc.requested, tc.used).String(); got != tc.want {
			t.Errorf("%s costs %q, and not %q", name, got, tc.want)
		}
	}
}
