package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// maxIdle is how long an instance may outlast its workload before that counts as waste.
const maxIdle = 30 * time.Second

// These kinds of waste follow from no reason. Package reasons has the others.
const (
	notWaste     reasons.Waste = ""
	orphans      reasons.Waste = "orphans"
	slowTeardown reasons.Waste = "slow teardown"
)

// waste sums the charges of one kind of waste.
type waste struct {
	kind       reasons.Waste
	runs       int
	cost       catalog.Money
	byOwner    map[string]catalog.Money
	byWorkload map[string]catalog.Money
}

// wasteOf puts a charge under at most one kind of waste, and says how much of its cost was wasted.
// Volumes have a table of their own.
func wasteOf(charge accrual.Charge) (reasons.Waste, catalog.Money) {
	if charge.Adjustment || charge.IsVolume() {
		return notWaste, 0
	}
	if charge.Orphan {
		return orphans, charge.Cost
	}
	if kind := wasteOfOutcome(charge.Outcome, charge.Started); kind != notWaste {
		return kind, charge.Cost
	}

	idled := charge.Started && !charge.IdleFrom.IsZero() && charge.Through.Sub(charge.IdleFrom) > maxIdle
	if idled && charge.IdleFrom.Before(charge.Span.To) {
		idle := accrual.Span{From: charge.IdleFrom, To: charge.Span.To}
		return slowTeardown, min(charge.Cost, charge.CostIn(idle))
	}
	return notWaste, 0
}

// wasteOfOutcome says whether the reason that a run ended for makes the whole run waste.
func wasteOfOutcome(outcome v1alpha1.Reason, started bool) reasons.Waste {
	meaning := reasons.Of(outcome)
	switch {
	case started:
		return meaning.Waste
	case meaning.NoFailedStart:
		return notWaste
	default:
		return reasons.FailedStart
	}
}

// waste returns each kind of waste in the period, the costliest first.
func (f *figures) waste() []waste {
	owner := f.owners()[0]

	var kinds []waste
	for _, charge := range f.charges {
		kind, cost := wasteOf(charge)
		if kind == notWaste {
			continue
		}
		at := slices.IndexFunc(kinds, func(w waste) bool { return w.kind == kind })
		if at < 0 {
			at = len(kinds)
			kinds = append(kinds, waste{kind: kind, byOwner: map[string]catalog.Money{}, byWorkload: map[string]catalog.Money{}})
		}
		kinds[at].add(charge.Dimension(owner), charge.Dimension("workload"), cost)
	}

	slices.SortStableFunc(kinds, func(a, b waste) int { return cmp.Compare(b.cost, a.cost) })
	return kinds
}

func (w *waste) add(owner, workload string, cost catalog.Money) {
	w.runs++
	w.cost += cost

	// A failure that was free counts as a billionth of a dollar here, so that its owner is named too.
	weight := max(cost, 1)
	w.byOwner[owner] += weight
	w.byWorkload[workload] += weight
}

func (f *figures) writeWaste(page *markdown.Page, kinds []waste) {
	if len(kinds) == 0 {
		return
	}

	page.Heading("Waste")
	page.Table([]string{"kind", f.owners()[0], "most of all"}, []string{"runs", "cost"})
	for _, waste := range kinds {
		owners := largest(waste.byOwner, 3)
		if len(waste.byOwner) > 1 {
			for i, owner := range owners {
				owners[i] = owner + " " + f.usd.Dollars(waste.byOwner[owner])
			}
		}
		topWorkload := largest(waste.byWorkload, 1)[0]
		page.Row(string(waste.kind), strings.Join(owners, ", "), topWorkload, strconv.Itoa(waste.runs), f.usd.Dollars(waste.cost))
	}
}
