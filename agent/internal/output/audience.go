package output

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// stallTimeout is how long an attached client may hold a container up, before it is cut off.
const stallTimeout = 5 * time.Second

// Audience has the clients that are attached to one stream. The zero value has none.
type Audience struct {
	mu        sync.Mutex
	listeners []*Listener
	closed    bool
}

// Listener is one attached client.
type Listener struct {
	texts chan []byte
	// stalled is set before texts is closed, if the client was cut off.
	stalled bool
	left    chan struct{}
}

// Join returns a listener that gets all output from now on. Its CopyTo must be called.
func (a *Audience) Join() *Listener {
	a.mu.Lock()
	defer a.mu.Unlock()
	listener := &Listener{texts: make(chan []byte, 8), left: make(chan struct{})}
	if a.closed {
		close(listener.texts)
		return listener
	}
	a.listeners = append(a.listeners, listener)
	return listener
}

func (a *Audience) send(text []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = slices.DeleteFunc(a.listeners, func(listener *Listener) bool {
		select {
		case listener.texts <- slices.Clone(text):
			return false
		case <-listener.left:
			return true
		case <-time.After(stallTimeout):
			listener.stalled = true
			close(listener.texts)
			return true
		}
	})
}

// Close ends each listener's stream.
func (a *Audience) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, listener := range a.listeners {
		close(listener.texts)
	}
	a.listeners = nil
	a.closed = true
}

// CopyTo returns once the stream or the context has ended.
func (l *Listener) CopyTo(ctx context.Context, to io.Writer) error {
	defer close(l.left)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case text, open := <-l.texts:
			if !open && l.stalled {
				return errors.New("the client did not keep up with the output")
			}
			if !open {
				return nil
			}
			if _, err := to.Write(text); err != nil {
				return err
			}
		}
	}
}
