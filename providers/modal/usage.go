package modal

import (
	"context"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	usageTimeout = 5 * time.Second
	// No host has more than this, so a higher mean is a misreading.
	mostCores = 256
	mostGiB   = 4096
)

// meanUse returns what a sandbox used from its start to its end. It is zero if Modal gives no likely answer:
// the call is undocumented, so no run's end may depend on it.
func (s *session) meanUse(ctx context.Context, ended providers.Instance) catalog.Shape {
	if ended.StartedAt.IsZero() || !ended.EndedAt.After(ended.StartedAt) {
		return catalog.Shape{}
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, err := s.api.SandboxGetResourceUsage(ctx, pb.SandboxGetResourceUsageRequest_builder{SandboxId: ended.ID}.Build())
	if err != nil {
		return catalog.Shape{}
	}

	nanoseconds := float64(ended.EndedAt.Sub(ended.StartedAt))
	cores := float64(usage.GetCpuCoreNanosecs()) / nanoseconds
	gib := float64(usage.GetMemGibNanosecs()) / nanoseconds
	if cores > mostCores || gib > mostGiB {
		return catalog.Shape{}
	}
	// A core is two vCPUs. Rounding down keeps a sandbox that stayed at its request from costing more.
	return catalog.Shape{CPUMillis: int64(cores * 2000), MemoryBytes: int64(gib*1024) << 20}
}
