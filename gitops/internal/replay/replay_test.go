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
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{
		Providers:     []v1alpha1.PoolProvider{{Name: provider}},
		CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
	}}
	state := ranking.State{Providers: map[string]ranking.Provider{provider: {}}}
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
