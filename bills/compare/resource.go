package compare

import (
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// resource compares the runs of one machine or one volume with its lines.
//
// Each line covers some of the runs' time, and its causes add up to its amount less the estimate of that time.
// What no line covers gets its cause in settle. So nothing is left over.
type resource struct {
	span  accrual.Span
	reach reach
	// runs is empty if the ledger has none near the lines. There can be several, such as a claim's and then an orphan's.
	runs     []run
	isVolume bool
	// besideMachine means that it has no run of its own, and seems to be the disk or the address of one.
	besideMachine bool

	row   Row
	rates []RateSample
	// covered has, for each part, the estimate of the time that lines cover, and where the last of those ends.
	covered   [partCount]catalog.Money
	coveredTo [partCount]time.Time
}

// charge is a line's part in the span.
type charge struct {
	accrual.BillLine
	// run is the one that the line is for, and spent is the time for which both lasted.
	run   run
	spent accrual.Span
	// amount is what is billed, and estimate is what the ledger has for the same time.
	amount   catalog.Money
	estimate catalog.Money
}

func (r *resource) addLines(lines []accrual.BillLine) {
	var main []charge
	for _, line := range merged(lines) {
		current, hasRun := r.chargeOf(line)
		r.row.BilledUSD += current.amount
		r.row.EffectiveUSD += cut(line.Effective, current.spent, r.span)

		which, isEstimated := r.partOf(line.Kind)
		switch {
		case line.Kind == bills.Credit:
			r.row.Causes[Waived] += current.amount
		case line.Kind == bills.Purchase:
			r.row.Causes[Commitment] += current.amount
		case r.besideMachine, !isEstimated && (hasRun || line.Recorded):
			r.row.Causes[Extra] += current.amount
		case !hasRun:
			r.row.addLeak(line.Within(r.span), current.amount, cut(line.Effective, current.spent, r.span))
		case which != mainPart:
			r.row.Causes[Extra] += current.amount - r.cover(which, line.Span)
		default:
			current.estimate = r.cover(mainPart, line.Span)
			main = append(main, current)
		}
	}
	r.explainMain(main)
}

// merged adds up a machine's sorted lines for the same time, such as a charge and its correction.
func merged(lines []accrual.BillLine) []accrual.BillLine {
	var sums []accrual.BillLine
	for _, line := range lines {
		if len(sums) == 0 || !isSameCharge(sums[len(sums)-1], line) {
			sums = append(sums, line)
			continue
		}
		sum := &sums[len(sums)-1]
		// A free line for as long as a paid one is for something that comes with the machine, and not for more of its time.
		comesWith := sum.Length == line.Length && (sum.Billed == 0) != (line.Billed == 0)
		if !comesWith {
			sum.Length += line.Length
		}
		sum.PerGPU = sum.PerGPU || line.PerGPU
		sum.Billed += line.Billed
		sum.Effective += line.Effective
	}
	return sums
}

func isSameCharge(a, b accrual.BillLine) bool {
	return a.Kind == bills.Machine && b.Kind == bills.Machine && a.From.Equal(b.From) && a.To.Equal(b.To)
}

// chargeOf reports whether any run is near the line.
func (r *resource) chargeOf(line accrual.BillLine) (charge, bool) {
	current := charge{BillLine: line, spent: line.Span}
	at := slices.IndexFunc(r.runs, func(booked run) bool { return widened(booked.life()).Overlaps(line.Span) })
	if at >= 0 {
		current.run = r.runs[at]
		life := r.runs[0].life().Around(r.runs[len(r.runs)-1].life())
		if shared := line.Within(life); shared.Length() >= time.Millisecond {
			current.spent = shared
		}
	}
	current.amount = cut(line.Billed, current.spent, r.span)
	return current, at >= 0
}

// partOf returns false for a kind that the ledger has no estimate of.
func (r *resource) partOf(kind bills.Kind) (part, bool) {
	switch {
	case kind.IsMachine(), kind == bills.Storage && r.isVolume:
		return mainPart, true
	case kind == bills.Storage:
		return diskPart, true
	case kind == bills.Address:
		return addressPart, true
	default:
		return mainPart, false
	}
}

// cover returns the estimate of the time in a line that no earlier line has covered.
func (r *resource) cover(which part, line accrual.Span) catalog.Money {
	fresh := line.Within(r.span).Within(accrual.Span{From: r.coveredTo[which], To: line.To})
	if line.To.After(r.coveredTo[which]) {
		r.coveredTo[which] = line.To
	}
	estimate := r.costIn(which, fresh)
	r.covered[which] += estimate
	return estimate
}

func (r *resource) costIn(which part, span accrual.Span) catalog.Money {
	var cost catalog.Money
	for _, booked := range r.runs {
		cost += booked.costIn(which, span)
	}
	return cost
}

// addLeak counts a charge that has no run. One that costs nothing is no leak.
func (row *Row) addLeak(span accrual.Span, billed, effective catalog.Money) {
	row.Causes[NoRun] += billed
	cost := max(billed, effective)
	if cost <= 0 {
		return
	}
	if row.Leak == nil {
		row.Leak = &Leak{}
	}
	whole := accrual.Span{From: row.Leak.From, To: row.Leak.To}.Around(span)
	*row.Leak = Leak{From: whole.From, To: whole.To, USD: row.Leak.USD + cost}
}

func (r *resource) hasMainLine() bool { return !r.coveredTo[mainPart].IsZero() }

// settle gives a cause to the time that no line covers.
func (r *resource) settle() accrual.BillStatus {
	for which := range partCount {
		estimate := r.costIn(which, r.span)
		r.row.LedgerUSD += estimate
		r.row.Causes[NotBilled] -= estimate - r.covered[which]
	}

	uncovered := r.costIn(mainPart, r.span) - r.covered[mainPart]
	cause, neverBilled := r.neverBilled(uncovered)
	r.row.Causes[NotBilled] += neverBilled
	r.row.Causes[cause] -= neverBilled

	switch {
	case !r.hasMainLine() && neverBilled == 0:
		return accrual.NotBilled
	case neverBilled < uncovered:
		return accrual.PartlyBilled
	default:
		return accrual.Billed
	}
}

// neverBilled returns how much of the main part's uncovered estimate will get no line, and why.
func (r *resource) neverBilled(uncovered catalog.Money) (Cause, catalog.Money) {
	last := r.runs[len(r.runs)-1]
	switch {
	case last.open:
		return NotBilled, 0
	case last.free && r.reach.hasHourOf(last.Through):
		return Waived, uncovered
	case !r.hasMainLine():
		return NotBilled, 0
	case uncovered <= last.mainRate().For(clockMargin):
		return Length, uncovered
	case r.reach.isSettled(last.Through):
		return Length, r.costIn(mainPart, accrual.Span{From: r.coveredTo[mainPart], To: r.span.To})
	default:
		return NotBilled, 0
	}
}
