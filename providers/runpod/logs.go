package runpod

import (
	"context"
	"io"
	"strings"

	"github.com/nebula-gitops/nebula/providers"
)

// maxTail is the most past lines that RunPod sends.
const maxTail = 5000

// Logs shows the last 5,000 lines at most, without the wrapper's own.
func (p *provider) Logs(ctx context.Context, ref providers.Ref, options providers.LogOptions) (io.ReadCloser, error) {
	a, pod, err := p.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	ref.ID = pod.ID

	reader, writer := io.Pipe()
	// ready has room for both of its senders, because only the first value is received.
	ready := make(chan error, 2)
	copier := &logCopier{ref: ref, options: options, out: writer, ready: ready}
	go func() {
		// Tail is applied by the copier, because RunPod would also count the wrapper's lines and its own.
		err := a.readLog(ctx, ref, maxTail, 0, copier.visit)
		ready <- err
		writer.CloseWithError(err)
	}()
	if err := <-ready; err != nil {
		return nil, err
	}
	return reader, nil
}

// logCopier writes the command's own lines from a pod's log. It holds the backlog until that has ended, to apply Tail.
type logCopier struct {
	ref     providers.Ref
	options providers.LogOptions
	out     io.Writer
	// ready receives nil at the end of the backlog, so that Logs can return before anything is written.
	ready chan<- error

	progress progress
	backlog  []string
}

// visit takes in one event, and reports whether to read on.
func (c *logCopier) visit(event logEvent) bool {
	if event.endOfBacklog {
		c.progress.caughtUp = true
		c.ready <- nil
		return c.write(c.takeBacklog())
	}

	line, isOutput := c.progress.observe(c.ref, event)
	if isOutput {
		line = strings.TrimSuffix(line, "\n") + "\n"
	}
	if c.progress.caughtUp {
		return c.write(line)
	}
	if isOutput {
		c.backlog = append(c.backlog, line)
	}
	return true
}

func (c *logCopier) takeBacklog() string {
	lines := c.backlog
	c.backlog = nil
	if c.options.Tail != nil {
		lines = lines[max(len(lines)-*c.options.Tail, 0):]
	}
	return strings.Join(lines, "")
}

// write passes on a text, which may be empty, and reports whether more output is wanted and can come.
func (c *logCopier) write(text string) bool {
	if text != "" {
		if _, err := io.WriteString(c.out, text); err != nil {
			return false
		}
	}
	return c.options.Follow && c.progress.outcome == ""
}
