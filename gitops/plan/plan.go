// Package plan compares two revisions of a fleet folder. It lists the fields and prices that
// change, and replays the last seven days' runs under both revisions to show what the change would cost.
package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/sources"
)

// Planner makes plans. It reads the ledger, and changes nothing.
type Planner struct {
	// Ledger is nil for a plan with no spend in it.
	Ledger *accrual.Ledger
	// Providers are those that a run may be placed on.
	Providers []providers.Provider
	// Namespaces has the labels of the namespaces that are known. Any other passes every selector.
	Namespaces map[string]labels.Set
	// KeepsRemoved is set for a source that does not prune.
	KeepsRemoved bool
	Clock        clock.PassiveClock
}

// Plan is what a change would do, and cost.
type Plan struct {
	// Effects say what the merge does at once, the gravest first.
	Effects []string         `json:"effects,omitempty"`
	Objects []FieldChange    `json:"objects"`
	Prices  []catalog.Change `json:"prices"`
	// Budgets, Endings and Replay are absent without a ledger.
	Budgets []BudgetSpend `json:"budgets,omitempty"`
	Endings []Ending      `json:"endings,omitempty"`
	Replay  *Replay       `json:"replay,omitempty"`
	// Warnings name what sync would accept, but is likely a mistake.
	Warnings []string `json:"warnings,omitempty"`
	// Caveats say what the plan cannot know.
	Caveats []string `json:"caveats"`
}

// Plan compares two snapshots. An error means that the ledger could not be read.
// The plan is then still valid, but has no spend in it.
func (p Planner) Plan(ctx context.Context, before, after sources.Snapshot) (Plan, error) {
	applied, notes := p.asApplied(before, after)
	oldPrices := catalog.New(before.Catalog...)
	newPrices := catalog.New(after.Catalog...)
	change := fleetChange{
		before:         before.Pools(),
		written:        after.Pools(),
		applied:        applied.Pools(),
		budgetsBefore:  scopes.OfBudgets(before.Budgets()),
		budgetsApplied: scopes.OfBudgets(applied.Budgets()),
		now:            p.Clock.Now(),
	}

	plan := Plan{
		Objects:  diffObjects(before, applied),
		Prices:   catalog.Diff(oldPrices, newPrices),
		Warnings: slices.Concat(notes, p.disabledProviders(change.written)),
		Caveats:  []string{},
	}
	for _, warning := range after.Warnings {
		plan.Warnings = append(plan.Warnings, warning.Error())
	}
	change.describe(&plan, spend{})
	if p.Ledger == nil {
		return plan, nil
	}

	var spent spend
	oldPolicy := p.policy(change.before, change.budgetsBefore, oldPrices)
	newPolicy := p.policy(change.applied, change.budgetsApplied, newPrices)
	replayer := newReplayer(oldPolicy, newPolicy, change.now)
	replayer.successors = change.successors()
	err := p.Ledger.Read(ctx, func(view accrual.View) error {
		var err error
		spent, err = change.readSpend(view)
		return errors.Join(err, replayer.read(view))
	})
	if err != nil {
		return plan, err
	}
	change.describe(&plan, spent)
	plan.Warnings = append(plan.Warnings, p.unknownLabels(ctx, after)...)
	plan.Replay = replayer.result()
	plan.Caveats = replayer.caveats()
	return plan, nil
}

// unknownLabels returns a warning for each report and each Budget that names a cost label which the ledger does not know.
func (p Planner) unknownLabels(ctx context.Context, snapshot sources.Snapshot) []string {
	var warnings []string
	// To refuse a name, the ledger reads every run. Hundreds of Budgets can have the same one.
	checked := map[string]error{}
	check := func(object sources.Object, field, consequence string, names ...string) {
		key := strings.Join(names, " ")
		if _, done := checked[key]; !done && key != "" {
			checked[key] = p.Ledger.CheckDimensions(ctx, names)
		}
		if err := checked[key]; err != nil {
			warnings = append(warnings, object.Fault(field, consequence+": "+err.Error()).Error())
		}
	}

	for _, object := range snapshot.Objects {
		var report v1alpha1.CostReport
		if object.GetKind() == "CostReport" && object.Decode(&report) == nil {
			check(object, "spec.groupBy", "it would make no report", report.Spec.GroupBy...)
			check(object, "spec.statementsBy", "it would make no report", report.Spec.StatementsBy)
		}
		var budget v1alpha1.Budget
		if object.GetKind() == "Budget" && object.Decode(&budget) == nil {
			check(object, "spec.selector.costLabels", "it would match no Pod", slices.Sorted(maps.Keys(budget.Spec.Selector.CostLabels))...)
		}
	}
	return warnings
}

// disabledProviders returns a warning for each provider that a pool lists, and that exists but is not enabled.
func (p Planner) disabledProviders(pools map[string]*v1alpha1.NodePool) []string {
	enabled := sets.New[string]()
	for _, provider := range p.Providers {
		enabled.Insert(provider.Name())
	}

	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		for _, listed := range pools[name].Spec.Providers {
			if !enabled.Has(listed.Name) && catalog.CheckProvider(listed.Name) == nil {
				warnings = append(warnings, "NodePool "+name+" lists "+listed.Name+", which is not an enabled provider.")
			}
		}
	}
	return warnings
}
