// Package quota answers one question: may this Pod spend? A Pod is in the scope of its pool, and in that of each Budget
// that selects it. The package keeps the reservations against their limits, the spend against their budgets, and
// the queues of Pods that wait for either.
package quota

import (
	"github.com/nebula-gitops/nebula/internal/scopes"
)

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

// limitReached takes the message of ranking.Cap.NoRoom, which names a Budget but not a pool.
func limitReached(scope scopes.Scope, noRoom string) Verdict {
	message := noRoom + "; Pods start by priority, then age"
	if scope.IsPool() {
		message = scope.String() + ": " + message
	}
	return Verdict{Wait: true, Reason: LimitReached, Message: message}
}
