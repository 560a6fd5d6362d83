package plan

import (
	"reflect"
	"slices"

	"github.com/nebula-gitops/nebula/internal/scopes"
)

// policyChange is one scope's policy before and after a change. Both sides have the same selector.
// A side on which the scope does not exist allows everything.
type policyChange struct {
	before scopes.Policy
	after  scopes.Policy
	// reselected is the Budget that keeps the name with another selector, if there is one.
	reselected scopes.Policy
}

// policyChanges returns those of each pool that stays, and of each Budget.
func (c fleetChange) policyChanges() []policyChange {
	var changes []policyChange
	for _, name := range allKeys(c.before, c.applied) {
		if c.before[name] != nil && c.applied[name] != nil {
			changes = append(changes, policyChange{before: scopes.OfPool(c.before[name]), after: scopes.OfPool(c.applied[name])})
		}
	}
	changes = append(changes, pairBudgets(c.budgetsBefore, c.budgetsApplied)...)
	return slices.DeleteFunc(changes, func(change policyChange) bool { return reflect.DeepEqual(change.before, change.after) })
}

// pairBudgets goes by what each Budget selects, as its spend does. So a renamed one is no new one, and one with another selector is.
func pairBudgets(before, after []scopes.Policy) []policyChange {
	var changes []policyChange
	old := slices.Clone(before)
	pair := func(policies []scopes.Policy, sameName bool) (unpaired []scopes.Policy) {
		for _, policy := range policies {
			at := slices.IndexFunc(old, func(other scopes.Policy) bool {
				return (other.Scope == policy.Scope) == sameName && reflect.DeepEqual(other.Selector, policy.Selector)
			})
			if at < 0 {
				unpaired = append(unpaired, policy)
				continue
			}
			changes = append(changes, policyChange{before: old[at], after: policy})
			old = slices.Delete(old, at, at+1)
		}
		return unpaired
	}

	renamedOrAdded := pair(after, true)
	for _, added := range pair(renamedOrAdded, false) {
		changes = append(changes, policyChange{before: withoutBounds(added), after: added})
	}
	for _, removed := range old {
		change := policyChange{before: removed, after: withoutBounds(removed)}
		if at := slices.IndexFunc(after, func(policy scopes.Policy) bool { return policy.Scope == removed.Scope }); at >= 0 {
			change.reselected = after[at]
		}
		changes = append(changes, change)
	}
	return changes
}

func withoutBounds(policy scopes.Policy) scopes.Policy {
	return scopes.Policy{Scope: policy.Scope, Selector: policy.Selector}
}
