package quota

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Tracker decides whether a Pod may spend. Its Controller feeds it the claims, the Budgets and the ledger.
// Those are the record, so a restart loses nothing. No method waits for the ledger.
type Tracker struct {
	clock clock.PassiveClock
	// recheck is the time between looks at the first Pod of a queue that is blocked.
	recheck time.Duration

	budgets       budgets
	budgetChanges chan event.TypedGenericEvent[struct{}]
	reservations  *reservations
	spending      *spending
	queues        *queues
	// synced is closed once the tracker has seen every claim and every Budget that exists.
	synced chan struct{}
	// checkAfter has the Controller look at a scope. It is set before the first claim is observed.
	checkAfter func(scopes.Scope, time.Duration)
}

// NewTracker returns a tracker that has seen no claim yet.
func NewTracker(ledger *accrual.Ledger, lastSeen *cloud.LastSeen, clock clock.PassiveClock, recheck time.Duration) *Tracker {
	return &Tracker{
		clock:         clock,
		recheck:       recheck,
		budgetChanges: make(chan event.TypedGenericEvent[struct{}], 1),
		reservations:  newReservations(),
		spending:      newSpending(ledger, lastSeen),
		queues:        newQueues(),
		synced:        make(chan struct{}),
		checkAfter:    func(scopes.Scope, time.Duration) {},
	}
}

// Observe takes in each version of a claim, in order.
func (t *Tracker) Observe(claim *v1alpha1.NodeClaim, gone bool) {
	defer t.checkSoon(t.scopesOf(accrual.OwnerOf(&claim.Spec)))
	// An adopted run, and one whose claim a restore of etcd has brought back, were counted from the ledger so far.
	maybeBooked := claim.Spec.AdoptedFrom != "" || !t.reservations.holds(claim.Name)
	t.spending.observe(claim, gone, maybeBooked, t.clock.Now())
	if gone || lifecycle.Ended(claim) {
		t.Release(claim)
		return
	}
	t.reservations.observe(claim)
}

func (t *Tracker) checkSoon(changed []scopes.Scope) {
	for _, scope := range changed {
		t.checkAfter(scope, batch)
	}
}

// Verdict says what a scope's budget allows now.
func (t *Tracker) Verdict(policy scopes.Policy) Verdict {
	if !policy.Budget.Enforced() {
		return Verdict{}
	}
	status := t.spending.upperBound(policy, t.clock.Now())
	if status.unread() && !status.Exhausted() {
		// The controller is about to read the ledger, and then wakes the queue.
		return notYet
	}
	reason, message := status.PendingReason()
	if reason == "" {
		return Verdict{}
	}
	return Verdict{Wait: true, Reason: reason, Message: policy.Scope.String() + ": " + message, Terminate: status.terminates()}
}

// BudgetStatus returns a scope's exact spend and burn rate, for which it goes through all of the scope's runs.
// The bool is false while the tracker has yet to read the claims, or the ledger for this period.
func (t *Tracker) BudgetStatus(policy scopes.Policy) (BudgetStatus, bool) {
	if !t.HasSynced() {
		return BudgetStatus{}, false
	}
	status := t.spending.status(policy, t.clock.Now())
	return status, !status.unread()
}

// HasMachine reports whether a Pod has an attempt that is not known to have ended, even if its claim is gone.
func (t *Tracker) HasMachine(pod types.UID) bool { return t.reservations.holdsFor(pod, t.clock.Now()) }

// HasMachineOrOrphan also counts a machine that the Pod has left to the sweep.
func (t *Tracker) HasMachineOrOrphan(pod types.UID) bool {
	return t.HasMachine(pod) || t.reservations.hasOrphanOf(pod)
}

// CountOrphans makes a provider's instances that run with no claim count against their owners' limits, in place of those it was given before.
func (t *Tracker) CountOrphans(provider string, runs []accrual.Run) {
	for _, owner := range t.reservations.setOrphans(provider, runs) {
		t.queues.wakeFirst(t.scopesOf(owner)...)
	}
}

// Admit puts a Pod in the queues of its policies, and says whether it has the budget, the room and its turn under each.
// One of the candidates must be usable. A Pod that must wait is woken when that may have changed.
func (t *Tracker) Admit(pod *corev1.Pod, policies []scopes.Policy, candidates []ranking.Candidate) Verdict {
	ref := lifecycle.RefOf(pod)
	t.queues.enter(pod, scopesIn(policies))

	for _, policy := range policies {
		if verdict := t.Verdict(policy); verdict.Wait {
			return t.keepWaiting(ref, policy.Scope, verdict)
		}
	}
	if candidates[0].Rejection != "" {
		best := candidates[slices.IndexFunc(candidates, func(candidate ranking.Candidate) bool { return candidate.NoRoom })]
		full := scopeThatRejected(best, policies)
		return t.keepWaiting(ref, full, limitReached(full, best.Rejection))
	}

	// A small Pod may not pass a large one, or the large one might never start.
	var limited []scopes.Scope
	for _, policy := range policies {
		if isLimited(policy.Limits, candidates) {
			limited = append(limited, policy.Scope)
		}
	}
	return t.queues.awaitTurn(ref, limited)
}

// scopeThatRejected returns the Budget that a candidate names, or else the pool.
func scopeThatRejected(candidate ranking.Candidate, policies []scopes.Policy) scopes.Scope {
	if candidate.RejectedBy != "" {
		return scopes.Budget(candidate.RejectedBy)
	}
	pool := slices.IndexFunc(policies, func(policy scopes.Policy) bool { return policy.Scope.IsPool() })
	return policies[pool].Scope
}

// isLimited reports whether a Pod may take anything that has a limit. Its machine can have GPUs that it did not ask for.
func isLimited(limits v1alpha1.UsageLimits, candidates []ranking.Candidate) bool {
	takesGPUs := slices.ContainsFunc(candidates, func(c ranking.Candidate) bool { return c.Rejection == "" && c.GPUs > 0 })
	return limits.USDPerHour != nil || limits.GPUs != nil && takesGPUs
}

func (t *Tracker) keepWaiting(pod v1alpha1.PodRef, scope scopes.Scope, verdict Verdict) Verdict {
	told, blocksQueue := t.queues.wait(pod, scope, verdict)
	if blocksQueue {
		// No event tells of a reservation that expires.
		t.queues.wakeLater(pod, t.recheck)
	}
	return told
}

// KeepInPool has an admitted Pod wait in its pool's queue alone, so that its wait reaches no other pool through a Budget.
func (t *Tracker) KeepInPool(pod v1alpha1.PodRef, pool string) Verdict {
	return t.keepWaiting(pod, scopes.Pool(pool), notYet)
}

// Reserve takes room for the claim of an admitted Pod, under all of its policies or under none, before the claim is created.
// The verdict is Wait if another Pod took the room first. Taken means that the claim exists already, or that another
// has just got one of its volumes. It must not be created then.
func (t *Tracker) Reserve(claim *v1alpha1.NodeClaim, policies []scopes.Policy) (verdict Verdict, taken bool) {
	lack, taken := t.reservations.reserve(claim, policies, t.clock.Now())
	if lack.noRoom != "" {
		return t.keepWaiting(claim.Spec.PodRef, lack.scope, limitReached(lack.scope, lack.noRoom)), false
	}
	// This Pod has its room, so the next one need not wait for the API server.
	t.StepAside(claim.Spec.PodRef)
	return Verdict{}, taken
}

// Confirm notes that a reservation's claim was created.
func (t *Tracker) Confirm(claim *v1alpha1.NodeClaim) { t.reservations.confirm(claim.Name) }

// Cancel drops a reservation whose claim was not sent, or was refused by the API server.
func (t *Tracker) Cancel(claim *v1alpha1.NodeClaim) { t.reservations.cancel(claim.Name) }

// Release frees the room of a claim that has ended or is gone. It may be repeated.
func (t *Tracker) Release(claim *v1alpha1.NodeClaim) {
	if !t.reservations.holds(claim.Name) {
		return
	}
	// A Pod that still waits is back in the queue before the room is free, so a failover does not cost it its turn.
	t.queues.rejoin(claim.Spec.PodRef)
	t.reservations.release(claim.Name)
	t.queues.wakeFirst(t.scopesOf(accrual.OwnerOf(&claim.Spec))...)
}

// Join gives a Pod its place in its owner's queues as soon as it is seen, so that a Pod which is looked at earlier cannot pass it.
func (t *Tracker) Join(pod *corev1.Pod, owner accrual.Owner) { t.queues.join(pod, t.scopesOf(owner)) }

// StepAside takes a Pod out of its queues while it waits for something else. It can come back to its place.
func (t *Tracker) StepAside(pod v1alpha1.PodRef) { t.queues.stepAside(pod) }

// RuleOut notes that a Budget allows a Pod none of its offers. The Pod then comes back to that queue alone, where it is in no other team's way.
func (t *Tracker) RuleOut(pod *corev1.Pod, policies []scopes.Policy, budget string) {
	t.queues.enter(pod, scopesIn(policies))
	t.queues.ruleOut(lifecycle.RefOf(pod), scopes.Budget(budget))
}

// Leave forgets a Pod that needs no instance any more.
func (t *Tracker) Leave(pod v1alpha1.PodRef) { t.queues.leave(pod) }

// RejoinAll brings back every Pod that has stepped aside, and returns all Pods that have a place. The caller must wake them.
func (t *Tracker) RejoinAll() []v1alpha1.PodRef { return t.queues.rejoinAll() }
