package placement

import (
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// unseenFor is how long a reservation waits for its claim to show in the cache. The
// reply to a create can be lost, so only time tells that it came to nothing.
const unseenFor = 2 * time.Minute

// room counts what each pool's claims hold, from before they are created until they
// have ended. The claims are the record, so a restart loses nothing.
type room struct {
	mu    sync.Mutex
	pools map[string]ranking.Usage
	// held and unseen go by the claim's name.
	held   map[string]holding
	unseen map[string]time.Time
}

type holding struct {
	pool string
	ranking.Usage
	// exists is false while it is only a reservation.
	exists bool
}

func newRoom() *room {
	return &room{pools: map[string]ranking.Usage{}, held: map[string]holding{}, unseen: map[string]time.Time{}}
}

func (r *room) set(name string, h holding) {
	old := r.held[name]
	r.pools[old.pool] = r.pools[old.pool].Minus(old.Usage)
	r.pools[h.pool] = r.pools[h.pool].Plus(h.Usage)
	delete(r.unseen, name)
	if r.held[name] = h; h.pool == "" {
		delete(r.held, name)
	}
}

// observe takes in a claim from the cache.
func (r *room) observe(claim *v1alpha1.NodeClaim, gone bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if gone || claim.Status.Phase == v1alpha1.Terminated {
		r.set(claim.Name, holding{})
	} else {
		r.set(claim.Name, holding{claim.Spec.PoolRef, ranking.UsageOf(claim), true})
	}
}

// used leaves out one claim: that which the caller is about to make, perhaps again.
func (r *room) used(pool, except string, now time.Time) ranking.Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, since := range r.unseen {
		if now.Sub(since) > unseenFor {
			r.set(name, holding{})
		}
	}
	return r.without(pool, except)
}

func (r *room) without(pool, claim string) ranking.Usage {
	if own := r.held[claim]; own.pool == pool {
		return r.pools[pool].Minus(own.Usage)
	}
	return r.pools[pool]
}

// reserve holds room for a claim that is about to be created, if the pool's usage
// has not grown past what it was chosen under.
func (r *room) reserve(claim *v1alpha1.NodeClaim, fits func(used ranking.Usage) bool, now time.Time) (reserved, exists bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier, held := r.held[claim.Name]; held {
		// An earlier create may have worked, and then it is that one which counts.
		return true, earlier.exists
	} else if !fits(r.pools[claim.Spec.PoolRef]) {
		return false, false
	}
	r.set(claim.Name, holding{claim.Spec.PoolRef, ranking.UsageOf(claim), false})
	r.unseen[claim.Name] = now
	return true, false
}

// confirm notes that a reservation's claim was created, before the cache shows it.
func (r *room) confirm(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h, held := r.held[name]; held {
		h.exists = true
		r.held[name] = h
	}
}

// cancel drops a reservation whose claim was refused.
func (r *room) cancel(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, unseen := r.unseen[name]; unseen {
		r.set(name, holding{})
	}
}
