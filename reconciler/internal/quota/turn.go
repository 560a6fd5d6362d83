package quota

import (
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

var (
	// notFirst is the verdict on a Pod that lacks only its turn.
	notFirst = Verdict{Wait: true, Message: "another Pod is ahead of this one"}
	// notYet is the verdict of a scope that holds a Pod until the manager has read something.
	notYet = Verdict{Wait: true}
)

// awaitTurn returns the zero verdict if no Pod is ahead of one that has entered, in any of these scopes.
func (q *queues) awaitTurn(pod v1alpha1.PodRef, limited []scopes.Scope) Verdict {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod]
	behindIn := slices.DeleteFunc(slices.Clone(limited), func(scope scopes.Scope) bool { return q.ahead(e, scope) == nil })
	if len(behindIn) == 0 {
		// Nobody may pass the Pod until it has its reservation.
		e.heldBy = scopes.Scope{}
		e.verdict = Verdict{}
		q.place(e)
		return Verdict{}
	}

	// A queue that is blocked comes before one that is only passing through.
	blocked := slices.IndexFunc(behindIn, func(scope scopes.Scope) bool { return q.isBlockedFor(e, scope) })
	told, _ := q.keepIn(e, behindIn[max(blocked, 0)], notFirst)
	return told
}

// ahead returns the first Pod of a queue if that comes before this one, which need not be in the queue. Otherwise it returns nil.
func (q *queues) ahead(e *entry, scope scopes.Scope) *entry {
	queue := q.byScope[scope]
	if len(queue) == 0 || compareEntries(queue[0], e) >= 0 {
		return nil
	}
	return queue[0]
}

func (q *queues) isBlockedFor(e *entry, scope scopes.Scope) bool {
	first := q.ahead(e, scope)
	return first != nil && first.heldBy == scope
}

// wait takes the verdict with which a scope keeps a Pod in its queue, and returns the one to tell the Pod.
func (q *queues) wait(pod v1alpha1.PodRef, scope scopes.Scope, verdict Verdict) (told Verdict, blocksQueue bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.keepIn(q.entries[pod], scope, verdict)
}

// keepIn is wait under the lock. Only the first Pod is looked at as room and budget change, so it wakes those whose verdict it shows to be stale.
func (q *queues) keepIn(e *entry, scope scopes.Scope, verdict Verdict) (told Verdict, blocksQueue bool) {
	switch {
	case verdict != notFirst || q.isBlockedFor(e, scope):
		e.heldBy = scope
	case e.heldBy != scope:
		// The Pods ahead are only passing through, so this one keeps its turn everywhere.
		e.heldBy = scopes.Scope{}
	}
	q.place(e)

	queue := q.byScope[scope]
	first := queue[0]
	e.verdict = verdict
	e.firstVerdict = first.verdict

	if e != first && verdict == notFirst && first.verdict.Reason != "" {
		return Verdict{Wait: true, Reason: first.verdict.Reason, Message: first.verdict.Message + "; " + notFirst.Message}, false
	}
	if e != first {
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
		return first != notYet && e.verdict.Reason != first.Reason
	}
}
