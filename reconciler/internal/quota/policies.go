package quota

import (
	"cmp"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// budgets has the policy of each Budget. Every pass over a Pod or a claim asks for them, and a list from the cache would copy them all.
type budgets struct {
	mu sync.Mutex
	// policies is sorted by name. It is replaced, and never changed.
	policies []scopes.Policy
}

func (b *budgets) all() []scopes.Policy {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.policies
}

func (b *budgets) find(scope scopes.Scope) (scopes.Policy, bool) {
	policies := b.all()
	at, found := slices.BinarySearchFunc(policies, scope, compareNames)
	if !found {
		return scopes.Policy{}, false
	}
	return policies[at], true
}

func (b *budgets) observe(policy scopes.Policy, gone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	policies := slices.Clone(b.policies)
	at, found := slices.BinarySearchFunc(policies, policy.Scope, compareNames)
	if found {
		policies = slices.Delete(policies, at, at+1)
	}
	if !gone {
		policies = slices.Insert(policies, at, policy)
	}
	b.policies = policies
}

func compareNames(policy scopes.Policy, scope scopes.Scope) int {
	return cmp.Compare(policy.Scope.Name, scope.Name)
}

// ObserveBudget takes in each version of a Budget, in order.
func (t *Tracker) ObserveBudget(budget *v1alpha1.Budget, gone bool) {
	t.budgets.observe(scopes.OfBudget(budget), gone)
	watch.Signal(t.budgetChanges)
}

// BudgetChanges has an event once the tracker has taken in a change to a Budget. It must have one reader.
func (t *Tracker) BudgetChanges() <-chan event.TypedGenericEvent[struct{}] { return t.budgetChanges }

// Policies returns all that an owner's runs are under: each Budget that selects them, and last their pool. The pool is nil if it is gone.
func (t *Tracker) Policies(owner accrual.Owner, pool *v1alpha1.NodePool) []scopes.Policy {
	policies := scopes.Selecting(t.budgets.all(), owner)
	if pool == nil {
		return policies
	}
	return append(policies, scopes.OfPool(pool))
}

// scopesOf returns those that an owner's runs spend from.
func (t *Tracker) scopesOf(owner accrual.Owner) []scopes.Scope {
	return append(scopesIn(t.Policies(owner, nil)), scopes.Pool(owner.Pool))
}

func scopesIn(policies []scopes.Policy) []scopes.Scope {
	all := make([]scopes.Scope, len(policies))
	for i, policy := range policies {
		all[i] = policy.Scope
	}
	return all
}

// Used returns what a scope's claims have reserved. It leaves out one: that which the caller is about to create, perhaps again.
func (t *Tracker) Used(policy scopes.Policy, exceptClaim string) ranking.Usage {
	return t.reservations.used(policy, exceptClaim, t.clock.Now())
}

// State returns what is taken under each of the policies, as the ranking takes it. It leaves out one claim, as Used does.
func (t *Tracker) State(policies []scopes.Policy, exceptClaim string) ranking.State {
	return scopes.State(policies, func(policy scopes.Policy) ranking.Usage { return t.Used(policy, exceptClaim) })
}
