package ranking_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
)

func poolOf(t *testing.T, text string) v1alpha1.NodePoolSpec {
	t.Helper()
	pool := v1alpha1.NodePoolSpec{CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand}}
	if err := yaml.UnmarshalStrict([]byte(text), &pool); err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestSeveralTypesOfGPU(t *testing.T) {
	const header = "accelerator_type,capacity_type,price_per_hour\n"
	prices := catalog.New(
		catalog.File{Name: "a.csv", Data: []byte(header + "A100,OnDemand,3\n")},
		catalog.File{Name: "b.csv", Data: []byte(header + "H100,OnDemand,4\nA100,OnDemand,2\n")},
	)
	request := ranking.Request{Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}}, GPUTypes: []string{"H100", "A100"}}
	soldOut := v1alpha1.Block{Scope: v1alpha1.BlockOffer, Provider: "b", CapacityType: v1alpha1.OnDemand, Accelerator: "H100:1"}

	for name, tc := range map[string]struct {
		pool   string
		blocks []v1alpha1.Block
		want   string
	}{
		"Ordered takes them as written": {want: "b/OnDemand/H100 a/OnDemand/A100 b/OnDemand/A100"},
		"LowestPrice goes by price":     {pool: "strategy: LowestPrice", want: "b/OnDemand/A100 a/OnDemand/A100 b/OnDemand/H100"},
		"a block holds for one type":    {blocks: []v1alpha1.Block{soldOut}, want: "a/OnDemand/A100 b/OnDemand/A100"},
		"a limit leaves the cheaper":    {pool: `limits: {usdPerHour: "2.5"}`, want: "b/OnDemand/A100"},
	} {
		t.Run(name, func(t *testing.T) {
			state := ranking.State{Providers: map[string]ranking.Provider{"a": {}, "b": {}}, Blocks: tc.blocks}
			var usable []string
			for _, candidate := range ranking.Rank(request, poolOf(t, "providers: [{name: a}, {name: b}]\n"+tc.pool), prices, state) {
				if candidate.Rejection == "" && candidate.Shape.Accelerator.Type == candidate.GPUType {
					usable = append(usable, candidate.String())
				}
			}
			if got := strings.Join(usable, " "); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestAPodsDiskIsPricedInEachProvidersUnit(t *testing.T) {
	pool := poolOf(t, "providers: [{name: aws}, {name: runpod}, {name: modal}]")
	state := ranking.State{Providers: map[string]ranking.Provider{"aws": {}, "runpod": {}, "modal": {}}}
	rank := func(diskBytes int64) map[string]ranking.Candidate {
		shape := catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}, DiskBytes: diskBytes}
		first := map[string]ranking.Candidate{}
		for _, candidate := range ranking.Rank(ranking.Request{Shape: shape}, pool, catalog.New(), state) {
			if _, seen := first[candidate.Provider]; !seen {
				first[candidate.Provider] = candidate
			}
		}
		return first
	}

	plain := rank(0)
	got := map[string]string{}
	for name, candidate := range rank(500 << 30) {
		got[name] = fmt.Sprint(candidate.Price.Disk.Quantity, " for $", catalog.Money(candidate.Rate-plain[name].Rate).Round(4), " more")
	}
	// EBS costs $0.08 and RunPod's disk $0.10 for 720 hours.
	want := map[string]string{"aws": "700 for $0.0556 more", "runpod": "597 for $0.0746 more", "modal": "0 for $0.0000 more"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	huge := rank(catalog.MaxBytes)
	if !strings.Contains(huge["modal"].Rejection, "more than the 512Gi") || !strings.Contains(huge["aws"].Rejection, "more than an EBS volume") {
		t.Errorf("Modal says %q, and EC2 %q", huge["modal"].Rejection, huge["aws"].Rejection)
	}
}

func TestAPoolThatBlocksEgressGivesTheAgentOnlyToPodsThatNeedIt(t *testing.T) {
	state := ranking.State{Providers: map[string]ranking.Provider{"a": {Features: []providers.Feature{providers.Agent, providers.EgressBlocked}}}}
	port := providers.Need{Feature: "ports", Agent: true, Optional: true}
	volume := providers.Need{Feature: "volumes", Agent: true}

	for _, tc := range []struct {
		pool  string
		needs []providers.Need
		agent bool
	}{
		{"egress: {mode: Blocked}", []providers.Need{port}, false},
		{"egress: {mode: Blocked}", []providers.Need{port, volume}, true},
		{"{egress: {mode: Blocked}, agent: Always}", nil, true},
		{"egress: {mode: Open}", []providers.Need{port}, true},
	} {
		fit := ranking.FitOf(ranking.Request{Needs: tc.needs}, poolOf(t, tc.pool), v1alpha1.PoolProvider{Name: "a"}, state)
		if fit.Agent != tc.agent || len(fit.Missing) > 0 {
			t.Errorf("%+v gives %+v", tc, fit)
		}
	}
}

func TestAPodBehindAServiceRunsDirectlyOnlyIfItsPoolHasNoAgentAtAll(t *testing.T) {
	state := ranking.State{Providers: map[string]ranking.Provider{"with": {Features: []providers.Feature{providers.Agent}}, "without": {}}}
	request := ranking.Request{Served: true, Needs: []providers.Need{{Feature: "ports", Agent: true, Optional: true}}}

	for pool, direct := range map[string]bool{
		"providers: [{name: without}]":                               true,
		"{providers: [{name: without}, {name: with}], agent: Never}": true,
		"providers: [{name: without}, {name: with}]":                 false,
	} {
		fit := ranking.FitOf(request, poolOf(t, pool), v1alpha1.PoolProvider{Name: "without"}, state)
		if (len(fit.Missing) == 0) != direct {
			t.Errorf("%s gives %+v", pool, fit)
		}
	}
}

func TestAVolumeTakesThePlaceOfRunPodsStateDisk(t *testing.T) {
	pool := poolOf(t, "providers: [{name: aws}, {name: runpod}]")
	state := ranking.State{Providers: map[string]ranking.Provider{"aws": {}, "runpod": {}}}
	request := ranking.Request{
		Shape:   catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}},
		Volumes: []ranking.Volume{{Name: "data", SizeBytes: 1}},
	}
	disks := map[string]int32{}
	for _, candidate := range ranking.Rank(request, pool, catalog.New(), state) {
		disks[candidate.Provider] = candidate.Price.Disk.Quantity
	}
	if diff := cmp.Diff(map[string]int32{"aws": 200, "runpod": 50}, disks); diff != "" {
		t.Error(diff)
	}
}

func TestARejectionBlamesTheMissingAgentOnlyForWhatItWouldBring(t *testing.T) {
	pool := poolOf(t, "providers: [{name: runpod}]")
	state := ranking.State{Providers: map[string]ranking.Provider{"runpod": {Features: []providers.Feature{providers.Agent}, NoAgent: "no URL"}}}
	probe := providers.Need{Feature: "a probe", Agent: true}
	port := providers.Need{Feature: "a port", Agent: true, Optional: true}
	readers := providers.Need{Feature: "readers"}
	for want, needs := range map[string][]providers.Need{
		"cannot honour a probe (no URL)":                                {probe},
		"cannot honour readers":                                         {port, readers},
		"cannot honour a probe (no URL), and in any case lacks readers": {readers, probe},
	} {
		if got := ranking.FitOf(ranking.Request{Needs: needs}, pool, pool.Providers[0], state).Rejection(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
