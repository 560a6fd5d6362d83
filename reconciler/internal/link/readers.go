package link

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// AwaitReaders returns once no client is getting output over the link, or the context has ended.
// A client that follows a log would otherwise lose its last lines with the machine.
func (l *Link) AwaitReaders(ctx context.Context) {
	if l == nil {
		return
	}
	for _, left := range l.readers.all() {
		select {
		case <-left:
		case <-ctx.Done():
		}
	}
}

// readers has a channel for each client, which is closed when it leaves.
type readers struct {
	mu      sync.Mutex
	present map[chan struct{}]bool
}

func (r *readers) join() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.present == nil {
		r.present = map[chan struct{}]bool{}
	}
	left := make(chan struct{})
	r.present[left] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.present, left)
		close(left)
	}
}

func (r *readers) all() []chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.present))
}
