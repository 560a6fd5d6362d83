package batch

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Listener accepts each connection as a Conn.
type Listener struct{ net.Listener }

// Accept returns a *Conn.
func (l Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return NewConn(inner), nil
}

// Conn is a connection whose writes can be joined.
type Conn struct {
	net.Conn
	// backlog is how many buffers may wait. It is zero until JoinWrites.
	backlog atomic.Int64

	mu sync.Mutex
	// taken is signalled when the sender has taken a buffer, or has failed.
	taken sync.Cond
	// waiting has the buffers to send. All but the last are full.
	waiting [][]byte
	sending bool
	err     error
}

// NewConn returns a connection that writes as its inner one does, until JoinWrites.
func NewConn(inner net.Conn) *Conn {
	c := &Conn{Conn: inner}
	c.taken.L = &c.mu
	return c
}

// JoinWrites makes each write return before it is sent, and go out with all that has come meanwhile.
// A failure then shows in a later write, and Close drops what still waits.
func (c *Conn) JoinWrites() { c.JoinWritesUpTo(size) }

// JoinWritesUpTo is JoinWrites for a writer that must not be held up until that many bytes wait.
func (c *Conn) JoinWritesUpTo(bytes int64) { c.backlog.Store(max(bytes/size, 1)) }

func (c *Conn) Write(data []byte) (int, error) {
	if c.backlog.Load() == 0 {
		return c.Conn.Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	written := 0
	for written < len(data) && c.err == nil {
		if !c.makeRoom() {
			c.taken.Wait()
			continue
		}
		written += c.queue(data[written:])
	}
	return written, c.err
}

// makeRoom adds a buffer if the last is full. It reports false if the backlog allows none.
func (c *Conn) makeRoom() bool {
	count := len(c.waiting)
	if count > 0 && len(c.waiting[count-1]) < size {
		return true
	}
	if int64(count) >= c.backlog.Load() {
		return false
	}
	c.waiting = append(c.waiting, buffers.Get().(*[size]byte)[:0])
	return true
}

// queue takes as much as the last buffer has room for.
func (c *Conn) queue(data []byte) int {
	last := &c.waiting[len(c.waiting)-1]
	count := min(len(data), size-len(*last))
	*last = append(*last, data[:count]...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return count
}

func (c *Conn) send() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > 0 && c.err == nil {
		data := c.waiting[0]
		c.waiting = slices.Delete(c.waiting, 0, 1)
		c.taken.Broadcast()

		c.mu.Unlock()
		_, err := c.Conn.Write(data)
		buffers.Put((*[size]byte)(data[:size]))
		c.mu.Lock()
		c.err = err
	}
	c.sending = false
	c.taken.Broadcast()
}
