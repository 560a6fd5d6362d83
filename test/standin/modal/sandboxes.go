package modal

import (
	"context"
	"crypto/rand"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// taskPrefix turns a sandbox's id into that of its task.
const taskPrefix = "ta"

// Sandbox is what was asked for, and what became of it.
type Sandbox struct {
	ID         string
	Definition *pb.Sandbox
	// Digest is that of the registry's image from which the sandbox's own was built.
	Digest string
	// Result is nil until it has finished.
	Result   *pb.GenericResult
	Created  time.Time
	Started  time.Time
	Finished time.Time

	app   *app
	tags  []*pb.SandboxTag
	ready time.Time
	use   Use
	main  *process
	// processes has the main one, and those that were exec'd.
	processes []*process
	// tunnel is nil unless the sandbox has an unencrypted port.
	tunnel *host.Network
	// views has the volumes while they are mounted.
	views []*view
	// stdinEnded means that the end of stdin came before the start.
	stdinEnded bool
}

// newID returns an id of the shape that the SDK routes to Modal's first backend.
func newID(prefix string) string { return prefix + "-" + rand.Text()[:22] }

// Tag returns the value of one of its tags, or an empty string.
func (sb Sandbox) Tag(name string) string {
	for _, tag := range sb.tags {
		if tag.GetTagName() == name {
			return tag.GetTagValue()
		}
	}
	return ""
}

// Sandboxes returns every sandbox, oldest first.
func (s *Server) Sandboxes() []Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Sandbox
	for _, sandbox := range s.sandboxes {
		all = append(all, *sandbox)
	}
	return all
}

// End finishes a sandbox with a status, as Modal might, and an exit code of 0.
func (s *Server) End(id string, how pb.GenericResult_GenericStatus) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	// A sandbox's timeout can come after its App has been forgotten.
	if sandbox, err := s.find(id); err == nil {
		s.finish(sandbox, how, 0)
	}
}

// Pass makes a sandbox's readiness probe succeed.
func (s *Server) Pass(id string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if sandbox, _ := s.find(id); sandbox.Definition.HasReadinessProbe() {
		sandbox.ready = time.Now()
	}
}

func (s *Server) find(id string) (*Sandbox, error) {
	for _, sandbox := range s.sandboxes {
		if sandbox.ID == id && s.remainsOf(sandbox.app) != Forgotten {
			return sandbox, nil
		}
	}
	return nil, status.Error(codes.NotFound, "Sandbox not found")
}

// exited records that the sandbox's command has returned.
func (s *Server) exited(sb *Sandbox, code int32) {
	if code == 0 {
		s.finish(sb, pb.GenericResult_GENERIC_STATUS_SUCCESS, code)
		return
	}
	s.finish(sb, pb.GenericResult_GENERIC_STATUS_FAILURE, code)
}

// finish records the sandbox's result, kills its command and commits its volumes. The first result stands.
func (s *Server) finish(sb *Sandbox, how pb.GenericResult_GenericStatus, code int32) {
	if sb.Result != nil {
		return
	}
	sb.Result = pb.GenericResult_builder{Status: how, Exitcode: code}.Build()
	sb.Finished = time.Now()
	for _, p := range sb.processes {
		p.Kill()
	}
	s.unmountVolumes(sb)
	if sb.tunnel != nil {
		sb.tunnel.Close()
	}
}

// seconds returns a time as Modal's API gives it: seconds since 1970, or 0 for none.
func seconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}

// SandboxWait answers at once, with no result if the sandbox has not finished.
func (s *Server) SandboxWait(_ context.Context, r *pb.SandboxWaitRequest) (*pb.SandboxWaitResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.find(r.GetSandboxId())
	if err != nil {
		return nil, err
	}
	return pb.SandboxWaitResponse_builder{Result: sandbox.Result}.Build(), nil
}

// SandboxStdinWrite takes only the end of the input. Until that comes, a command that reads stdin waits.
func (s *Server) SandboxStdinWrite(_ context.Context, r *pb.SandboxStdinWriteRequest) (*pb.SandboxStdinWriteResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	sandbox, err := s.find(r.GetSandboxId())
	switch {
	case err != nil:
		return nil, err
	case r.GetIndex() != 1 || !r.GetEof() || len(r.GetInput()) > 0:
		return nil, status.Error(codes.InvalidArgument, "the first write has the index 1, and the stand-in takes no input")
	case sandbox.Result != nil:
		return nil, status.Error(codes.FailedPrecondition, "Sandbox has already finished")
	case sandbox.main != nil:
		sandbox.main.closeStdin()
	default:
		sandbox.stdinEnded = !s.settings.DropEarlyStdin
	}
	return &pb.SandboxStdinWriteResponse{}, nil
}

// SandboxTerminate implements Modal's API.
func (s *Server) SandboxTerminate(_ context.Context, r *pb.SandboxTerminateRequest) (*pb.SandboxTerminateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	sandbox, err := s.find(r.GetSandboxId())
	if err != nil {
		return nil, err
	}
	s.finish(sandbox, pb.GenericResult_GENERIC_STATUS_TERMINATED, 0)
	return &pb.SandboxTerminateResponse{}, nil
}

// KillAgent kills the agent in a sandbox, and reports whether there was one.
func (s *Server) KillAgent(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.find(id)
	return err == nil && sandbox.main != nil && sandbox.main.KillAgent()
}
