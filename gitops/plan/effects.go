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
)

// poolChange is the pools on both sides of a change, by name.
type poolChange struct {
	before map[string]*v1alpha1.NodePool
	// written has the pools in the new files, and applied those that the cluster would then hold.
	written map[string]*v1alpha1.NodePool
	applied map[string]*v1alpha1.NodePool
	now     time.Time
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
	poolChange
	// ledger is nil if spend must not be shown. Even whether a budget is spent would give that away.
	ledger *accrual.View

	found []effect
	// err is the ledger's first.
	err error
}

// effects says what the merge does at once. Without a ledger, it says what would happen under which spend.
func (c poolChange) effects(ledger *accrual.View) ([]string, error) {
	f := &effectFinder{poolChange: c, ledger: ledger}
	for _, name := range allKeys(c.before, c.applied) {
		before := c.before[name]
		after := c.applied[name]
		if after == nil {
			f.addPrune(before)
		}
		if before != nil && after != nil {
			f.addBudget(before, after)
			f.addPause(before, after)
			f.addLimits(before, after)
		}
	}
	f.addRenames()

	slices.SortStableFunc(f.found, func(a, b effect) int { return cmp.Compare(a.gravity, b.gravity) })
	var texts []string
	for _, found := range f.found {
		texts = append(texts, found.text)
	}
	return texts, f.err
}

func (f *effectFinder) add(gravity gravity, template string, values ...any) {
	f.found = append(f.found, effect{gravity: gravity, text: fmt.Sprintf(template, values...)})
}

func (f *effectFinder) addPrune(pool *v1alpha1.NodePool) {
	text := "Prunes NodePool " + pool.Name + ", so its new Pods wait."
	if pods := f.running(pool.Name).pods; pods > 0 {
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

func (f *effectFinder) addLimits(before, after *v1alpha1.NodePool) {
	if reflect.DeepEqual(before.Spec.Limits, after.Spec.Limits) {
		return
	}
	used := f.running(after.Name).usage
	// The least that a new Pod could take.
	smallest := ranking.Usage{GPUs: 1, Rate: 1}
	noRoom := smallest.NoRoom(used, after.Spec.Limits)
	if noRoom == "" || smallest.NoRoom(used, before.Spec.Limits) != "" {
		return
	}

	inUse := ""
	if used != (ranking.Usage{}) {
		inUse = fmt.Sprintf("with %s and %s an hour in use, ", format.Count(used.GPUs, "GPU"), dollars(catalog.Money(used.Rate)))
	}
	f.add(holdsPods, "Holds the new Pods of NodePool %s: %sthere is %s.", after.Name, inUse, noRoom)
}

// addRenames takes a pool that is removed for renamed if one is added with the same spec, or if only one of each is.
func (f *effectFinder) addRenames() {
	removed := poolsOnlyIn(f.before, f.written)
	added := poolsOnlyIn(f.written, f.before)
	for _, old := range removed {
		sameSpec := func(pool *v1alpha1.NodePool) bool { return reflect.DeepEqual(pool.Spec, old.Spec) }
		successor := slices.IndexFunc(added, sameSpec)
		if len(removed) == 1 && len(added) == 1 {
			successor = 0
		}
		if successor >= 0 && added[successor].Spec.Budget != nil {
			f.addReset(old, added[successor])
		}
	}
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

// load is what a pool runs now.
type load struct {
	pods  int
	usage ranking.Usage
}

// running returns the runs that the ledger has seen no end of. Without a ledger, it knows of none.
func (f *effectFinder) running(pool string) load {
	var total load
	if f.ledger == nil {
		return total
	}
	recently := accrual.Span{From: f.now.Add(-replayWindow), To: accrual.AllTime().To}
	err := f.ledger.PoolCharges(pool, recently, func(charge accrual.Charge) {
		if charge.Outcome == "" && !charge.Orphan && !charge.IsVolume() {
			total.pods++
			total.usage = total.usage.Plus(ranking.Usage{GPUs: charge.GPUs(), Rate: charge.Rate})
		}
	})
	f.err = cmp.Or(f.err, err)
	return total
}
