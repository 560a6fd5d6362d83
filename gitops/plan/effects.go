package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// fleetChange is the pools, by name, and the Budgets on both sides of a change.
type fleetChange struct {
	before map[string]*v1alpha1.NodePool
	// written has the pools in the new files, and applied those that the cluster would then hold.
	written map[string]*v1alpha1.NodePool
	applied map[string]*v1alpha1.NodePool

	budgetsBefore  []scopes.Policy
	budgetsApplied []scopes.Policy
	now            time.Time
}

// gravity orders the effects of a merge, the gravest first.
type gravity int

const (
	endsPods gravity = iota
	resetsSpend
	prunesPool
	holdsPods
	releasesPods
	tightensBudget
)

// effect is one thing that a merge does at once.
type effect struct {
	gravity gravity
	text    string
}

// effectFinder collects the effects of a change.
type effectFinder struct {
	fleetChange
	spend spend

	found   []effect
	budgets []BudgetSpend
	endings []Ending
}

// readSpend reads all that describe needs of the ledger.
func (c fleetChange) readSpend(view accrual.View) (spend, error) {
	var policies []scopes.Policy
	for _, change := range c.policyChanges() {
		policies = append(policies, change.before, change.after)
	}
	for _, renamed := range c.renames() {
		policies = append(policies, renamed.forgotten)
	}
	return readSpend(view, policies, c.now)
}

// describe puts in a plan what the merge does at once. If the spend is not known, it says what would happen under which spend.
func (c fleetChange) describe(plan *Plan, spend spend) {
	f := &effectFinder{fleetChange: c, spend: spend}
	for _, change := range c.policyChanges() {
		f.addBudget(change)
		f.addLimits(change)
	}
	for _, name := range slices.Sorted(maps.Keys(c.before)) {
		if c.applied[name] == nil {
			f.addPrune(c.before[name])
			continue
		}
		f.addPause(c.before[name], c.applied[name])
		f.addMaxIdle(c.before[name], c.applied[name])
	}
	for _, renamed := range c.renames() {
		f.addReset(renamed)
	}

	slices.SortStableFunc(f.found, func(a, b effect) int { return cmp.Compare(a.gravity, b.gravity) })
	plan.Effects = nil
	for _, found := range f.found {
		plan.Effects = append(plan.Effects, found.text)
	}
	plan.Budgets = f.budgets
	plan.Endings = f.endings
}

func (f *effectFinder) add(gravity gravity, template string, values ...any) {
	f.found = append(f.found, effect{gravity: gravity, text: fmt.Sprintf(template, values...)})
}

func (f *effectFinder) addPrune(pool *v1alpha1.NodePool) {
	text := "Prunes NodePool " + pool.Name + ", so its new Pods wait."
	if pods := len(f.spend.runningUnder(scopes.OfPool(pool))); pods > 0 {
		text += " It leaves " + format.Count(pods, "Pod") + " running, with no budget."
	}
	f.add(prunesPool, "%s", text)
}

func (f *effectFinder) addPause(before, after *v1alpha1.NodePool) {
	wasPaused := v1alpha1.Paused(before.Annotations)
	isPaused := v1alpha1.Paused(after.Annotations)
	switch {
	case isPaused && !wasPaused:
		f.add(holdsPods, "Pauses NodePool %s, so its new Pods wait.", after.Name)
	case wasPaused && !isPaused:
		f.add(releasesPods, "Lets the waiting Pods of NodePool %s start, which is paused now.", after.Name)
	}
}

func (f *effectFinder) addMaxIdle(before, after *v1alpha1.NodePool) {
	old := before.Spec.Limits.MaxIdle
	maxIdle := after.Spec.Limits.MaxIdle
	if maxIdle != nil && (old == nil || maxIdle.Duration < old.Duration) {
		f.add(endsPods, "Ends each Pod of NodePool %s whose GPUs are idle for %s, also one that runs now under the agent.", after.Name, maxIdle.Duration)
	}
}

func (f *effectFinder) addLimits(change policyChange) {
	if reflect.DeepEqual(change.before.Limits, change.after.Limits) {
		return
	}
	used := usageOf(f.spend.runningUnder(change.after))
	// The least that a new Pod could take.
	smallest := ranking.Usage{GPUs: 1, Rate: 1}
	noRoom := change.after.Cap(used).NoRoom(smallest)
	if noRoom == "" || change.before.Cap(used).NoRoom(smallest) != "" {
		return
	}

	inUse := ""
	if used != (ranking.Usage{}) {
		inUse = fmt.Sprintf("with %s and %s an hour in use, ", format.Count(used.GPUs, "GPU"), dollars(catalog.Money(used.Rate)))
	}
	f.add(holdsPods, "Holds the new Pods of %s: %sthere is %s.", change.after.Scope.Title(), inUse, noRoom)
}

// successors has the new pool of each that is renamed, by the old name. A pool
// that is removed counts as renamed if one is added with the same spec, or if only one of each is.
func (c fleetChange) successors() map[string]*v1alpha1.NodePool {
	successors := map[string]*v1alpha1.NodePool{}
	removed := poolsOnlyIn(c.before, c.written)
	added := poolsOnlyIn(c.written, c.before)
	for _, old := range removed {
		sameSpec := func(pool *v1alpha1.NodePool) bool { return reflect.DeepEqual(pool.Spec, old.Spec) }
		at := slices.IndexFunc(added, sameSpec)
		if len(removed) == 1 && len(added) == 1 {
			at = 0
		}
		if at >= 0 {
			successors[old.Name] = added[at]
		}
	}
	return successors
}

// renames returns those that reset a budget.
func (c fleetChange) renames() []rename {
	var renames []rename
	successors := c.successors()
	for _, name := range slices.Sorted(maps.Keys(successors)) {
		if successor := successors[name]; successor.Spec.Budget != nil {
			forgotten := scopes.OfPool(c.before[name])
			forgotten.Budget = successor.Spec.Budget
			renames = append(renames, rename{forgotten: forgotten, newName: successor.Name})
		}
	}
	return renames
}

func poolsOnlyIn(pools, others map[string]*v1alpha1.NodePool) []*v1alpha1.NodePool {
	var only []*v1alpha1.NodePool
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if others[name] == nil {
			only = append(only, pools[name])
		}
	}
	return only
}

func dollars(amount catalog.Money) string {
	return format.PrecisionFor(amount).Dollars(amount)
}
