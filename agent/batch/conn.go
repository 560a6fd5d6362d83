package batch

import (
	"net"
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
	joining atomic.Bool

	mu sync.Mutex
	// taken is signalled when the sender has taken what was waiting, or has failed.
	taken sync.Cond
	// waiting is nil unless it has something to send.
	waiting []byte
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
func (c *Conn) JoinWrites() { c.joining.Store(true) }

func (c *Conn) Write(data []byte) (int, error) {
	if !c.joining.Load() {
		return c.Conn.Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	written := 0
	for written < len(data) && c.err == nil {
		if len(c.waiting) == size {
			c.taken.Wait()
			continue
		}
		written += c.queue(data[written:])
	}
	return written, c.err
}

// queue takes as much as there is room for.
func (c *Conn) queue(data []byte) int {
	if c.waiting == nil {
		c.waiting = buffers.Get().(*[size]byte)[:0]
	}
	count := min(len(data), size-len(c.waiting))
	c.waiting = append(c.waiting, data[:count]...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return count
}

func (c *Conn) send() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.waiting != nil && c.err == nil {
		data := c.waiting
		c.waiting = nil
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
