package splice

import "sync"

const (
	// leastWindow is what each connection may always have unconfirmed, so that stalled ones stop no other.
	leastWindow = 16 << 10
	// sharedBytes is what all of a link's connections may have on top of that.
	sharedBytes = 16 << 20
	// shares keeps each connection to a part of what is free. One that is alone gets almost the 2 MiB that SSH allows it.
	shares = 8
)

// Budget bounds what one link has sent, and its other end has yet to pass on. The zero value is ready for use.
type Budget struct {
	mu sync.Mutex
	// used is the part of sharedBytes that is unconfirmed.
	used int
}

// window is one connection's part of a budget, under whose lock it is.
type window struct {
	budget *Budget
	// changed is signalled by a confirmation, and by the close.
	changed     sync.Cond
	unconfirmed int
	closed      bool
}

func (b *Budget) newWindow() *window {
	return &window{budget: b, changed: sync.Cond{L: &b.mu}}
}

// awaitRoom returns when another frame may be sent. While there is no room, a confirmation is sure to be due.
func (w *window) awaitRoom() {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	for w.unconfirmed >= leastWindow+max(sharedBytes-w.budget.used, 0)/shares {
		w.changed.Wait()
	}
}

func (w *window) awaitEmpty() {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	for w.unconfirmed > 0 {
		w.changed.Wait()
	}
}

func (w *window) spend(bytes int) {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	if !w.closed {
		w.set(w.unconfirmed + bytes)
	}
}

func (w *window) confirm(bytes int) {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	w.set(max(w.unconfirmed-bytes, 0))
}

// close gives the window's part back. Nothing waits for a window that is closed.
func (w *window) close() {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	w.closed = true
	w.set(0)
}

func (w *window) set(unconfirmed int) {
	w.budget.used -= max(w.unconfirmed-leastWindow, 0)
	w.budget.used += max(unconfirmed-leastWindow, 0)
	w.unconfirmed = unconfirmed
	w.changed.Signal()
}
