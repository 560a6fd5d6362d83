package pod

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// maxEventBytes bounds an Event's message, which may quote a command's output.
const maxEventBytes = 1 << 10

// Board has the Pod's status, and wakes those who wait for it to change.
type Board struct {
	console    *output.Console
	announcing sync.Mutex

	mu      sync.Mutex
	status  protocol.Status
	changed chan struct{}
}

// NewBoard prints the first notice, from which the manager learns the boot.
func NewBoard(first protocol.Status, console *output.Console) *Board {
	b := &Board{console: console, status: first, changed: make(chan struct{})}
	b.announce(func(*protocol.Status) {})
	return b
}

// After returns the status once its revision is above the one given.
func (b *Board) After(ctx context.Context, revision int64) (protocol.Status, error) {
	for {
		status, changed := b.read()
		if status.Revision > revision {
			return status, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return protocol.Status{}, ctx.Err()
		}
	}
}

// Started reports whether the agent has been given its Pod.
func (b *Board) Started() bool {
	status, _ := b.read()
	return status.Started
}

func (b *Board) read() (protocol.Status, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status, b.changed
}

// edit changes a copy, so a status that was handed out stays as it is.
func (b *Board) edit(change func(*protocol.Status)) protocol.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Containers = slices.Clone(b.status.Containers)
	b.status.Revision++
	change(&b.status)
	close(b.changed)
	b.changed = make(chan struct{})
	return b.status
}

// announce is edit for a change that the provider's record must have too, as the manager may not be listening.
func (b *Board) announce(change func(*protocol.Status)) {
	// The notices must be printed in the order of their revisions.
	b.announcing.Lock()
	defer b.announcing.Unlock()
	b.console.Announce(protocol.Notice(b.edit(change)))
}

// noteGPUs wakes nobody unless the sums are news. Every later status has them all the same, so the last one has the Pod's whole time.
func (b *Board) noteGPUs(sums protocol.GPUs, isNews bool) {
	if isNews {
		b.edit(func(status *protocol.Status) { status.GPUs = sums })
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.GPUs = sums
}

func (b *Board) warn(reason protocol.EventReason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	message = strings.ToValidUTF8(message[:min(len(message), maxEventBytes)], "")
	b.edit(func(status *protocol.Status) {
		kept := status.Events[max(len(status.Events)-protocol.MaxEvents+1, 0):]
		status.Events = slices.Concat(kept, []protocol.Event{{Revision: status.Revision, Reason: reason, Message: message}})
	})
}
