package capacity

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// tally adds up what Pods ask of each Node, and knows what each Node was last seen to offer.
type tally struct {
	floor amounts

	mu    sync.Mutex
	nodes map[string]*usage
	// bound has the Pods that the scheduler counts, and reserved those that it is about to.
	bound    map[cachedPod]share
	reserved map[types.UID]reservation
}

// cachedPod is a Pod in one cache. A Pod that gains or loses its label moves between two caches, whose events come in any order.
type cachedPod struct {
	pod   types.UID
	cache int
}

// share is what one Pod takes of a Node.
type share struct {
	node     string
	requests amounts
}

type reservation struct {
	share
	pod v1alpha1.PodRef
	at  time.Time
}

// usage is the state of one Node.
type usage struct {
	used amounts
	// peak is the highest use since peakSince.
	peak      amounts
	peakSince time.Time
	// The Node offers at least size, at this revision and at any later one that has been written or is being written.
	size     amounts
	revision int64

	// resizing is held from the read of the Node to the end of the write.
	resizing sync.Mutex
}

func newTally(floor amounts) *tally {
	return &tally{floor: floor, nodes: map[string]*usage{}, bound: map[cachedPod]share{}, reserved: map[types.UID]reservation{}}
}

// usageOf, add and subtract need the lock.
func (t *tally) usageOf(node string) *usage {
	if t.nodes[node] == nil {
		t.nodes[node] = &usage{}
	}
	return t.nodes[node]
}

func (t *tally) add(s share) {
	u := t.usageOf(s.node)
	u.used = u.used.plus(s.requests)
	u.peak = u.peak.atLeast(u.used)
}

// subtract does nothing with the zero share.
func (t *tally) subtract(s share) {
	if u := t.nodes[s.node]; u != nil {
		u.used = u.used.minus(s.requests)
	}
}

// bind counts a Pod that is on a Node, in place of its reservation.
func (t *tally) bind(seen cachedPod, s share) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subtract(t.reserved[seen.pod].share)
	delete(t.reserved, seen.pod)
	t.subtract(t.bound[seen])
	t.bound[seen] = s
	t.add(s)
}

func (t *tally) unbind(seen cachedPod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subtract(t.bound[seen])
	delete(t.bound, seen)
}

// reserve replaces the Pod's earlier reservation, which may be on another Node.
func (t *tally) reserve(r reservation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subtract(t.reserved[r.pod.UID].share)
	t.reserved[r.pod.UID] = r
	t.add(r.share)
}

// release leaves a reservation that has been made again since.
func (t *tally) release(r reservation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reserved[r.pod.UID] == r {
		t.subtract(r.share)
		delete(t.reserved, r.pod.UID)
	}
}

func (t *tally) reservedBefore(node string, moment time.Time) []reservation {
	t.mu.Lock()
	defer t.mu.Unlock()
	var old []reservation
	for _, r := range t.reserved {
		if r.node == node && r.at.Before(moment) {
			old = append(old, r)
		}
	}
	return old
}

// fits reports whether the Node is known to have room for all that is counted, and from which revision on.
func (t *tally) fits(node string) (int64, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	return u.revision, u.size.covers(u.used)
}

func (t *tally) lacksHeadroom(node string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	return !u.size.covers(sizeFor(u.used, t.floor))
}

func (t *tally) resizeLock(node string) *sync.Mutex {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &t.usageOf(node).resizing
}

// peakAge is how long the Node's peak has been measured for. The measuring begins with the first call.
func (t *tally) peakAge(node string, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	if u.peakSince.IsZero() {
		u.peakSince = now
	}
	return now.Sub(u.peakSince)
}

func (t *tally) resetPeak(node string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	u.peak = u.used
	u.peakSince = now
}

// plan returns the size that the Node should have. From now on, no Pod is promised room that this size lacks.
func (t *tally) plan(node string, offered amounts, mayShrink bool) amounts {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	kept := offered
	if mayShrink {
		kept = offered.atMost(sizeFor(u.peak, t.floor))
	}
	u.size = u.size.atMost(kept)
	return kept.atLeast(sizeFor(u.used, t.floor))
}

// published records what the API server has.
func (t *tally) published(node string, size amounts, revision int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usageOf(node)
	u.size = size
	u.revision = revision
}
