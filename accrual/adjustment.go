package accrual

import (
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

// adjustedMonths cuts an adjustment into the billing months of the time that it adds or takes back.
// The length of each part is what its cost pays for, also where only the rate was wrong. It is negative if the cost is.
func (c Charge) adjustedMonths() []Charge {
	if !c.Rate.Priced() || c.Cost == 0 {
		return []Charge{c}
	}

	// Closed periods have charged a run from its start, so what they got wrong lies at its end.
	end := c.Span.To
	length := timeBought(c.Cost, c.Rate)
	rest := c
	rest.Span = Span{From: later(c.Span.From, end.Add(-length)), To: end}
	if c.Cost < 0 {
		rest.Span = Span{From: end, To: end.Add(-length)}
	}

	var parts []Charge
	for {
		cut := billingPeriod(rest.Span.From).To
		if !cut.Before(rest.Span.To) {
			rest.Length = timeBought(rest.Cost, c.Rate)
			return append(parts, rest)
		}

		part := rest
		part.Span.To = cut
		part.Length = cut.Sub(part.Span.From)
		part.Cost = c.Rate.For(part.Length)
		if c.Cost < 0 {
			part.Length = -part.Length
			part.Cost = -part.Cost
		}
		parts = append(parts, part)
		rest.Span.From = cut
		rest.Cost -= part.Cost
	}
}

// timeBought is the inverse of Rate.For, to the ledger's whole milliseconds.
func timeBought(cost catalog.Money, rate catalog.Rate) time.Duration {
	return time.Duration(float64(cost) / float64(rate) * float64(time.Hour)).Round(time.Millisecond)
}

// correctsEarlierMonth reports whether a part of an adjustment is for a billing month before the one that it is reported in.
func (c Charge) correctsEarlierMonth() bool {
	return c.Adjustment && c.Span.From.Before(c.reportingMonth().From)
}

// reportingMonth is the billing month in which the period that reports an adjustment ends.
func (c Charge) reportingMonth() Period {
	return billingPeriod(c.ReportedIn.To.Add(-time.Nanosecond))
}
