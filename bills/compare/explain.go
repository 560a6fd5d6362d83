package compare

import (
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

const (
	// A difference in rate up to this part of an amount is only the bill's rounding.
	roundingShare = 2000
	// What an inferred rate leaves over up to this part is only the error of that inference.
	floatErrorShare = 1_000_000
)

// explainMain gives causes to the charges for a machine's or a volume's own time.
func (r *resource) explainMain(charges []charge) {
	var unmeasured []charge
	for _, current := range charges {
		if current.Length > 0 {
			r.explainMeasured(current)
			continue
		}

		difference := current.amount - current.estimate
		cause, isSpecial := specialCause(current)
		switch {
		case difference < 0 && r.mayGrow(current):
			r.row.Causes[NotBilled] += difference
		case isSpecial:
			r.row.Causes[cause] += difference
		default:
			unmeasured = append(unmeasured, current)
		}
	}
	if len(unmeasured) > 0 {
		r.explainUnmeasured(unmeasured)
	}
}

// specialCause returns false for a charge that was billed at some rate.
func specialCause(current charge) (Cause, bool) {
	switch {
	case current.Kind == bills.CoveredMachine:
		return Commitment, true
	case current.Billed == 0:
		return Waived, true
	default:
		return None, false
	}
}

// mayGrow reports whether a line is in the bill's last hour, and its run went on. The cloud may not have counted all of that hour yet.
func (r *resource) mayGrow(current charge) bool {
	life := r.runs[len(r.runs)-1].life()
	return current.To.After(r.reach.lastStart) && life.To.After(current.To.Add(clockMargin))
}

// explainMeasured is for a line that says how long it pays for.
func (r *resource) explainMeasured(current charge) {
	length := current.Length
	if current.PerGPU {
		length /= time.Duration(max(current.run.machine.GPUs, 1))
	}
	rate := current.run.mainRate()
	atOurRate := cut(rate.For(length), current.spent, r.span)
	byLength := atOurRate - current.estimate
	byPrice := current.amount - atOurRate

	lengthCause := Length
	if byLength < 0 && r.mayGrow(current) {
		lengthCause = NotBilled
	}
	r.row.Causes[lengthCause] += byLength

	if cause, isSpecial := specialCause(current); isSpecial {
		r.row.Causes[cause] += byPrice
		return
	}
	r.addRate(current, current.Billed, length)
	if byPrice.Abs() <= atOurRate/roundingShare+rate.For(time.Millisecond) {
		r.row.Causes[Length] += byPrice
		return
	}
	r.row.Causes[Rate] += byPrice
}

// sums adds up charges.
type sums struct {
	amount   catalog.Money
	estimate catalog.Money
}

func (s *sums) add(current charge) {
	s.amount += current.amount
	s.estimate += current.estimate
}

func (s sums) difference() catalog.Money { return s.amount - s.estimate }

// explainUnmeasured is for lines that have only an amount. Those that a run filled from end to end show the
// rate, and the rest of the difference is then in the length. With no such line, the size of the difference decides.
func (r *resource) explainUnmeasured(charges []charge) {
	var all, filled sums
	for _, current := range charges {
		all.add(current)
		if current.run.Start.Before(current.From) && current.run.Through.After(current.To) {
			filled.add(current)
			r.addRate(current, current.Billed, current.Span.Length())
		}
	}

	var byRate catalog.Money
	switch {
	case filled.amount > 0 && filled.difference().Abs() <= filled.amount/roundingShare:
	case filled.amount > 0:
		byRate = catalog.Money(float64(all.amount) * float64(filled.difference()) / float64(filled.amount))
	default:
		r.addRateOfWholeRun(charges[0], all)
		if all.difference().Abs() > r.leeway(accrual.Span{From: charges[0].From, To: charges[len(charges)-1].To}) {
			byRate = all.difference()
		}
	}
	if byLength := all.difference() - byRate; byRate != 0 && byLength.Abs() <= all.amount/floatErrorShare {
		byRate = all.difference()
	}
	r.row.Causes[Rate] += byRate
	r.row.Causes[Length] += all.difference() - byRate
}

func (r *resource) leeway(billed accrual.Span) catalog.Money {
	var leeway catalog.Money
	for _, booked := range r.runs {
		leeway += booked.leeway(billed)
		if r.isVolume {
			// A cloud may round a volume's first and last hour up.
			leeway += booked.Rate.For(2 * time.Hour)
		}
	}
	return leeway
}
