package main

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// quotingProvider publishes fixed prices. It can do nothing else.
type quotingProvider struct {
	providers.Provider
	name   string
	quotes []catalog.Quote
	err    error
}

func (p quotingProvider) Name() string { return p.name }

func (p quotingProvider) Prices(context.Context, []string) ([]catalog.Quote, error) {
	return p.quotes, p.err
}

func onDemandQuote(acceleratorID string, dollars catalog.Money) catalog.Quote {
	return catalog.Quote{AcceleratorID: acceleratorID, CapacityType: v1alpha1.OnDemand, Rate: catalog.Rate(dollars * catalog.Dollar)}
}

func refreshFleet(t *testing.T, enabled ...providers.Provider) outcome {
	t.Helper()
	return capture(func(stdout, _ io.Writer) error {
		return refreshFolder(t.Context(), stdout, "fleet", enabled, testNow())
	})
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if diff := cmp.Diff(want, readFile(t, path)); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", path, diff)
	}
}

func TestRefreshRewritesListPricesAndKeepsNegotiatedOnes(t *testing.T) {
	const header = "accelerator_type,accelerator_id,capacity_type,price_per_hour,negotiated,updated\n"
	const negotiated = "Z8,z8,OnDemand,1,true,2026-01-01\n"
	enterRepository(t)
	writeFile(t, "fleet/catalog/fake.csv", header+negotiated+"Z9,z9,OnDemand,4,false,2026-12-01\n")
	provider := quotingProvider{name: "fake", quotes: []catalog.Quote{onDemandQuote("z8", 2), onDemandQuote("z9", 3)}}

	expect(t, refreshFleet(t, provider), outcome{Stdout: "fleet/catalog/fake.csv: prices changed: 1\n"})
	expectFile(t, "fleet/catalog/fake.csv", header+negotiated+"Z9,z9,OnDemand,3,false,2026-12-25\n")

	expect(t, refreshFleet(t, provider), outcome{Stdout: "No price has changed.\n"})
}

func TestRefreshWritesWhatItCouldReadAndThenFails(t *testing.T) {
	enterRepository(t)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: runpod}]"))
	failing := quotingProvider{name: "aws", err: errors.New("access denied")}
	working := quotingProvider{name: "runpod", quotes: []catalog.Quote{onDemandQuote("NVIDIA L4", 99)}}

	expect(t, refreshFleet(t, failing), outcome{Err: "aws: access denied"})
	expect(t, refreshFleet(t, failing, working), outcome{
		Stdout: "fleet/catalog/runpod.csv: prices changed: 1\n",
		Err:    "aws: access denied",
	})
	expectFile(t, "fleet/catalog/runpod.csv",
		"accelerator_type,accelerator_id,gpu_count,capacity_type,price_per_hour,available,region,updated,negotiated\n"+
			"L4,NVIDIA L4,,OnDemand,99,,,2026-12-25,\n")
}

func TestRefreshRefusesBadInput(t *testing.T) {
	enterRepository(t)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: fake}]"))
	writeFile(t, "faulty/pools.yaml", poolYAML("training", "providers: [{name: fake}]", "stratgy: Ordered"))

	runCases(t, []commandCase{
		{
			name: "a folder and a source",
			args: "catalog refresh fleet --source fleet --providers fake",
			want: outcome{Err: "name a folder or a --source, not both"},
		},
		{
			name: "a provider with no published prices",
			args: "catalog refresh fleet --providers fake",
			want: outcome{Err: "none of --providers publishes its prices"},
		},
		{name: "a faulty folder", args: "catalog refresh faulty --providers fake", want: outcome{Err: `
mend the folder first:
faulty/pools.yaml:7: NodePool training: unknown field "spec.stratgy"`}},
	})
}
