package accrual

import (
	"maps"
	"slices"
	"time"
)

// Filter picks the charges, or the parts of them, that have one of the listed values in each of some dimensions.
type Filter struct {
	// Values goes by the names that a Breakdown takes.
	Values map[string][]string
	// Zone is the time zone of days, weeks and months. Nil means UTC.
	Zone *time.Location
}

// Apply returns a function that calls visit with what the filter picks of a charge.
func (f Filter) Apply(visit func(Charge)) func(Charge) {
	dimensions := slices.Collect(maps.Keys(f.Values))
	return func(charge Charge) {
		var picked []Charge
		for _, part := range charge.splitBy(dimensions, f.Zone) {
			if f.picks(part) {
				picked = appendJoined(picked, part)
			}
		}
		for _, part := range picked {
			visit(part)
		}
	}
}

func (f Filter) picks(part Charge) bool {
	for name, values := range f.Values {
		if !slices.Contains(values, part.valueOf(name, f.Zone)) {
			return false
		}
	}
	return true
}

// appendJoined makes one charge again of two parts that meet, so that a run over two days that are both picked counts once.
func appendJoined(parts []Charge, next Charge) []Charge {
	last := len(parts) - 1
	if last < 0 || !parts[last].Span.To.Equal(next.Span.From) {
		return append(parts, next)
	}
	next.Span.From = parts[last].Span.From
	next.Length += parts[last].Length
	next.Cost += parts[last].Cost
	parts[last] = next
	return parts
}
