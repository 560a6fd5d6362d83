package replay_test

import (
	"testing"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

func place(provider string, run accrual.Run) replay.Placement {
	return placeAmong([]v1alpha1.PoolProvider{{Name: provider}}, run)
}

func placeAmong(providers []v1alpha1.PoolProvider, run accrual.Run) replay.Placement {
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{
		Providers:     providers,
		CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
	}}
	state := ranking.State{Providers: map[string]ranking.Provider{"modal": {}, "runpod": {}}}
	policy := replay.Policy{Pools: map[string]*v1alpha1.NodePool{run.Pool: pool}, Prices: catalog.New(), State: state}
	return policy.Place(run)
}

func TestARunStaysOnTheTypeThatWasBoughtWhileThePoolHasIt(t *testing.T) {
	run := accrual.Run{GPUTypes: "H100,A40", Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "A40", Count: 1}}}
	for provider, want := range map[string]string{"runpod": "runpod/OnDemand/A40", "modal": "modal/OnDemand/H100"} {
		if got := place(provider, run); got.Offer != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestARunsDiskIsPricedOnceWhereverItGoes(t *testing.T) {
	shape := catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}, DiskBytes: 100e9}
	offers, err := catalog.New().Offers("runpod", shape, nil)
	if err != nil {
		t.Fatal(err)
	}

	for _, run := range []accrual.Run{
		{Provider: "runpod", Shape: shape, Disk: catalog.Extra{Quantity: 160}},
		{Provider: "modal", Shape: shape},
	} {
		if got := place("runpod", run); got.Rate != offers[0].Rate || offers[0].Price.Disk.Quantity != 160 {
			t.Errorf("a run from %s is replayed at %s, and the offer is %+v", run.Provider, got.Rate, offers[0])
		}
	}
}

func TestARunStaysWhereItsVolumeIs(t *testing.T) {
	shape := catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 8}}
	onRunPod := accrual.Run{
		Provider: "runpod",
		Shape:    shape,
		Disk:     catalog.Extra{Quantity: 50},
		Pin:      accrual.Pin{Pinned: true, Region: "eu-is-1", Zone: "EUR-IS-1"},
	}
	const stranded = "its volume is at runpod/EUR-IS-1, where the pool has no offer for it"
	for name, row := range map[string]struct {
		providers []v1alpha1.PoolProvider
		want      replay.Placement
	}{
		"beside a cheaper provider": {[]v1alpha1.PoolProvider{{Name: "modal"}, {Name: "runpod"}}, replay.Placement{Offer: "runpod/OnDemand"}},
		"in its own geography":      {[]v1alpha1.PoolProvider{{Name: "runpod", Regions: []string{"eu"}}}, replay.Placement{Offer: "runpod/eu/OnDemand"}},
		"in another geography":      {[]v1alpha1.PoolProvider{{Name: "runpod", Regions: []string{"us"}}}, replay.Placement{Rejection: stranded}},
		"without its provider":      {[]v1alpha1.PoolProvider{{Name: "modal"}}, replay.Placement{Rejection: stranded}},
	} {
		got := placeAmong(row.providers, onRunPod)
		if got.Offer != row.want.Offer || got.Rejection != row.want.Rejection {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
	}

	offers, err := catalog.New().Search("runpod", shape, catalog.Extras{DiskGB: 50}, nil)
	if got := place("runpod", onRunPod); err != nil || got.Rate != offers[0].Rate {
		t.Errorf("the run is replayed at %s, and its own disk makes %+v, with the error %v", got.Rate, offers, err)
	}
}
