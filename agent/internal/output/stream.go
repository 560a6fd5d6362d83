package output

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// maxLine is where a line is cut into parts, as containerd does.
const maxLine = 16 << 10

// Console is the agent's own output, which becomes the provider's log.
type Console struct {
	// mu is one for both streams, as they may be the same pipe.
	mu      sync.Mutex
	copies  io.Writer
	notices io.Writer
}

// NewConsole takes the agent's standard output and its standard error.
func NewConsole(copies, notices io.Writer) *Console {
	return &Console{copies: copies, notices: notices}
}

// Announce writes a notice.
func (c *Console) Announce(notice []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.notices.Write(notice)
}

// Print writes whole lines in one piece. A log that has closed stops nothing. One that stalls holds up the Pod's output,
// as it would with no agent.
func (c *Console) Print(lines []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.copies.Write(lines)
}

// Stream is a container's standard output, or its standard error. One goroutine may write to it.
type Stream struct {
	Log     *Log
	Console *Console
	// Mark begins each line on the console.
	Mark     string
	Audience *Audience

	// partial is a line that has not ended yet. It is held back, so that the other stream cannot cut into it.
	partial []byte
	marked  []byte
}

func (s *Stream) Write(text []byte) (int, error) {
	s.Audience.send(text)
	s.partial = append(s.partial, text...)
	end := bytes.LastIndexByte(s.partial, '\n') + 1
	if len(s.partial)-end >= maxLine {
		end = len(s.partial)
	}
	s.keep(s.partial[:end])
	s.partial = s.partial[:copy(s.partial, s.partial[end:])]
	return len(text), nil
}

// Flush keeps a last line that has no end.
func (s *Stream) Flush() {
	s.keep(s.partial)
	s.partial = nil
}

func (s *Stream) keep(text []byte) {
	if len(text) == 0 {
		return
	}
	s.Log.add(time.Now(), text)

	s.marked = s.marked[:0]
	for line := range bytes.Lines(text) {
		s.marked = append(s.marked, s.Mark...)
		s.marked = append(s.marked, bytes.TrimSuffix(line, []byte("\n"))...)
		s.marked = append(s.marked, '\n')
	}
	s.Console.Print(s.marked)
}
