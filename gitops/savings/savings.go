// Package savings finds the edits to a pool that would have cost less, and the prices that the bill
// contradicts. It offers each as a pull request of its own, and never merges one.
package savings

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
)

// Saving is what an edit of a pool would have saved on some runs.
type Saving struct {
	Pool   string
	Edit   Edit
	Amount catalog.Money
	// Baseline is what the same runs cost under the pool as it is.
	Baseline catalog.Money

	moves map[move]moveSums
	// spotProviders would get runs on Spot that were not there before.
	spotProviders sets.Set[string]
}

// move names the runs of a workload that an edit sends from one offer to another.
type move struct {
	workload string
	from     string
	to       string
}

type moveSums struct {
	runs  int
	saved catalog.Money
}

// Key is the same for the same edit of the same pool, whatever it saves. No name has an underscore.
func (s Saving) Key() string { return s.Pool + "_" + s.Edit.id }

// Find returns the edits that would have saved a pool over 1% and left no run without an offer, the largest first.
func Find(policy *replay.Policy, charges []accrual.Charge) []Saving {
	providers := slices.Sorted(maps.Keys(policy.State.Providers))

	var savings []Saving
	for pool, own := range byPool(charges) {
		if policy.Pools[pool] == nil {
			continue
		}
		for _, edit := range editsFor(policy.Pools[pool].Spec, providers) {
			saving, allFit := try(policy, pool, edit, own)
			if allFit && saving.Amount > saving.Baseline/100 {
				savings = append(savings, saving)
			}
		}
	}

	slices.SortFunc(savings, func(a, b Saving) int {
		return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Edit.Description, b.Edit.Description))
	})
	return savings
}

// byPool returns the charges that a pool's spec decided on.
func byPool(charges []accrual.Charge) map[string][]*accrual.Charge {
	pools := map[string][]*accrual.Charge{}
	for i := range charges {
		charge := &charges[i]
		if charge.Length > 0 && !charge.Orphan && !charge.IsVolume() {
			pools[charge.Pool] = append(pools[charge.Pool], charge)
		}
	}
	return pools
}

// try places a pool's runs with and without an edit. It returns false if the edit leaves a run with no priced offer.
func try(policy *replay.Policy, poolName string, edit Edit, charges []*accrual.Charge) (Saving, bool) {
	pool := policy.Pools[poolName].DeepCopy()
	edit.apply(&pool.Spec)
	edited := policy.WithOnly(pool)

	saving := Saving{Pool: poolName, Edit: edit, moves: map[move]moveSums{}, spotProviders: sets.New[string]()}
	for _, charge := range charges {
		before := policy.Place(charge.Run)
		if !before.Rate.Priced() {
			continue
		}
		after := edited.Place(charge.Run)
		if !after.Rate.Priced() {
			return Saving{}, false
		}
		saving.add(charge, before, after)
	}
	return saving, true
}

func (s *Saving) add(charge *accrual.Charge, before, after replay.Placement) {
	saved := before.Rate.For(charge.Length) - after.Rate.For(charge.Length)
	s.Baseline += before.Rate.For(charge.Length)
	s.Amount += saved
	if before == after {
		return
	}

	key := move{workload: charge.Dimension("workload"), from: before.Offer, to: after.Offer}
	s.moves[key] = moveSums{runs: s.moves[key].runs + 1, saved: s.moves[key].saved + saved}
	if after.CapacityType == v1alpha1.Spot {
		s.spotProviders.Insert(after.Provider)
	}
}
