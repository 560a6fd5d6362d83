package ranking_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
)

var prices = sync.OnceValue(func() *catalog.Catalog {
	const header = "accelerator_type,capacity_type,price_per_hour,region,available\n"
	return catalog.New(
		catalog.File{Name: "a.csv", Data: []byte(header + "H100,OnDemand,5,us-east-1,\nH100,OnDemand,4,eu-west-1,\nH100,Spot,3,us-east-1,\nH100,Spot,1,usa,false\n")},
		catalog.File{Name: "b.csv", Data: []byte(header + "H100,OnDemand,2,,\n")},
		catalog.File{Name: "demand.csv", Data: []byte(header + "H100,Spot,2,,\n")},
		catalog.File{Name: "unpriced.csv", Data: []byte(header + "H100,OnDemand,,,\n")},
		catalog.File{Name: "broken.csv", Source: "a test", Data: []byte(header + "H100,Sometimes,1,,\n")})
})

func rank(t *testing.T, pool, seed string) (ranked []string) {
	t.Helper()
	spec := v1alpha1.NodePoolSpec{CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand, v1alpha1.Spot}}
	if err := yaml.UnmarshalStrict([]byte(pool), &spec); err != nil {
		t.Fatal(err)
	}
	request := ranking.Request{Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 2}}, Seed: seed}
	state := ranking.State{Providers: map[string]ranking.Provider{"a": {Features: []providers.Feature{providers.SpotCapacity}}, "demand": {}, "b": {}, "unpriced": {}, "broken": {}}}
	for _, c := range ranking.Rank(request, spec, prices(), state) {
		ranked = append(ranked, strings.Join(strings.Fields(fmt.Sprint(c, " ", c.Rate, " ", c.Rejection)), " "))
	}
	return ranked
}

func TestRank(t *testing.T) {
	for name, tc := range map[string]struct {
		pool string
		want []string
	}{
		"Ordered keeps the pool's order within each tier": {
			"providers: [{name: a, regions: [us, eu-west-1]}, {name: b}]",
			[]string{"a/us-east-1/OnDemand 10", "a/eu-west-1/OnDemand 8", "b/OnDemand 4", "a/us-east-1/Spot 6"},
		},
		"a tier beats a price, and unpriced comes last": {
			"{strategy: LowestPrice, capacityTypes: [Spot, OnDemand], providers: [{name: unpriced}, {name: a, regions: [us]}, {name: b}]}",
			[]string{"a/us-east-1/Spot 6", "b/OnDemand 4", "a/us-east-1/OnDemand 10", "unpriced/OnDemand"},
		},
		"each rejection has its reason": {
			"{capacityTypes: [Spot], providers: [{name: a, regions: [usa]}, {name: b}, {name: c}, {name: broken}]}",
			[]string{
				"a/usa/Spot 2 marked unavailable in the catalog", "b/OnDemand 4 not among the pool's capacityTypes",
				"c the provider is not enabled in the manager's --providers",
				`broken broken.csv from a test: line 2, column capacity_type: "Sometimes" is neither OnDemand nor Spot`,
			},
		},
		"Spot where there is none": {"providers: [{name: demand}]", []string{"demand/Spot 4 cannot honour the capacity type Spot"}},
		"a limit in dollars": {"{limits: {usdPerHour: '5.5'}, providers: [{name: unpriced}, {name: a, regions: [eu]}, {name: b}]}", []string{
			"b/OnDemand 4", "unpriced/OnDemand unpriced, and the pool has a limit in dollars", "a/eu-west-1/OnDemand 8 more by itself than the pool's limits.usdPerHour of 5.5",
		}},
		"a budget":                  {"{budget: {usd: 1}, providers: [{name: unpriced}]}", []string{"unpriced/OnDemand unpriced, and the pool has a limit in dollars"}},
		"a geography with no offer": {"providers: [{name: a, regions: [ap]}]", []string{"a the catalog has no offer for H100:2 in ap"}},
	} {
		if diff := cmp.Diff(tc.want, rank(t, tc.pool, "")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWeightedIsRepeatableAndFollowsTheWeights(t *testing.T) {
	const pool = "{strategy: Weighted, providers: [{name: a, weight: 3}, {name: b}]}"
	toA := 0
	for i := range 1000 {
		ranked := rank(t, pool, fmt.Sprint(i))
		if again := rank(t, pool, fmt.Sprint(i)); !cmp.Equal(ranked, again) || len(ranked) != 5 {
			t.Fatalf("seed %d gave %q, then %q", i, ranked, again)
		}
		if strings.HasPrefix(ranked[0], "a/") {
			toA++
		}
	}
	if toA < 710 || toA > 790 {
		t.Errorf("%d of 1000 went to the provider with three quarters of the weight", toA)
	}
}
