package modal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"golang.org/x/sync/errgroup"

	"github.com/nebula-gitops/nebula/internal/logtail"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// maxBacklog is how many bytes of past output are kept for each stream. It is a kubelet's default.
	maxBacklog = 10 << 20
	// firstEntry is the position before any output.
	firstEntry = "0-0"

	// How many seconds Modal keeps one call for logs open.
	backlogCallSeconds = 0.3
	followCallSeconds  = 55
)

// Logs reads stdout and stderr through the stubs. The SDK's readers cannot tell past
// output from new output, and they drop the timestamps that put the two streams in order.
func (p *provider) Logs(ctx context.Context, ref providers.Ref, options providers.LogOptions) (io.ReadCloser, error) {
	s, id, err := p.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	stdout := s.newLogStream(id, pb.FileDescriptor_FILE_DESCRIPTOR_STDOUT)
	stderr := s.newLogStream(id, pb.FileDescriptor_FILE_DESCRIPTOR_STDERR)
	streams := []*logStream{stdout, stderr}

	now := p.clock.Now()
	err = inParallel(ctx, streams, func(ctx context.Context, stream *logStream) error {
		return stream.readBacklog(ctx, now)
	})
	if err != nil {
		return nil, classify(err)
	}
	text := interleave(stdout.backlog, stderr.backlog)
	if stdout.cut || stderr.cut {
		text = providers.CutMark + text
	}
	past := strings.NewReader(text)
	if options.Tail != nil {
		// Seeking in memory cannot fail.
		_ = logtail.Seek(past, *options.Tail)
	}
	if !options.Follow {
		return io.NopCloser(past), nil
	}

	reader, writer := io.Pipe()
	go func() {
		_, _ = io.Copy(writer, past)
		err := inParallel(ctx, streams, func(ctx context.Context, stream *logStream) error {
			return stream.follow(ctx, writer)
		})
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// interleave joins the entries of both streams in the order of their timestamps.
func interleave(stdout, stderr []*pb.TaskLogs) string {
	entries := slices.Concat(stdout, stderr)
	slices.SortStableFunc(entries, func(a, b *pb.TaskLogs) int {
		return cmp.Compare(a.GetTimestamp(), b.GetTimestamp())
	})
	var text strings.Builder
	for _, entry := range entries {
		text.WriteString(entry.GetData())
	}
	return text.String()
}

// inParallel calls do for each stream at once. The first error cancels the other calls.
func inParallel(ctx context.Context, streams []*logStream, do func(context.Context, *logStream) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, stream := range streams {
		group.Go(func() error { return do(ctx, stream) })
	}
	return group.Wait()
}

// logStream reads a sandbox's stdout or stderr, and remembers how far it has read.
type logStream struct {
	api         pb.ModalClientClient
	sandboxID   string
	descriptor  pb.FileDescriptor
	lastEntryID string
	ended       bool
	backlog     []*pb.TaskLogs
	// cut means that the backlog has lost its oldest entries.
	cut bool
}

func (s *session) newLogStream(sandboxID string, descriptor pb.FileDescriptor) *logStream {
	return &logStream{
		api:         s.api,
		sandboxID:   sandboxID,
		descriptor:  descriptor,
		lastEntryID: firstEntry,
	}
}

// read makes one call, and visits each batch of entries until the output ends or Modal closes the call after that many seconds.
func (l *logStream) read(ctx context.Context, seconds float32, visit func([]*pb.TaskLogs) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	batches, err := l.api.SandboxGetLogs(ctx, pb.SandboxGetLogsRequest_builder{
		SandboxId:      l.sandboxID,
		FileDescriptor: l.descriptor,
		LastEntryId:    l.lastEntryID,
		Timeout:        seconds,
	}.Build())
	if err == nil {
		err = l.receive(batches, visit)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (l *logStream) receive(batches pb.ModalClient_SandboxGetLogsClient, visit func([]*pb.TaskLogs) error) error {
	for !l.ended {
		batch, err := batches.Recv()
		if err != nil {
			return err
		}
		l.lastEntryID = cmp.Or(batch.GetEntryId(), l.lastEntryID)
		l.ended = batch.GetEof()
		if err := visit(batch.GetItems()); err != nil {
			return err
		}
	}
	return nil
}

// readBacklog collects past output, until a call returns nothing or reaches the present.
// It drops the oldest entries to stay within maxBacklog.
func (l *logStream) readBacklog(ctx context.Context, now time.Time) error {
	size := 0
	for {
		behind := false
		err := l.read(ctx, backlogCallSeconds, func(entries []*pb.TaskLogs) error {
			for _, entry := range entries {
				behind = timeOf(entry.GetTimestamp()).Before(now)
				l.backlog = append(l.backlog, entry)
				size += len(entry.GetData())
			}
			for size > maxBacklog {
				size -= len(l.backlog[0].GetData())
				l.backlog = l.backlog[1:]
				l.cut = true
			}
			return nil
		})
		if err != nil || l.ended || !behind {
			return err
		}
	}
}

// follow frees the backlog, and writes new output until the stream ends.
func (l *logStream) follow(ctx context.Context, out io.Writer) error {
	l.backlog = nil
	for !l.ended {
		err := l.read(ctx, followCallSeconds, func(entries []*pb.TaskLogs) error {
			_, err := io.WriteString(out, interleave(entries, nil))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
