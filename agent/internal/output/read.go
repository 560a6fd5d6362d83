package output

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Print writes the lines that a request selects, as a kubelet would.
func (l *Log) Print(ctx context.Context, to io.Writer, request protocol.LogRequest) error {
	out := printer{out: bufio.NewWriterSize(to, 32<<10), request: request}
	var at position
	if request.Tail != nil {
		at.chunk, out.skip = l.findTail(*request.Tail)
	}
	// Without this bound, a reader that is slower than the container would never end.
	lastChunk := l.newestChunk()

	for {
		read := l.read(at)
		out.print(read)
		if err := out.out.Flush(); err != nil {
			return err
		}
		caughtUp := read.last || at.chunk >= lastChunk
		if caughtUp && !request.Follow {
			return nil
		}
		runEnded := read.last && read.grown == nil
		if runEnded {
			return nil
		}
		at = read.next
		if !read.last {
			continue
		}
		select {
		case <-read.grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// findTail returns the chunk in which the last lines begin, and how many of its lines come before them.
func (l *Log) findTail(wanted int) (chunk, skip int) {
	lines := 0
	seenEnd := false
	for chunk = l.newestChunk(); chunk >= 0; chunk-- {
		read := l.read(position{chunk: chunk})
		if read.lost {
			return chunk, 0
		}
		var lastText []byte
		for _, text := range read.each {
			lines += bytes.Count(text, []byte("\n"))
			lastText = text
		}
		if !seenEnd && len(lastText) > 0 && !bytes.HasSuffix(lastText, []byte("\n")) {
			lines++
		}
		seenEnd = seenEnd || len(lastText) > 0
		if lines > wanted {
			return chunk, lines - wanted
		}
	}
	return 0, 0
}

// printer turns records into lines.
type printer struct {
	out     *bufio.Writer
	request protocol.LogRequest
	// skip is how many lines are yet to be left out.
	skip    int
	midLine bool
	// marked means that the last line printed was the mark of a cut.
	marked bool
}

func (p *printer) print(read piece) {
	if read.lost {
		p.markCut()
		return
	}
	for at, text := range read.each {
		for line := range bytes.Lines(text) {
			p.printLine(at, line)
		}
	}
}

func (p *printer) markCut() {
	if p.marked {
		return
	}
	if p.midLine {
		_ = p.out.WriteByte('\n')
	}
	_, _ = p.out.WriteString(protocol.CutMark)
	p.midLine = false
	p.marked = true
}

// printLine takes a line, or a part of a long one. A write's error shows at the next Flush.
func (p *printer) printLine(at time.Time, line []byte) {
	whole := bytes.HasSuffix(line, []byte("\n"))
	if p.skip > 0 {
		if whole {
			p.skip--
		}
		return
	}
	if at.Before(p.request.Since) {
		return
	}
	if p.request.Timestamps && !p.midLine {
		_, _ = p.out.Write(append(at.UTC().AppendFormat(p.out.AvailableBuffer(), protocol.TimestampLayout), ' '))
	}
	_, _ = p.out.Write(line)
	p.midLine = !whole
	p.marked = false
}
