package runpod

import (
	"context"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// listPricesTTL is how long one reading of RunPod's catalog serves launches, so that a burst of them costs one call.
const listPricesTTL = time.Minute

// disks are the sizes in a pod's record. RunPod bills for both, and leaves them out of the pod's cost.
type disks struct {
	Disk   int32
	Mounts struct{ Persistent struct{ Size int32 } }
}

// extras are unknown if the record has no container disk.
func (d disks) extras() catalog.Extras {
	if d.Disk <= 0 {
		return catalog.Extras{}
	}
	return catalog.Extras{DiskGB: d.Disk + d.Mounts.Persistent.Size}
}

// Extras are the container's disk and the wrapper's volume.
func (p *provider) Extras() catalog.Extras {
	a, signedIn := p.api.Current()
	if !signedIn {
		return catalog.Extras{}
	}
	return a.extras()
}

func (a *api) extras() catalog.Extras {
	return catalog.Extras{DiskGB: a.diskGB + int32(stateVolume.SizeGB)}
}

// listPrices has the last reading of the price of one GPU, by its id.
type listPrices struct {
	mu     sync.Mutex
	readAt time.Time
	byGPU  map[string]catalog.Rate
}

// approve asks whether the pod may be bought at today's price, which can be above the rate card's.
func (a *api) approve(ctx context.Context, workload providers.Workload) error {
	if workload.Approve == nil {
		return nil
	}
	machine := a.listPrice(ctx, workload.AcceleratorID) * catalog.Rate(workload.Shape.Accelerator.Count)
	extras := a.extras()
	if len(workload.Mounts) > 0 {
		extras = extras.BesideVolumes(Name)
	}
	extras.DiskGB += workload.Shape.DiskGB()
	return workload.Approve(machine, extras)
}

// listPrice is unpriced if RunPod's catalog could never be read. The launch then goes by the quote.
func (a *api) listPrice(ctx context.Context, gpu string) catalog.Rate {
	prices := &a.listPrices
	prices.mu.Lock()
	defer prices.mu.Unlock()
	if a.clock.Since(prices.readAt) < listPricesTTL {
		return prices.byGPU[gpu]
	}

	byGPU, err := a.gpuPrices(ctx)
	if err == nil {
		prices.byGPU = byGPU
	}
	// A failure is not repeated by each launch either, as they wait for each other here.
	prices.readAt = a.clock.Now()
	return prices.byGPU[gpu]
}
