// Package plan compares two revisions of a fleet folder. It lists the fields and prices that
// change, and replays the last seven days' runs under both revisions to show what the change would cost.
package plan

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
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
	Clock      clock.PassiveClock
}

// Plan is what a change would do, and cost.
type Plan struct {
	Objects []FieldChange    `json:"objects"`
	Prices  []catalog.Change `json:"prices"`
	// Replay is absent without a ledger.
	Replay *Replay `json:"replay,omitempty"`
	// Warnings name what sync would accept, but is likely a mistake.
	Warnings []string `json:"warnings,omitempty"`
	// Caveats say what the plan cannot know.
	Caveats []string `json:"caveats"`
}

// Plan compares two snapshots. An error means that the ledger could not be read.
// The plan is then still valid, but has no Replay.
func (p Planner) Plan(ctx context.Context, before, after sources.Snapshot) (Plan, error) {
	oldPrices := catalog.New(before.Catalog...)
	newPrices := catalog.New(after.Catalog...)
	plan := Plan{
		Objects:  diffObjects(before, after),
		Prices:   catalog.Diff(oldPrices, newPrices),
		Warnings: p.disabledProviders(after.Pools()),
		Caveats:  []string{},
	}
	if p.Ledger == nil {
		return plan, nil
	}

	replayer := newReplayer(p.policy(before.Pools(), oldPrices), p.policy(after.Pools(), newPrices), p.Clock.Now())
	if err := p.Ledger.Read(ctx, replayer.read); err != nil {
		return plan, err
	}
	plan.Replay = replayer.result()
	plan.Caveats = replayer.caveats()
	return plan, nil
}

// disabledProviders returns a warning for each provider that a pool lists and that is not enabled.
func (p Planner) disabledProviders(pools map[string]*v1alpha1.NodePool) []string {
	enabled := sets.New[string]()
	for _, provider := range p.Providers {
		enabled.Insert(provider.Name())
	}

	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		for _, listed := range pools[name].Spec.Providers {
			if !enabled.Has(listed.Name) {
				warnings = append(warnings, "NodePool "+name+" lists "+listed.Name+", which is not an enabled provider.")
			}
		}
	}
	return warnings
}
