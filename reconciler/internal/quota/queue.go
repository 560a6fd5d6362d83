package quota

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Pace is the time between the Pods of a crowd that is woken, so that the crowd holds up no new Pod.
const Pace = time.Millisecond

// notFirst is the verdict on a Pod that lacks only its turn.
var notFirst = Verdict{Wait: true, Message: "another Pod is ahead of this one"}

// queues has, for each scope, the Pods that lack only room or budget, by priority and then age.
// Only the first Pod is woken when there may be some. As it leaves, it wakes the next.
type queues struct {
	mu       sync.Mutex
	wake     func(pod v1alpha1.PodRef, after time.Duration)
	arrivals uint64
	// entries has the Pods that have stepped aside too.
	entries map[v1alpha1.PodRef]*entry
	byScope map[Scope][]*entry
}

// entry is a Pod's place in a queue.
type entry struct {
	pod      v1alpha1.PodRef
	scope    Scope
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
		byScope: map[Scope][]*entry{},
	}
}

func (q *queues) wakeWith(wake func(v1alpha1.PodRef, time.Duration)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake = wake
}

func (q *queues) join(pod *corev1.Pod, scope Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ref := lifecycle.RefOf(pod)
	e, known := q.entries[ref]
	if !known {
		q.arrivals++
		e = &entry{
			pod:      ref,
			scope:    scope,
			priority: ptr.Deref(pod.Spec.Priority, 0),
			created:  pod.CreationTimestamp.Time,
			arrival:  q.arrivals,
		}
		q.entries[ref] = e
	}
	if e.scope != scope {
		q.remove(e)
		e.scope = scope
	}
	q.insert(e)
}

// rejoin brings back a Pod that has stepped aside, and wakes it.
func (q *queues) rejoin(pod v1alpha1.PodRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e, known := q.entries[pod]; known {
		q.insert(e)
		q.lookAgain(e, 0)
	}
}

func (q *queues) rejoinAll() []v1alpha1.PodRef {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all []v1alpha1.PodRef
	for _, e := range q.entries {
		q.insert(e)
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
		q.remove(e)
	}
}

func (q *queues) leave(pod v1alpha1.PodRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e, known := q.entries[pod]; known {
		q.remove(e)
		delete(q.entries, pod)
	}
}

func (q *queues) wakeFirst(scope Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.advance(scope)
}

func (q *queues) wakeLater(pod v1alpha1.PodRef, after time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake(pod, after)
}

// isFirst reports whether it is the turn of a Pod that has joined.
func (q *queues) isFirst(pod v1alpha1.PodRef) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod]
	return q.byScope[e.scope][0] == e
}

// wait takes the verdict that keeps a Pod in its queue, and returns the one to tell the Pod. Only the
// first Pod is looked at as room and budget change, so it wakes those whose verdict it shows to be stale.
func (q *queues) wait(pod v1alpha1.PodRef, verdict Verdict) (told Verdict, blocksQueue bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod]
	queue := q.byScope[e.scope]
	first := queue[0]
	e.verdict = verdict
	e.firstVerdict = first.verdict

	if e != first && verdict == notFirst && first.verdict.Reason != "" {
		return Verdict{Wait: true, Reason: first.verdict.Reason, Message: first.verdict.Message + "; " + notFirst.Message}, false
	}
	if e != first || verdict.Reason == "" {
		return verdict, false
	}
	var after time.Duration
	for _, behind := range queue[1:] {
		if behind.stale(verdict) {
			q.lookAgain(behind, after)
			after += Pace
		}
	}
	return verdict, true
}

// stale reports whether the Pod was told something that the first Pod's verdict contradicts.
func (e *entry) stale(first Verdict) bool {
	switch e.verdict {
	case Verdict{}:
		return false
	case notFirst:
		return e.firstVerdict != first
	default:
		return e.verdict.Reason != first.Reason
	}
}

func (q *queues) insert(e *entry) {
	queue := q.byScope[e.scope]
	if at, present := slices.BinarySearchFunc(queue, e, compareEntries); !present {
		q.byScope[e.scope] = slices.Insert(queue, at, e)
	}
}

func (q *queues) remove(e *entry) {
	e.verdict = Verdict{}
	queue := q.byScope[e.scope]
	if at, present := slices.BinarySearchFunc(queue, e, compareEntries); present {
		q.byScope[e.scope] = slices.Delete(queue, at, at+1)
		q.advance(e.scope)
	}
}

// advance wakes the first Pod of a queue, or drops a queue that is empty.
func (q *queues) advance(scope Scope) {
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
