package link

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Wish is what the manager wants of an agent whose Pod is to run.
type Wish struct {
	// Pod is nil to leave the agent with the one that it has.
	Pod *protocol.Pod
	// Deadline is zero if the Pod has none.
	Deadline      time.Time
	DeadlineGrace time.Duration
}

// mailbox holds the latest wish until the agent has it, through any number of dials.
type mailbox struct {
	wish Wish
	// podDigest is that of the latest Pod, which is dropped once it is delivered, as it has the values of Secrets.
	podDigest [sha256.Size]byte
	// posted counts the changes, and delivered is the count of the last one that arrived.
	posted    int
	delivered int
	sending   bool
}

// Send starts the Pod, or brings it up to date. It returns at once, and sends nothing that the agent has already.
func (l *Link) Send(wish Wish) {
	// A Pod always has a JSON form.
	text, _ := json.Marshal(wish.Pod)
	digest := sha256.Sum256(text)

	l.mu.Lock()
	defer l.mu.Unlock()
	box := &l.mailbox
	newPod := wish.Pod != nil && digest != box.podDigest
	newDeadline := !wish.Deadline.Equal(box.wish.Deadline) || wish.DeadlineGrace != box.wish.DeadlineGrace || box.posted == 0
	if !newPod && !newDeadline || !l.view.StopBy.IsZero() {
		return
	}
	if newPod {
		box.podDigest = digest
	} else {
		wish.Pod = box.wish.Pod
	}
	box.wish = wish
	box.posted++
	l.deliverLocked()
}

// Stop orders the Pod's end, unless an earlier order ends it about as soon. No Pod is sent after it.
func (l *Link) Stop(grace time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	by := l.links.clock.Now().Add(grace)
	if !l.view.StopBy.IsZero() && by.After(l.view.StopBy.Add(-time.Second)) {
		return
	}
	l.view.StopBy = by
	l.mailbox.wish = Wish{}
	l.mailbox.posted++
	l.deliverLocked()
}

// deliverLocked sends what the agent does not have yet, one order at a time.
func (l *Link) deliverLocked() {
	box := &l.mailbox
	if box.sending || box.delivered == box.posted || l.connection == nil {
		return
	}
	box.sending = true
	go l.deliver(l.connection, l.order(), box.posted)
}

func (l *Link) order() protocol.Order {
	now := l.links.clock.Now()
	if !l.view.StopBy.IsZero() {
		return protocol.Order{StopWithin: new(max(l.view.StopBy.Sub(now), 0))}
	}
	wish := l.mailbox.wish
	order := protocol.Order{Pod: wish.Pod, TimeoutGrace: wish.DeadlineGrace}
	if !wish.Deadline.IsZero() {
		order.TimeLeft = max(wish.Deadline.Sub(now), time.Nanosecond)
	}
	return order
}

func (l *Link) deliver(connection *connection, order protocol.Order, count int) {
	// An order may be large, and the line slow.
	ctx, cancel := context.WithTimeout(context.Background(), 10*l.links.patience)
	defer cancel()
	_, err := connection.ask(ctx, protocol.OrderChannel, order)

	l.mu.Lock()
	defer l.mu.Unlock()
	box := &l.mailbox
	box.sending = false
	if err != nil {
		// The next dial tries again, and so sets the pace.
		_ = connection.Close()
		if l.connection == connection {
			return
		}
	} else {
		box.delivered = count
	}
	if box.delivered == box.posted {
		box.wish.Pod = nil
	}
	l.deliverLocked()
}
