package compare

import (
	"maps"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
)

const day = 24 * time.Hour

// account gives each of one provider's lines to the resource that it is for.
type account struct {
	provider string
	span     accrual.Span
	reach    reach

	// byID and byClaim have the same resources.
	byID    map[string]*resource
	byClaim map[types.UID]*resource
	// lives has an entry for each machine, by its start. Its end is the latest of any machine that had started by then.
	lives []accrual.Span
	app   *app
}

// reach says how far a provider's bill has come.
type reach struct {
	lastStart time.Time
	// days has the Unix time of each that the bill has.
	days sets.Set[int64]
}

// isSettled reports whether the bill has a moment's day, and has gone on for so long that nothing of it can be late.
func (r reach) isSettled(moment time.Time) bool {
	midnight := moment.Truncate(day)
	return r.days.HasAll(midnight.Unix(), midnight.Add(day).Unix(), midnight.Add(2*day).Unix())
}

// hasHourOf reports whether the bill has come as far as a moment's hour.
func (r reach) hasHourOf(moment time.Time) bool {
	return r.days.Has(moment.Truncate(day).Unix()) && !r.lastStart.Before(moment.Truncate(time.Hour))
}

func newAccount(provider string, span accrual.Span) *account {
	return &account{
		provider: provider,
		span:     span,
		reach:    reach{days: sets.New[int64]()},
		byID:     map[string]*resource{},
		byClaim:  map[types.UID]*resource{},
	}
}

func (a *account) addDay(billed accrual.BillDay) {
	a.reach.days.Insert(billed.From.Unix())
	if billed.LastStart.After(a.reach.lastStart) {
		a.reach.lastStart = billed.LastStart
	}
}

// addRun is called with the oldest run first.
func (a *account) addRun(booked accrual.Run) {
	key := keyOf(booked)
	owner := a.byID[key.id]
	if owner == nil {
		owner = a.newResource(key.id, booked.InstanceID)
		owner.isVolume = booked.IsVolume()
		owner.inSharedApp = booked.SharedApp
	}
	added := newRun(booked)
	owner.runs = append(owner.runs, added)
	owner.row.Workload = booked.Dimension("workload")
	if booked.IsVolume() {
		return
	}

	if a.byClaim[booked.Claim] == nil {
		a.byClaim[booked.Claim] = owner
	}
	life := added.life()
	if len(a.lives) > 0 {
		life.To = life.Around(a.lives[len(a.lives)-1]).To
	}
	a.lives = append(a.lives, life)
}

func (a *account) newResource(key, id string) *resource {
	made := &resource{span: a.span, reach: &a.reach, row: Row{Provider: a.provider, ResourceID: id, Totals: Totals{Causes: Causes{}}}}
	a.byID[key] = made
	return made
}

// addLines takes all the lines of one of the bill's resources.
func (a *account) addLines(lines []accrual.BillLine) {
	first := lines[0]
	if first.Kind == bills.App || first.Kind == bills.AppCPU {
		if a.app == nil {
			a.app = &app{span: a.span, hours: map[int64]*appHour{}}
		}
		a.app.addLines(lines)
		return
	}

	if owner := a.ownerOf(lines); owner != nil {
		owner.addLines(lines)
		return
	}
	stray := a.newResource(first.Resource, first.Resource)
	stray.besideMachine = a.isBesideMachine(lines)
	stray.addLines(lines)
}

// ownerOf goes by the id, or else by the claim's tag, which an instance's root disk and its address have too.
func (a *account) ownerOf(lines []accrual.BillLine) *resource {
	if owner := a.byID[lines[0].Resource]; owner != nil {
		return owner
	}
	at := slices.IndexFunc(lines, func(line accrual.BillLine) bool { return line.Claim != "" })
	if at < 0 {
		return nil
	}
	owner := a.byClaim[lines[at].Claim]
	if owner == nil || !hasMachine(lines) {
		return owner
	}

	if owner.row.ResourceID != "" {
		// This is a second machine of one claim.
		return nil
	}
	owner.row.ResourceID = lines[0].Resource
	return owner
}

// isBesideMachine reports whether lines that have only the install's tag may be for a root disk or an
// address. Those live no longer than their machine, so one of our machines must have run for all their time.
func (a *account) isBesideMachine(lines []accrual.BillLine) bool {
	first := lines[0]
	last := lines[len(lines)-1]
	if first.Recorded || last.Claim != "" || hasMachine(lines) {
		return false
	}
	startedInTime := sort.Search(len(a.lives), func(i int) bool { return a.lives[i].From.After(first.To.Add(leakMargin)) })
	return startedInTime > 0 && widened(a.lives[startedInTime-1]).To.After(last.From)
}

func hasMachine(lines []accrual.BillLine) bool {
	return slices.ContainsFunc(lines, func(line accrual.BillLine) bool { return line.Kind.IsMachine() })
}

// settle adds the provider's rows to a comparison, once it has had all lines.
func (a *account) settle(comparison *Comparison) {
	var inApp []string
	for _, id := range slices.Sorted(maps.Keys(a.byID)) {
		owner := a.byID[id]
		if a.app != nil && owner.mayBeInApp() {
			a.app.addRuns(owner.runs)
			inApp = append(inApp, id)
			continue
		}
		comparison.statuses[resourceKey{provider: a.provider, id: id}] = owner.settle()
		comparison.Rates = append(comparison.Rates, owner.rates...)
		comparison.addRow(owner.row)
	}
	if a.app == nil {
		return
	}

	comparison.addRow(a.app.settle(a.provider))
	comparison.Rates = append(comparison.Rates, a.app.rates()...)
	for _, id := range inApp {
		comparison.statuses[resourceKey{provider: a.provider, id: id}] = a.app.statusOf(a.byID[id].runs)
	}
}
