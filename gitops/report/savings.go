package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// maxSavings is how many savings a report suggests.
const maxSavings = 4

// poolEdit is a change to a NodePool that may make it cheaper.
type poolEdit struct {
	// description is the change, and drawback what it costs in other ways. Both are Markdown.
	description string
	drawback    string
	apply       func(*v1alpha1.NodePoolSpec)
}

// saving is what an edit of a pool would have saved on the period's runs.
type saving struct {
	pool   string
	edit   poolEdit
	amount catalog.Money
	// baseline is what the same runs cost under the pool as it is.
	baseline catalog.Money
}

// savings returns the edits that would have saved a pool over 1% and left no run without an offer, the largest first.
func (f *figures) savings() []saving {
	byPool := map[string][]*accrual.Charge{}
	for i := range f.charges {
		charge := &f.charges[i]
		if charge.Length > 0 && !charge.Orphan && !charge.IsVolume() && f.policy.Pools[charge.Pool] != nil {
			byPool[charge.Pool] = append(byPool[charge.Pool], charge)
		}
	}
	providers := slices.Sorted(maps.Keys(f.policy.State.Providers))

	var savings []saving
	for pool, charges := range byPool {
		for _, edit := range editsFor(f.policy.Pools[pool].Spec, providers) {
			saving, allFit := f.tryEdit(pool, edit, charges)
			if allFit && saving.amount > saving.baseline/100 {
				savings = append(savings, saving)
			}
		}
	}

	slices.SortFunc(savings, func(a, b saving) int {
		return cmp.Or(
			cmp.Compare(b.amount, a.amount),
			cmp.Compare(a.pool, b.pool),
			cmp.Compare(a.edit.description, b.edit.description),
		)
	})
	return firstN(savings, maxSavings)
}

// tryEdit places a pool's runs with and without an edit. It returns false if the edit leaves a run with no priced offer.
func (f *figures) tryEdit(poolName string, edit poolEdit, charges []*accrual.Charge) (saving, bool) {
	pool := f.policy.Pools[poolName].DeepCopy()
	edit.apply(&pool.Spec)
	edited := f.policy.WithOnly(pool)

	result := saving{pool: poolName, edit: edit}
	for _, charge := range charges {
		before := f.policy.Place(charge.Run).Rate
		if !before.Priced() {
			continue
		}
		after := edited.Place(charge.Run).Rate
		if !after.Priced() {
			return saving{}, false
		}
		result.baseline += before.For(charge.Length)
		result.amount += before.For(charge.Length) - after.For(charge.Length)
	}
	return result, true
}

// editsFor returns the edits that are worth trying on a pool, given the providers that are enabled.
func editsFor(current v1alpha1.NodePoolSpec, enabled []string) []poolEdit {
	edits := []poolEdit{useLowestPrice(), preferSpot()}
	for i, provider := range current.Providers {
		if len(provider.Regions) > 0 {
			edits = append(edits, dropRegions(i, provider.Name))
		}
	}
	for _, name := range enabled {
		listed := slices.ContainsFunc(current.Providers, func(provider v1alpha1.PoolProvider) bool { return provider.Name == name })
		if !listed {
			edits = append(edits, addProvider(name))
		}
	}
	return edits
}

func useLowestPrice() poolEdit {
	return poolEdit{
		description: "`strategy: LowestPrice`",
		drawback:    "the order and weights of the providers stop counting",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.Strategy = v1alpha1.LowestPrice
		},
	}
}

func preferSpot() poolEdit {
	return poolEdit{
		description: "`capacityTypes: [Spot, OnDemand]`",
		drawback:    "Spot can be preempted",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot, v1alpha1.OnDemand}
		},
	}
}

func dropRegions(index int, provider string) poolEdit {
	return poolEdit{
		description: "no `regions` for " + markdown.Escape(provider),
		drawback:    "Pods may run anywhere",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.Providers[index].Regions = nil
		},
	}
}

func addProvider(provider string) poolEdit {
	return poolEdit{
		description: "add the provider " + markdown.Escape(provider) + ", with `strategy: LowestPrice`",
		drawback:    "it must suit the Pods",
		apply: func(spec *v1alpha1.NodePoolSpec) {
			spec.Providers = append(spec.Providers, v1alpha1.PoolProvider{Name: provider})
			spec.Strategy = v1alpha1.LowestPrice
		},
	}
}

func (f *figures) writeSavings(page *markdown.Page, savings []saving) {
	if len(savings) == 0 {
		return
	}

	page.Heading("Savings")
	for _, saving := range savings {
		page.Item("**%s** (%s of NodePool %s): %s. The catch: %s.",
			f.usd.Dollars(saving.amount),
			format.Share(saving.amount, saving.baseline),
			markdown.Escape(saving.pool),
			saving.edit.description,
			saving.edit.drawback)
	}
	page.Paragraph("Each is these runs placed again with that one edit, at today's prices, and with capacity taken for granted.")
}
