// Package scopes makes a NodePool's limits and budget, and a Budget, two cases of one thing: a set of runs, and what those are allowed.
package scopes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// Scope is a set of runs that share limits and a budget. It is named by the object that sets them.
type Scope struct {
	Kind string
	Name string
}

// Pool returns the scope of a NodePool.
func Pool(name string) Scope { return Scope{Kind: "NodePool", Name: name} }

// Budget returns the scope of a Budget.
func Budget(name string) Scope { return Scope{Kind: "Budget", Name: name} }

// IsPool reports whether a NodePool sets the scope.
func (s Scope) IsPool() bool { return s == Pool(s.Name) }

// String names the scope in a message, as in NodePool "training".
func (s Scope) String() string { return fmt.Sprintf("%s %q", s.Kind, s.Name) }

// Title names the scope in a report or a plan, as in NodePool training.
func (s Scope) Title() string { return s.Kind + " " + s.Name }

// Policy says which runs a scope has, and what it allows them.
type Policy struct {
	Scope    Scope
	Selector v1alpha1.BudgetSelector
	Limits   v1alpha1.UsageLimits
	// Budget is nil if the scope has none.
	Budget *v1alpha1.Allowance
}

// OfPool returns a NodePool's policy. Its runs go by its name.
func OfPool(pool *v1alpha1.NodePool) Policy {
	return Policy{
		Scope:    Pool(pool.Name),
		Selector: v1alpha1.BudgetSelector{Pools: []string{pool.Name}},
		Limits:   pool.Spec.Limits.UsageLimits,
		Budget:   pool.Spec.Budget,
	}
}

// OfBudget returns a Budget's policy.
func OfBudget(budget *v1alpha1.Budget) Policy {
	return Policy{Scope: Budget(budget.Name), Selector: budget.Spec.Selector, Limits: budget.Spec.Limits, Budget: &budget.Spec.Allowance}
}

// Read returns the policy that a scope has in a cluster.
func Read(ctx context.Context, cluster client.Reader, scope Scope) (Policy, error) {
	key := client.ObjectKey{Name: scope.Name}
	if scope.IsPool() {
		var pool v1alpha1.NodePool
		err := cluster.Get(ctx, key, &pool)
		return OfPool(&pool), err
	}
	var budget v1alpha1.Budget
	err := cluster.Get(ctx, key, &budget)
	return OfBudget(&budget), err
}

// OfBudgets returns the policy of each Budget.
func OfBudgets(budgets []v1alpha1.Budget) []Policy {
	policies := make([]Policy, len(budgets))
	for i := range budgets {
		policies[i] = OfBudget(&budgets[i])
	}
	return policies
}

// Selecting returns the policies that an owner is under.
func Selecting(policies []Policy, owner accrual.Owner) []Policy {
	var selecting []Policy
	for _, policy := range policies {
		if owner.Matches(policy.Selector) {
			selecting = append(selecting, policy)
		}
	}
	return selecting
}

// Account returns the scope's spend within a span, as the ledger is asked for it.
func (p Policy) Account(span accrual.Span) accrual.Account {
	return accrual.Account{Selector: p.Selector, Span: span}
}

// Period returns the period of the budget that holds a time. It is zero if the scope has no budget.
func (p Policy) Period(at time.Time) (accrual.Period, error) {
	if p.Budget == nil {
		return accrual.Period{}, nil
	}
	return accrual.BudgetPeriod(p.Budget, at)
}

// CheckLabels refuses a selector that names a label which is not among the cost labels, as no new run would have it.
func (p Policy) CheckLabels(costLabels []string) error {
	for _, key := range slices.Sorted(maps.Keys(p.Selector.CostLabels)) {
		if !slices.Contains(costLabels, key) {
			return fmt.Errorf("selector.costLabels has %q, which is not in the manager's --cost-labels, so no spend can be counted by it", key)
		}
	}
	return nil
}

// Cap returns the scope's limits as the ranking takes them.
func (p Policy) Cap(used ranking.Usage) ranking.Cap {
	limits := ranking.Cap{Limits: p.Limits, Budgeted: p.Budget.Enforced(), Used: used}
	if !p.Scope.IsPool() {
		limits.Budget = p.Scope.Name
	}
	return limits
}

// State returns what is taken under each of a Pod's policies, as the ranking takes it.
func State(policies []Policy, used func(Policy) ranking.Usage) ranking.State {
	var state ranking.State
	for _, policy := range policies {
		if policy.Scope.IsPool() {
			state.Used = used(policy)
			continue
		}
		state.Budgets = append(state.Budgets, policy.Cap(used(policy)))
	}
	return state
}
