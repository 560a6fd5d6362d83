package accrual

import (
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

// Billing is all that a run's cost depends on.
type Billing struct {
	Rate  catalog.Rate
	Start time.Time
	// Through is the run's end if it has one, and else how far it is accrued.
	Through time.Time
	// Minimum is the least length that is billed. It falls due at Start.
	Minimum time.Duration
	// Prepaid is the time from Start that the Minimum of an earlier run on the same machine has paid for.
	Prepaid time.Duration
}

// billedBefore returns the length that is charged for before a moment, in the ledger's whole milliseconds.
func (b Billing) billedBefore(moment time.Time) time.Duration {
	start := b.Start.UnixMilli()
	if moment.UnixMilli() <= start {
		return 0
	}
	end := min(moment.UnixMilli(), b.Through.UnixMilli())
	elapsed := time.Duration(max(end-start, 0)) * time.Millisecond
	return max(elapsed-b.Prepaid, b.Minimum)
}

// CostIn returns the cost that falls in a span. It prices both ends of the span from the
// run's start, so that adjacent spans add up to the run's cost with nothing rounded away.
func (b Billing) CostIn(span Span) catalog.Money {
	return b.Rate.For(b.billedBefore(span.To)) - b.Rate.For(b.billedBefore(span.From))
}

// Charge is the part of a run that falls in a span.
type Charge struct {
	Run
	Span Span
	// Length is the time that is charged for, which a billing minimum can make longer than Span.
	Length time.Duration
	// Cost is zero when the run is unpriced.
	Cost catalog.Money
	// Estimated means that the run's end is unknown, and that this is its last part.
	Estimated bool
	// Doubt is how much more an estimated run cost if it ended as late as it can have.
	Doubt catalog.Money
	// Adjustment means that Cost corrects what closed periods charged. An adjustment has no Length.
	Adjustment bool
	// ReportedIn is the period that an adjustment is charged in.
	ReportedIn Span
}

// Charge cuts the run to a span.
func (r Run) Charge(span Span) Charge {
	from := later(r.Start, span.From)
	to := later(from, earlier(r.Through, span.To))
	charge := Charge{
		Run:       r,
		Span:      Span{From: from, To: to},
		Length:    r.billedBefore(span.To) - r.billedBefore(span.From),
		Cost:      r.CostIn(span),
		Estimated: !r.Latest.IsZero() && !r.Through.After(span.To),
	}

	if charge.Estimated {
		longest := r.Billing
		longest.Through = r.Latest
		charge.Doubt = longest.CostIn(Span{From: span.From, To: AllTime().To}) - charge.Cost
	}
	return charge
}

// Split cuts the charge into units of the calendar, such as days. endOfUnit returns the end of
// the unit that holds a time. The parts add up to the charge. An adjustment is not cut.
func (c Charge) Split(endOfUnit func(time.Time) time.Time) []Charge {
	if c.Adjustment {
		return []Charge{c}
	}

	var parts []Charge
	rest := c
	for {
		cut := endOfUnit(rest.Span.From)
		if !cut.Before(rest.Span.To) {
			return append(parts, rest)
		}

		part := c.Run.Charge(Span{From: rest.Span.From, To: cut})
		parts = append(parts, part)
		rest.Span.From = cut
		rest.Length -= part.Length
		rest.Cost -= part.Cost
	}
}

// GPUHours is the charge's length in hours, times the GPUs that it paid for.
func (c Charge) GPUHours() float64 {
	return c.Length.Hours() * float64(c.GPUs())
}

// GBMonths is the charge's length in months of 720 hours, times the size of its volume.
func (c Charge) GBMonths() float64 {
	return c.Length.Hours() * float64(c.Volume.SizeGB) / catalog.HoursPerMonth
}
