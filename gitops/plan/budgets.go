package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// BudgetSpend is what has been spent against a budget that a change adds or edits.
type BudgetSpend struct {
	// Object is as in Budget/vision or NodePool/training.
	Object string `json:"object"`
	// Period is the current one, and SpentUSD the spend in it so far.
	Period   string        `json:"period"`
	USD      catalog.Money `json:"usd"`
	SpentUSD catalog.Money `json:"spentUSD"`
	// LastWeekUSD is the spend of the last seven days, and PeriodUSD what a whole period would cost at that pace.
	LastWeekUSD catalog.Money `json:"lastWeekUSD"`
	PeriodUSD   catalog.Money `json:"periodUSD"`
}

// Ending is a workload's running Pods that a merge ends at once.
type Ending struct {
	Workload string `json:"workload"`
	// Object is the one whose budget ends them.
	Object string `json:"object"`
	Pods   int    `json:"pods"`
}

// budgetStatus is a budget in its current period. The zero value stands for no budget, and for one that only warns.
type budgetStatus struct {
	period accrual.Period
	limit  catalog.Money
	// spent is 0 without a ledger.
	spent  catalog.Money
	action v1alpha1.BudgetAction
}

func (s budgetStatus) exhausted() bool {
	return s.action != "" && s.spent >= s.limit
}

func (s budgetStatus) terminates() bool {
	return s.exhausted() && s.action == v1alpha1.Terminate
}

// tighterThan reports whether there is some spend at which this budget acts, and an older one did not or did less.
func (s budgetStatus) tighterThan(old budgetStatus) bool {
	if s.action == "" {
		return false
	}
	beginsToTerminate := s.action == v1alpha1.Terminate && old.action != v1alpha1.Terminate
	return old.action == "" || beginsToTerminate || s.limit < old.limit || s.period.From.Before(old.period.From)
}

func (s budgetStatus) String() string {
	return fmt.Sprintf("%s is spent in %s, of a budget of %s", dollars(s.spent), s.period.Name, dollars(s.limit))
}

func (f *effectFinder) statusOf(policy scopes.Policy) budgetStatus {
	period, err := policy.Period(f.now)
	// Only the old side can have a bad time zone, and sync never applied that.
	if !policy.Budget.Enforced() || err != nil {
		return budgetStatus{}
	}
	return budgetStatus{
		period: period,
		limit:  catalog.MoneyOf(policy.Budget.USD),
		spent:  f.spend.in(policy, period.Span),
		action: policy.Budget.OnExhausted,
	}
}

func (f *effectFinder) addBudget(change policyChange) {
	if reflect.DeepEqual(change.before.Budget, change.after.Budget) {
		return
	}
	name := change.after.Scope.Title()
	old := f.statusOf(change.before)
	status := f.statusOf(change.after)
	if !f.spend.known {
		f.addPossibleExhaustion(name, old, status)
		return
	}
	f.addSpend(change.after)

	switch {
	case status.terminates() && !old.terminates():
		running := f.spend.runningUnder(change.after)
		f.addEndings(change.after, running)
		f.add(endsPods, "Ends %s of %s at once, and holds new ones: %s.", format.Count(len(running), "running Pod"), name, status)
	case status.exhausted() && !old.exhausted():
		f.add(holdsPods, "Holds the new Pods of %s at once: %s.", name, status)
	case old.exhausted() && f.statusOf(change.reselected).exhausted():
		f.add(releasesPods, "If %s holds a Pod now that it will no longer select, that Pod starts.", name)
	case old.exhausted() && !status.exhausted():
		f.add(releasesPods, "Lets the waiting Pods of %s start, which its spent budget holds now.", name)
	case status.tighterThan(old) && !status.exhausted():
		// The plan may be merged days later.
		f.add(tightensBudget, "Leaves %s %s before it %s: %s.", name, dollars(status.limit-status.spent), consequence(status.action), status)
	}
}

func (f *effectFinder) addSpend(policy scopes.Policy) {
	period, err := policy.Period(f.now)
	if policy.Budget == nil || err != nil {
		return
	}
	week := f.spend.in(policy, lastWeek(f.now))
	f.budgets = append(f.budgets, BudgetSpend{
		Object:      objectOf(policy),
		Period:      period.Name,
		USD:         catalog.MoneyOf(policy.Budget.USD),
		SpentUSD:    f.spend.in(policy, period.Span),
		LastWeekUSD: week,
		PeriodUSD:   catalog.Money(float64(week) * period.Length().Hours() / replayWindow.Hours()),
	})
}

func (f *effectFinder) addEndings(policy scopes.Policy, running []accrual.Run) {
	pods := map[string]int{}
	for _, run := range running {
		pods[run.Dimension("workload")]++
	}
	for _, workload := range slices.Sorted(maps.Keys(pods)) {
		f.endings = append(f.endings, Ending{Workload: workload, Object: objectOf(policy), Pods: pods[workload]})
	}
}

func objectOf(policy scopes.Policy) string { return policy.Scope.Kind + "/" + policy.Scope.Name }

func (f *effectFinder) addPossibleExhaustion(name string, old, status budgetStatus) {
	if !status.tighterThan(old) {
		return
	}
	gravity := holdsPods
	if status.action == v1alpha1.Terminate {
		gravity = endsPods
	}
	f.add(gravity, "If %s has spent %s in its current period, it %s at once.", name, dollars(status.limit), consequence(status.action))
}

func consequence(action v1alpha1.BudgetAction) string {
	if action == v1alpha1.Terminate {
		return "ends its running Pods"
	}
	return "holds its new Pods"
}

// rename is a pool with a budget that seems to have had another name.
type rename struct {
	// forgotten is the new budget, over the runs of the old name.
	forgotten scopes.Policy
	newName   string
}

// addReset says that a budget follows its pool's name.
func (f *effectFinder) addReset(renamed rename) {
	forgotten := "what was spent"
	if f.spend.known {
		status := f.statusOf(renamed.forgotten)
		if status.spent == 0 {
			return
		}
		forgotten = fmt.Sprintf("the %s spent in %s", dollars(status.spent), status.period.Name)
	}
	f.add(resetsSpend, "Resets a budget: NodePool %s does not count %s under the name %s.", renamed.newName, forgotten, renamed.forgotten.Scope.Name)
}
