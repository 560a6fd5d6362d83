// Package quota answers one question: may this Pod spend? For each scope it keeps
// the reservations against the limits, the spend against the budget, and the queue
// of Pods that wait for either.
package quota

import (
	"fmt"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Scope is a set of runs that share limits and a budget. It is named by the object that sets them.
type Scope struct {
	Kind string
	Name string
}

// PoolScope returns the scope of a NodePool's runs.
func PoolScope(name string) Scope { return Scope{Kind: "NodePool", Name: name} }

// scopeOf returns the scope that a claim spends from.
func scopeOf(claim *v1alpha1.NodeClaim) Scope { return PoolScope(claim.Spec.PoolRef) }

// String names the scope in a message, as in NodePool "training".
func (s Scope) String() string { return fmt.Sprintf("%s %q", s.Kind, s.Name) }

// Policy is what a scope allows.
type Policy struct {
	Scope  Scope
	Limits v1alpha1.Limits
	// Budget is nil if the scope has none.
	Budget *v1alpha1.Budget
}

// PolicyOf returns a NodePool's policy.
func PolicyOf(pool *v1alpha1.NodePool) Policy {
	return Policy{Scope: PoolScope(pool.Name), Limits: pool.Spec.Limits, Budget: pool.Spec.Budget}
}

// LimitReached is the reason of a Pod that waits for room under a limit.
const LimitReached = "LimitReached"

// Verdict says whether a Pod may spend. The zero value says that it may.
type Verdict struct {
	// Wait means that nothing may be launched now.
	Wait bool
	// Reason is empty if the wait is too short to be worth telling.
	Reason string
	// Message does not change with time, so that a Pod is told it only once.
	Message string
	// Terminate means that what runs must end too.
	Terminate bool
}

// limitReached takes the message of ranking.Usage.NoRoom.
func limitReached(scope Scope, noRoom string) Verdict {
	return Verdict{Wait: true, Reason: LimitReached, Message: fmt.Sprintf("%s: %s; Pods start by priority, then age", scope, noRoom)}
}
