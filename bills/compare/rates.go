package compare

import (
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

// minInferredLength is how long a run must be for its bill to show its rate, if the bill has no lengths.
// An error of half a minute in the ledger's length is then under 2%.
const minInferredLength = 30 * time.Minute

// RateSample is what one machine was billed on one UTC day, for a length that is beyond doubt.
type RateSample struct {
	Machine catalog.Machine
	// GPUsOnly means that Billed leaves out the CPU and the memory.
	GPUsOnly bool
	Day      time.Time
	Length   time.Duration
	Billed   catalog.Money
	// Estimate is the price of that length at the rate in the ledger.
	Estimate catalog.Money
}

func (r *resource) addRate(current charge, billed catalog.Money, length time.Duration) {
	if r.isVolume || billed <= 0 || length <= 0 {
		return
	}
	r.rates = appendSample(r.rates, RateSample{
		Machine:  current.run.machine,
		Day:      current.From.Truncate(day),
		Length:   length,
		Billed:   billed,
		Estimate: current.run.mainRate().For(length),
	})
}

// addRateOfWholeRun goes by the ledger's length, if the lines are for all of one run whose end is known.
func (r *resource) addRateOfWholeRun(first charge, all sums) {
	booked := first.run
	length := booked.Through.Sub(booked.Start)
	exact := len(r.runs) == 1 && !booked.open && booked.latest.Equal(booked.Through)
	if exact && length >= minInferredLength && all.estimate == booked.costBefore(mainPart, booked.Through) {
		r.addRate(first, all.amount, length)
	}
}

// appendSample adds to the last sample, if that is for the same machine and day.
func appendSample(samples []RateSample, next RateSample) []RateSample {
	if len(samples) == 0 {
		return append(samples, next)
	}
	last := &samples[len(samples)-1]
	if last.Machine != next.Machine || !last.Day.Equal(next.Day) {
		return append(samples, next)
	}
	last.Billed += next.Billed
	last.Estimate += next.Estimate
	last.Length += next.Length
	return samples
}
