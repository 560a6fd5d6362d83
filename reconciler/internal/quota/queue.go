package quota

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Pace is the time between the Pods of a crowd that is woken, so that the crowd holds up no new Pod.
const Pace = time.Millisecond

// queues has, for each scope, the Pods that lack only room or budget, by priority and then age.
// Only the first Pod is woken when there may be some. As it leaves, it wakes the next.
//
// A Pod is in the queues of all its scopes until one of them holds it back. It then waits in that one alone,
// so that a team which is at its limit blocks no other. All queues have the same order, so no two Pods wait for each other.
type queues struct {
	mu       sync.Mutex
	wake     func(pod v1alpha1.PodRef, after time.Duration)
	arrivals uint64
	// entries has the Pods that have stepped aside too.
	entries map[v1alpha1.PodRef]*entry
	byScope map[scopes.Scope][]*entry
}

// entry is a Pod's place in its queues.
type entry struct {
	pod    v1alpha1.PodRef
	scopes []scopes.Scope
	// heldBy is zero unless one of those is known to hold the Pod back.
	heldBy   scopes.Scope
	priority int32
	created  time.Time
	// arrival orders the Pods that were created in the same second.
	arrival uint64

	// verdict is why the Pod stayed in the queue. It is zero while the Pod has yet to look again.
	verdict Verdict
	// firstVerdict is what the first Pod's verdict was at that time.
	firstVerdict Verdict
}

func compareEntries(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), a.created.Compare(b.created), cmp.Compare(a.arrival, b.arrival))
}

func newQueues() *queues {
	return &queues{
		// Until the controller of Pods has started, every Pod is in its work queue anyway.
		wake:    func(v1alpha1.PodRef, time.Duration) {},
		entries: map[v1alpha1.PodRef]*entry{},
		byScope: map[scopes.Scope][]*entry{},
	}
}

func (q *queues) wakeWith(wake func(v1alpha1.PodRef, time.Duration)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake = wake
}

// join takes the scopes that a Pod is likely to have. One that is known already keeps its own.
func (q *queues) join(pod *corev1.Pod, likely []scopes.Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.place(q.entryOf(pod, likely))
}

// enter takes the scopes that a Pod has now.
func (q *queues) enter(pod *corev1.Pod, current []scopes.Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entryOf(pod, current)
	for _, scope := range e.scopes {
		if !slices.Contains(current, scope) {
			q.remove(e, scope)
		}
	}
	e.scopes = current
	if !slices.Contains(current, e.heldBy) {
		e.heldBy = scopes.Scope{}
	}
	q.place(e)
}

// entryOf makes a Pod's entry if it has none.
func (q *queues) entryOf(pod *corev1.Pod, ifNew []scopes.Scope) *entry {
	ref := lifecycle.RefOf(pod)
	if q.entries[ref] == nil {
		q.arrivals++
		q.entries[ref] = &entry{
			pod:      ref,
			scopes:   ifNew,
			priority: ptr.Deref(pod.Spec.Priority, 0),
			created:  pod.CreationTimestamp.Time,
			arrival:  q.arrivals,
		}
	}
	return q.entries[ref]
}

// rejoin brings back a Pod that has stepped aside, and wakes it.
func (q *queues) rejoin(pod v1alpha1.PodRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e, known := q.entries[pod]; known {
		q.place(e)
		q.lookAgain(e, 0)
	}
}

func (q *queues) rejoinAll() []v1alpha1.PodRef {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all []v1alpha1.PodRef
	for _, e := range q.entries {
		q.place(e)
		all = append(all, e.pod)
	}
	for scope := range q.byScope {
		q.advance(scope)
	}
	return all
}

func (q *queues) stepAside(pod v1alpha1.PodRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e, known := q.entries[pod]; known {
		q.removeFromAll(e)
	}
}

// ruleOut is stepAside for a Pod that has entered, and that one of its scopes will never have room for.
func (q *queues) ruleOut(pod v1alpha1.PodRef, scope scopes.Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod]
	e.heldBy = scope
	q.removeFromAll(e)
}

func (q *queues) leave(pod v1alpha1.PodRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e, known := q.entries[pod]; known {
		q.removeFromAll(e)
		delete(q.entries, pod)
	}
}

func (q *queues) wakeFirst(changed ...scopes.Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, scope := range changed {
		q.advance(scope)
	}
}

func (q *queues) wakeLater(pod v1alpha1.PodRef, after time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake(pod, after)
}

// place puts a Pod in the queue that holds it back, or else in all of its queues.
func (q *queues) place(e *entry) {
	for _, scope := range e.scopes {
		if e.heldBy == (scopes.Scope{}) || e.heldBy == scope {
			q.insert(e, scope)
		} else {
			q.remove(e, scope)
		}
	}
}

func (q *queues) insert(e *entry, scope scopes.Scope) {
	queue := q.byScope[scope]
	if at, present := slices.BinarySearchFunc(queue, e, compareEntries); !present {
		q.byScope[scope] = slices.Insert(queue, at, e)
	}
}

func (q *queues) removeFromAll(e *entry) {
	e.verdict = Verdict{}
	for _, scope := range e.scopes {
		q.remove(e, scope)
	}
}

func (q *queues) remove(e *entry, scope scopes.Scope) {
	queue := q.byScope[scope]
	at, present := slices.BinarySearchFunc(queue, e, compareEntries)
	if !present {
		return
	}
	q.byScope[scope] = slices.Delete(queue, at, at+1)
	if at == 0 {
		q.advance(scope)
	}
}

// advance wakes the first Pod of a queue, or drops a queue that is empty.
func (q *queues) advance(scope scopes.Scope) {
	queue := q.byScope[scope]
	if len(queue) == 0 {
		delete(q.byScope, scope)
		return
	}
	q.lookAgain(queue[0], 0)
}

func (q *queues) lookAgain(e *entry, after time.Duration) {
	e.verdict = Verdict{}
	q.wake(e.pod, after)
}
