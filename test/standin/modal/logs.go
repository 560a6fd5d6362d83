package modal

import (
	"context"
	"strconv"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
)

// SandboxGetLogs streams one descriptor until its end, or for the request's timeout.
func (s *Server) SandboxGetLogs(r *pb.SandboxGetLogsRequest, stream grpc.ServerStreamingServer[pb.TaskLogsBatch]) error {
	ctx, cancel := context.WithTimeout(stream.Context(), time.Duration(r.GetTimeout()*float32(time.Second)))
	defer cancel()

	s.mu.Lock()
	sandbox, err := s.find(r.GetSandboxId())
	s.mu.Unlock()
	if err != nil {
		return err
	}

	var main *process
	leftQueue := s.await(ctx, func() bool {
		main = sandbox.main
		return main != nil || sandbox.Result != nil
	})
	if !leftQueue {
		return nil
	}

	// A sandbox that finished without starting has no output.
	if main != nil {
		sent, _ := strconv.Atoi(strings.TrimSuffix(r.GetLastEntryId(), "-0"))
		complete := s.relay(ctx, main, r.GetFileDescriptor(), sent, func(number int, entry *pb.TaskLogs) {
			_ = stream.Send(pb.TaskLogsBatch_builder{EntryId: strconv.Itoa(number) + "-0", Items: []*pb.TaskLogs{entry}}.Build())
		})
		if !complete {
			return nil
		}
	}
	return stream.Send(pb.TaskLogsBatch_builder{Eof: true}.Build())
}

// relay sends a process's output as it comes, but for the entries that were sent before.
// Entries are numbered from 1. It reports whether it got to the end before the context did.
func (s *Server) relay(ctx context.Context, p *process, descriptor pb.FileDescriptor, sent int, send func(int, *pb.TaskLogs)) bool {
	for {
		var entries []*pb.TaskLogs
		var exited bool
		hasNews := s.await(ctx, func() bool {
			entries = p.output[descriptor][sent:]
			exited = p.code != nil
			return exited || len(entries) > 0
		})
		if !hasNews {
			return false
		}

		for _, entry := range entries {
			sent++
			send(sent, entry)
		}
		if exited {
			return true
		}
	}
}
