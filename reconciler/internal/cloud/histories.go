package cloud

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// Histories keeps when the providers answered about each claim's instance, from one pass to the next.
type Histories struct {
	mu      sync.Mutex
	byClaim map[types.UID]machine.History
}

// NewHistories returns a record of no answers.
func NewHistories() *Histories {
	return &Histories{byClaim: map[types.UID]machine.History{}}
}

// Of is zero for a claim that this process has not asked about.
func (h *Histories) Of(claim types.UID) machine.History {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byClaim[claim]
}

// Set replaces a claim's history.
func (h *Histories) Set(claim types.UID, history machine.History) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byClaim[claim] = history
}

// Forget drops the history of a claim that is gone.
func (h *Histories) Forget(claim types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byClaim, claim)
}
