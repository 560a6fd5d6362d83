package modal

import (
	"cmp"
	"context"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// SandboxCreate queues a sandbox, and starts it unless the workspace is full.
func (s *Server) SandboxCreate(_ context.Context, r *pb.SandboxCreateRequest) (*pb.SandboxCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	now := time.Now()
	s.recentCreates = slices.DeleteFunc(s.recentCreates, func(t time.Time) bool { return now.Sub(t) >= time.Second })
	owner, err := s.liveApp(r.GetAppId())
	switch {
	case len(s.recentCreates) >= s.settings.CreatesPerSecond:
		return nil, Throttled(time.Second)
	case err != nil:
		return nil, err
	case s.settings.SpendLimited:
		return nil, errSpendLimit
	case s.nameInUse(r.GetDefinition().GetName()):
		return nil, status.Error(codes.AlreadyExists, "Sandbox name already in use")
	}
	if err := validate(r); err != nil {
		return nil, err
	}
	if numbered(s.images, r.GetDefinition().GetImageId()) == nil {
		return nil, status.Error(codes.NotFound, "Image not found")
	}
	if err := s.checkVolumeMounts(r.GetDefinition().GetVolumeMounts()); err != nil {
		return nil, err
	}

	sandbox := &Sandbox{
		ID:         newID("sb"),
		Definition: r.GetDefinition(),
		Digest:     numbered(s.images, r.GetDefinition().GetImageId()).Digest,
		Created:    now,
		app:        owner,
		tags:       r.GetTags(),
	}
	s.sandboxes = append(s.sandboxes, sandbox)
	s.recentCreates = append(s.recentCreates, now)
	s.schedule()
	return pb.SandboxCreateResponse_builder{SandboxId: sandbox.ID}.Build(), nil
}

// nameInUse reports whether an unfinished sandbox has the name. A finished one gives its name up.
func (s *Server) nameInUse(name string) bool {
	return name != "" && slices.ContainsFunc(s.sandboxes, func(other *Sandbox) bool {
		return other.Result == nil && other.Definition.GetName() == name
	})
}

// Throttled returns Modal's answer to too many calls.
func Throttled(retryAfter time.Duration) error {
	answer, _ := status.New(codes.ResourceExhausted, "Sandbox creation rate limit exceeded").
		WithDetails(pb.RPCRetryPolicy_builder{RetryAfterSecs: float32(retryAfter.Seconds())}.Build())
	return answer.Err()
}

// validate refuses a request that is outside Modal's documented limits.
func validate(r *pb.SandboxCreateRequest) error {
	definition := r.GetDefinition()
	milliCPU := definition.GetResources().GetMilliCpu()
	memoryMB := definition.GetResources().GetMemoryMb()
	blocked := definition.GetNetworkAccess().GetNetworkAccessType() == pb.NetworkAccess_BLOCKED

	switch {
	case milliCPU != 0 && (milliCPU < 125 || milliCPU > 64_000):
		return status.Error(codes.InvalidArgument, "CPU request out of bounds")
	case memoryMB != 0 && memoryMB < 128:
		return status.Error(codes.InvalidArgument, "memory request out of bounds")
	case definition.GetResources().GetGpuConfig().GetCount() > 8:
		return status.Error(codes.InvalidArgument, "GPU request out of bounds")
	case definition.GetTimeoutSecs() > 86_400:
		return status.Error(codes.InvalidArgument, "timeout out of bounds")
	case len(definition.GetName()) > 63 || len(r.GetTags()) > 10:
		return status.Error(codes.InvalidArgument, "name or tags too long")
	case blocked && len(definition.GetOpenPorts().GetPorts()) > 0:
		return status.Error(codes.InvalidArgument, "ports need the network")
	default:
		return nil
	}
}

// schedule starts the queued sandboxes, unless the workspace is full.
func (s *Server) schedule() {
	if s.settings.Full {
		return
	}
	for _, sandbox := range s.sandboxes {
		if sandbox.Result == nil && sandbox.Started.IsZero() {
			s.start(sandbox)
		}
	}
}

// start runs a sandbox's command, until that exits or the sandbox times out.
func (s *Server) start(sandbox *Sandbox) {
	image := numbered(s.images, sandbox.Definition.GetImageId())
	args := sandbox.Definition.GetEntrypointArgs()
	if len(args) == 0 {
		args = image.defaultArgs()
	}

	sandbox.Started = time.Now()
	if err := s.mountVolumes(sandbox, image.Image); err != nil {
		s.finish(sandbox, pb.GenericResult_GENERIC_STATUS_INIT_FAILURE, 0)
		sandbox.Result.SetException(err.Error())
		return
	}
	var main *process
	err := s.openTunnel(sandbox)
	if err == nil {
		main, err = s.spawn(sandbox, slices.Concat(image.Entrypoint, args), func(code int32) { s.exited(sandbox, code) })
	}
	if err != nil {
		s.finish(sandbox, pb.GenericResult_GENERIC_STATUS_INIT_FAILURE, 0)
		return
	}
	sandbox.main = main
	if sandbox.stdinEnded {
		main.closeStdin()
	}

	timeout := time.Duration(cmp.Or(sandbox.Definition.GetTimeoutSecs(), 300)) * time.Second
	time.AfterFunc(timeout, func() { s.End(sandbox.ID, pb.GenericResult_GENERIC_STATUS_TIMEOUT) })
}
