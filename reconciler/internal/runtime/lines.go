package runtime

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// lineFilter takes the start of a line. It returns what to print of that, and whether to print the line at all.
type lineFilter func(start []byte) ([]byte, bool)

// filterLines reads lines of any length in bounded memory. To close the result closes the source.
func filterLines(source io.ReadCloser, filter lineFilter) io.ReadCloser {
	return &filtered{Closer: source, lines: bufio.NewReader(source), filter: filter}
}

// filtered is the reader of filterLines.
type filtered struct {
	io.Closer
	lines  *bufio.Reader
	filter lineFilter

	// rest is what is yet to be returned of the last piece, and err what came after it.
	rest    []byte
	err     error
	midLine bool
	keeping bool
}

func (f *filtered) Read(buffer []byte) (int, error) {
	filled := 0
	// Each read returns many lines, as the caller may flush after each.
	for filled < len(buffer) && (len(f.rest) > 0 || f.err == nil) {
		if len(f.rest) == 0 {
			f.advance()
		}
		copied := copy(buffer[filled:], f.rest)
		f.rest = f.rest[copied:]
		filled += copied
	}
	if filled == 0 {
		return 0, f.err
	}
	return filled, nil
}

func (f *filtered) advance() {
	piece, err := f.lines.ReadSlice('\n')
	if !f.midLine {
		piece, f.keeping = f.filter(piece)
	}
	if f.keeping {
		f.rest = piece
	}
	f.midLine = errors.Is(err, bufio.ErrBufferFull)
	if !f.midLine {
		f.err = err
	}
}

// byTime is for lines that begin with their time. One that does not is a mark of Nebula's, and stays.
func byTime(options LogOptions) lineFilter {
	return func(start []byte) ([]byte, bool) {
		stamp, text, _ := bytes.Cut(start, []byte(" "))
		at, err := time.Parse(protocol.TimestampLayout, string(stamp))
		switch {
		case err != nil:
			return start, true
		case options.Timestamps:
			return start, !at.Before(options.Since)
		default:
			return text, !at.Before(options.Since)
		}
	}
}

// byMark picks one run's lines from the agent's own output.
func byMark(mark string) lineFilter {
	return func(start []byte) ([]byte, bool) {
		if string(start) == protocol.CutMark {
			return start, true
		}
		return bytes.CutPrefix(start, []byte(mark))
	}
}
