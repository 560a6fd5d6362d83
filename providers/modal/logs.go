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

// maxBacklog is how much past output is kept of each stream: a kubelet's default.
const maxBacklog = 10 << 20

// Logs reads the two streams itself, as the SDK's readers cannot tell the past
// from what follows, and drop the times that put stdout and stderr in order.
func (p *provider) Logs(ctx context.Context, ref providers.Ref, options providers.LogOptions) (io.ReadCloser, error) {
	s, id, err := p.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	streams := []*logStream{
		{api: s.api, sandbox: id, descriptor: pb.FileDescriptor_FILE_DESCRIPTOR_STDOUT, position: "0-0"},
		{api: s.api, sandbox: id, descriptor: pb.FileDescriptor_FILE_DESCRIPTOR_STDERR, position: "0-0"},
	}
	now := p.clock.Now()
	if err := each(ctx, streams, func(ctx context.Context, l *logStream) error { return l.catchUp(ctx, now) }); err != nil {
		return nil, classify(err)
	}
	entries := slices.Concat(streams[0].backlog, streams[1].backlog)
	slices.SortStableFunc(entries, func(a, b *pb.TaskLogs) int { return cmp.Compare(a.GetTimestamp(), b.GetTimestamp()) })
	var text strings.Builder
	for _, entry := range entries {
		text.WriteString(entry.GetData())
	}
	past := strings.NewReader(text.String())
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
		writer.CloseWithError(each(ctx, streams, func(ctx context.Context, l *logStream) error { return l.follow(ctx, writer) }))
	}()
	return reader, nil
}

func each(ctx context.Context, streams []*logStream, do func(context.Context, *logStream) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, stream := range streams {
		group.Go(func() error { return do(ctx, stream) })
	}
	return group.Wait()
}

// logStream is a place in a sandbox's stdout or stderr.
type logStream struct {
	api        pb.ModalClientClient
	sandbox    string
	descriptor pb.FileDescriptor
	position   string
	ended      bool
	backlog    []*pb.TaskLogs
}

// read goes on until the output ends, or Modal closes the call after that many seconds.
func (l *logStream) read(ctx context.Context, seconds float32, visit func(*pb.TaskLogs) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches, err := l.api.SandboxGetLogs(ctx, pb.SandboxGetLogsRequest_builder{
		SandboxId: l.sandbox, FileDescriptor: l.descriptor, LastEntryId: l.position, Timeout: seconds,
	}.Build())
	for err == nil && !l.ended {
		var batch *pb.TaskLogsBatch
		batch, err = batches.Recv()
		l.position, l.ended = cmp.Or(batch.GetEntryId(), l.position), batch.GetEof()
		for _, entry := range batch.GetItems() {
			err = cmp.Or(err, visit(entry))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// catchUp reads until a call brings nothing from before now.
func (l *logStream) catchUp(ctx context.Context, now time.Time) (err error) {
	for size, behind := 0, true; behind && !l.ended && err == nil; {
		behind = false
		err = l.read(ctx, 0.3, func(entry *pb.TaskLogs) error {
			behind = timeOf(entry.GetTimestamp()).Before(now)
			l.backlog, size = append(l.backlog, entry), size+len(entry.GetData())
			for ; size > maxBacklog; l.backlog = l.backlog[1:] {
				size -= len(l.backlog[0].GetData())
			}
			return nil
		})
	}
	return err
}

func (l *logStream) follow(ctx context.Context, out io.Writer) (err error) {
	for l.backlog = nil; !l.ended && err == nil; {
		err = l.read(ctx, 55, func(entry *pb.TaskLogs) error {
			_, err := io.WriteString(out, entry.GetData())
			return err
		})
	}
	return err
}
