package compare

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
)

const day = 24 * time.Hour

// join takes the ledger's resources one by one, and adds their rows to a comparison.
type join struct {
	view       accrual.View
	comparison *Comparison
	span       accrual.Span
	// runSpan is wider, as a line may reach out of the span and be for a run that lies outside it.
	runSpan accrual.Span

	// Both go by provider.
	reaches map[string]reach
	apps    map[string]*app
	// claimTagSince has the start of the first line in the span with a claim's tag, once a stray has needed it.
	claimTagSince *time.Time
	// err is the first that a visit has met.
	err error
}

// reach says how far a provider's bill has come. The zero value is for no bill.
type reach struct {
	lastStart time.Time
	// days has the Unix time of each that the bill has.
	days sets.Set[int64]
}

func (r reach) with(billed accrual.BillDay) reach {
	if r.days == nil {
		r.days = sets.New[int64]()
	}
	r.days.Insert(billed.From.Unix())
	if billed.LastStart.After(r.lastStart) {
		r.lastStart = billed.LastStart
	}
	return r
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

func newJoin(view accrual.View, comparison *Comparison) (*join, error) {
	span := comparison.query.Span
	j := &join{view: view, comparison: comparison, span: span, runSpan: span, reaches: map[string]reach{}, apps: map[string]*app{}}

	days, err := view.BillDays()
	if err != nil {
		return nil, err
	}
	for _, billed := range days {
		j.reaches[billed.Provider] = j.reaches[billed.Provider].with(billed)
		if billed.Overlaps(span) {
			j.runSpan = j.runSpan.Around(billed.Span)
		}
	}
	j.runSpan = widened(j.runSpan)

	bookedAt, err := view.BookedAt()
	if err != nil {
		return nil, err
	}
	appLines, err := view.AppLines(comparison.query.Provider, span)
	for provider, lines := range appLines {
		j.apps[provider] = newApp(span, bookedAt, lines)
	}
	return j, err
}

func (j *join) run() error {
	err := j.view.Resources(j.comparison.query.Provider, j.span, j.runSpan, j.visit)
	for _, provider := range slices.Sorted(maps.Keys(j.apps)) {
		j.comparison.addRow(j.apps[provider].settle(provider))
		j.comparison.addRates(j.apps[provider].rates())
	}
	return cmp.Or(err, j.err)
}

func (j *join) visit(found accrual.Resource) {
	if len(found.Runs) == 0 {
		for _, lines := range byBilledID(found.Lines) {
			j.addStray(found.Provider, lines)
		}
		return
	}

	last := found.Runs[len(found.Runs)-1]
	owner := j.newResource(found.Provider, last.InstanceID)
	owner.isVolume = last.IsVolume()
	owner.row.Workload = last.Dimension("workload")
	for _, booked := range found.Runs {
		owner.runs = append(owner.runs, newRun(booked))
	}

	if app := j.apps[found.Provider]; app != nil && len(found.Lines) == 0 && !last.IsVolume() && !last.SharedApp {
		app.addRuns(owner.runs)
		j.comparison.setStatus(found.ResourceKey, app.statusOf(owner.runs))
		return
	}
	for _, lines := range byBilledID(found.Lines) {
		if hasMachine(lines) {
			owner.row.ResourceID = cmp.Or(owner.row.ResourceID, lines[0].Resource)
		}
		owner.addLines(lines)
	}
	status := owner.settle()
	// A bill that has the disk in the machine's line gives causes that cancel out, and no difference to explain.
	if status == accrual.Billed && owner.row.Difference() == 0 && owner.row.Leak == nil {
		owner.row.Causes = Causes{}
	}
	j.comparison.setStatus(found.ResourceKey, status)
	j.comparison.addRates(owner.rates)
	j.comparison.addRow(owner.row)
}

func (j *join) newResource(provider, id string) *resource {
	return &resource{span: j.span, reach: j.reaches[provider], row: Row{Provider: provider, ResourceID: id}}
}

// addStray is for lines that have no run near them.
func (j *join) addStray(provider string, lines []accrual.BillLine) {
	stray := j.newResource(provider, lines[0].Resource)
	stray.besideMachine = j.isBesideMachine(provider, lines)
	stray.addLines(lines)
	j.comparison.addRow(stray.row)
}

// isBesideMachine reports whether lines that have only the install's tag may be for a root disk or an address. Those would
// have the claim's tag if the bill showed that. They live no longer than their machine, so one must have run for all their time.
func (j *join) isBesideMachine(provider string, lines []accrual.BillLine) bool {
	first := lines[0]
	last := lines[len(lines)-1]
	if first.Recorded || last.Claim != "" || hasMachine(lines) || j.showsClaimTags(last.From) {
		return false
	}
	had, err := j.view.HadMachine(provider, first.To.Add(leakMargin), last.From.Add(-leakMargin))
	j.err = cmp.Or(j.err, err)
	return had
}

func (j *join) showsClaimTags(moment time.Time) bool {
	if j.claimTagSince == nil {
		since, err := j.view.FirstClaimTag(j.span)
		j.err = cmp.Or(j.err, err)
		j.claimTagSince = &since
	}
	return !j.claimTagSince.IsZero() && !moment.Before(*j.claimTagSince)
}

// byBilledID cuts sorted lines wherever the id that the bill has for them changes.
func byBilledID(lines []accrual.BillLine) [][]accrual.BillLine {
	var groups [][]accrual.BillLine
	start := 0
	for i := range lines {
		if i == len(lines)-1 || lines[i+1].Resource != lines[i].Resource {
			groups = append(groups, lines[start:i+1])
			start = i + 1
		}
	}
	return groups
}

func hasMachine(lines []accrual.BillLine) bool {
	return slices.ContainsFunc(lines, func(line accrual.BillLine) bool { return line.Kind.IsMachine() })
}
