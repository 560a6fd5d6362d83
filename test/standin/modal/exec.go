package modal

import (
	"context"
	"strings"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// SandboxGetTaskId implements Modal's API.
//
//nolint:revive,staticcheck // The name is Modal's.
func (*Server) SandboxGetTaskId(_ context.Context, r *pb.SandboxGetTaskIdRequest) (*pb.SandboxGetTaskIdResponse, error) {
	return pb.SandboxGetTaskIdResponse_builder{TaskId: new(taskPrefix + r.GetSandboxId())}.Build(), nil
}

// TaskGetCommandRouterAccess returns an https URL. The SDK demands that scheme, but uses no TLS on loopback.
func (s *Server) TaskGetCommandRouterAccess(
	context.Context,
	*pb.TaskGetCommandRouterAccessRequest,
) (*pb.TaskGetCommandRouterAccessResponse, error) {
	return pb.TaskGetCommandRouterAccessResponse_builder{Jwt: unsignedJWT(), Url: "https://" + s.address}.Build(), nil
}

// router is Modal's command router, the separate service that exec goes through.
type router struct {
	pb.UnimplementedTaskCommandRouterServer
	*Server
}

// TaskExecStart implements Modal's command router.
func (s router) TaskExecStart(_ context.Context, r *pb.TaskExecStartRequest) (*pb.TaskExecStartResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	sandbox, err := s.find(strings.TrimPrefix(r.GetTaskId(), taskPrefix))
	if err != nil {
		return nil, err
	}
	if s.Engine.Runtime != "" {
		return nil, status.Error(codes.Unimplemented, "the stand-in has exec only for processes")
	}
	started, err := s.spawn(sandbox, r.GetCommandArgs(), func(int32) {})
	if err != nil {
		return nil, err
	}
	s.execs[r.GetExecId()] = started
	return &pb.TaskExecStartResponse{}, nil
}

func (s router) exec(id string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.execs[id]
}

// TaskExecStdinWrite implements Modal's command router.
func (s router) TaskExecStdinWrite(_ context.Context, r *pb.TaskExecStdinWriteRequest) (*pb.TaskExecStdinWriteResponse, error) {
	stdin := s.exec(r.GetExecId()).Stdin
	_, _ = stdin.Write(r.GetData())
	if r.GetEof() {
		_ = stdin.Close()
	}
	return &pb.TaskExecStdinWriteResponse{}, nil
}

// TaskExecStdioRead implements Modal's command router.
func (s router) TaskExecStdioRead(r *pb.TaskExecStdioReadRequest, stream grpc.ServerStreamingServer[pb.TaskExecStdioReadResponse]) error {
	descriptor := pb.FileDescriptor_FILE_DESCRIPTOR_STDOUT
	if r.GetFileDescriptor() == pb.TaskExecStdioFileDescriptor_TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR {
		descriptor = pb.FileDescriptor_FILE_DESCRIPTOR_STDERR
	}
	s.relay(stream.Context(), s.exec(r.GetExecId()), descriptor, 0, func(_ int, entry *pb.TaskLogs) {
		_ = stream.Send(pb.TaskExecStdioReadResponse_builder{Data: []byte(entry.GetData())}.Build())
	})
	return nil
}

// TaskExecWait implements Modal's command router.
func (s router) TaskExecWait(ctx context.Context, r *pb.TaskExecWaitRequest) (*pb.TaskExecWaitResponse, error) {
	var reply pb.TaskExecWaitResponse_builder
	s.await(ctx, func() bool {
		reply.Code = s.execs[r.GetExecId()].code
		return reply.Code != nil
	})
	return reply.Build(), ctx.Err()
}
