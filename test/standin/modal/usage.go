package modal

import (
	"context"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
)

// Use is a steady use of CPU and memory.
type Use struct {
	Cores float64
	GiB   float64
}

// SetUse says what a sandbox uses for its whole life.
func (s *Server) SetUse(id string, use Use) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.find(id)
	if err != nil {
		s.t.Error(err)
		return
	}
	sandbox.use = use
}

// billedUse is the request or the use, whichever is higher.
func (sb *Sandbox) billedUse() Use {
	requested := sb.Definition.GetResources()
	return Use{
		Cores: max(sb.use.Cores, float64(requested.GetMilliCpu())/1000, minCores),
		GiB:   max(sb.use.GiB, float64(requested.GetMemoryMb())/1024, minGiB),
	}
}

// SandboxGetResourceUsage has no documentation. The stand-in gives the totals that it bills, once the sandbox has finished.
func (s *Server) SandboxGetResourceUsage(_ context.Context, r *pb.SandboxGetResourceUsageRequest) (*pb.SandboxGetResourceUsageResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.find(r.GetSandboxId())
	if err != nil || sandbox.Started.IsZero() || sandbox.Finished.IsZero() {
		return &pb.SandboxGetResourceUsageResponse{}, err
	}
	nanoseconds := float64(sandbox.Finished.Sub(sandbox.Started))
	use := sandbox.billedUse()
	return pb.SandboxGetResourceUsageResponse_builder{
		CpuCoreNanosecs: uint64(use.Cores * nanoseconds),
		MemGibNanosecs:  uint64(use.GiB * nanoseconds),
	}.Build(), nil
}
