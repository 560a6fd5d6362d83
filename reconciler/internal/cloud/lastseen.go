package cloud

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// LastSeen has the time at which a provider last showed each claim's instance running.
// Up to that time, the instance was surely billed.
type LastSeen struct {
	mu      sync.Mutex
	byClaim map[types.UID]time.Time
}

// NewLastSeen returns a record of no instances.
func NewLastSeen() *LastSeen {
	return &LastSeen{byClaim: map[types.UID]time.Time{}}
}

func (l *LastSeen) note(claim types.UID, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at.After(l.byClaim[claim]) {
		l.byClaim[claim] = at
	}
}

// At is zero if this process has never seen the claim's instance running.
func (l *LastSeen) At(claim types.UID) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byClaim[claim]
}

// Prune drops the claims that do not exist.
func (l *LastSeen) Prune(exists func(claim types.UID) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byClaim, func(claim types.UID, _ time.Time) bool { return !exists(claim) })
}
