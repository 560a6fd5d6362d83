// Package link is the manager's end of the SSH link to each agent. It dials, keeps the latest status,
// delivers orders, and opens streams.
//
// An agent belongs to its workload, so it is not trusted: all that it sends is bounded in size and in
// rate, and no controller ever waits for one. All that the package remembers is safe to lose.
package link

import (
	"context"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

// Target is one boot of a claim's agent.
type Target struct {
	// Claim is the claim's Key().
	Claim         types.UID
	KeyGeneration string
	// Boot is the fingerprint of the only host key that the link accepts.
	Boot    string
	Address string
}

// Signers has the manager's key for each claim.
type Signers interface {
	Signer(ctx context.Context, generation string, claim types.UID) (ssh.Signer, error)
}

// Links has the links to one provider's agents.
type Links struct {
	keys  Signers
	clock clock.WithDelayedExecution
	// patience is the time between keep-alives, and how long an agent may take to answer anything.
	patience time.Duration
	changes  chan event.TypedGenericEvent[types.UID]

	mu      sync.Mutex
	byClaim map[types.UID]*Link
}

// NewLinks returns a set with no links.
func NewLinks(keys Signers, clock clock.WithDelayedExecution, patience time.Duration) *Links {
	return &Links{
		keys:     keys,
		clock:    clock,
		patience: patience,
		changes:  make(chan event.TypedGenericEvent[types.UID]),
		byClaim:  map[types.UID]*Link{},
	}
}

// Changes has the key of each claim whose link has news. It must have one reader.
func (l *Links) Changes() <-chan event.TypedGenericEvent[types.UID] { return l.changes }

// Keep returns the link to a target, which is dialled again and again until it is dropped or the context ends.
// It replaces the claim's link to any other boot.
func (l *Links) Keep(ctx context.Context, target Target) *Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.byClaim[target.Claim]; old != nil {
		if old.moveTo(target) {
			return old
		}
		old.drop()
	}
	link := newLink(ctx, l, target)
	l.byClaim[target.Claim] = link
	return link
}

// Of returns a claim's link, or nil.
func (l *Links) Of(claim types.UID) *Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byClaim[claim]
}

// Drop closes a claim's link, if it has one.
func (l *Links) Drop(claim types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if link := l.byClaim[claim]; link != nil {
		link.drop()
		delete(l.byClaim, claim)
	}
}
