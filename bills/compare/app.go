package compare

import (
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// An hour's GPUs are a leak, and no wrong rate, if they cost more than leakFactor times the estimate.
// Each run near the hour adds startMargin of its time to that, as Modal may bill a sandbox from before its start.
const (
	leakFactor  = 2
	startMargin = 5 * time.Minute
)

// app compares all the machines of an install with the one sum that Modal bills for each hour.
type app struct {
	span accrual.Span
	// bookedAt is how far the ledger has all runs. It is zero if that is unknown.
	bookedAt time.Time
	// lastHour is the start of the latest line, and id is that line's. An App that was stopped comes back under another id.
	lastHour time.Time
	id       string
	// hours goes by the Unix time of each that has a line.
	hours map[int64]*appHour
	// estimate is that of all its runs in the span.
	estimate catalog.Money
}

// appHour is one hour's bill, and the runs in that hour.
type appHour struct {
	accrual.Span
	gpus catalog.Money
	cpu  catalog.Money

	// estimate is for the whole hour. Before and within are its parts before the span, and in the span.
	estimate catalog.Money
	before   catalog.Money
	within   catalog.Money
	leeway   catalog.Money
	margin   catalog.Money
	// nearRun is also set by a run just outside the hour, for which Modal may have built an image.
	nearRun bool
	// runsOn means that a run lasted beyond the hour.
	runsOn bool
	// gpuTime is summed over the GPUs of the runs, by a machine with one such GPU.
	gpuTime map[catalog.Machine]time.Duration
	// These mean that a run's price is unknown, or its end.
	unpriced   bool
	endInDoubt bool
}

// newApp takes the lines by their start.
func newApp(span accrual.Span, bookedAt time.Time, lines []accrual.BillLine) *app {
	last := lines[len(lines)-1]
	a := &app{span: span, bookedAt: bookedAt, lastHour: last.From, id: last.Resource, hours: map[int64]*appHour{}}
	for _, line := range lines {
		hour := a.hours[line.From.Unix()]
		if hour == nil {
			hour = &appHour{Span: line.Span, gpuTime: map[catalog.Machine]time.Duration{}}
			a.hours[line.From.Unix()] = hour
		}
		if line.Kind == bills.AppCPU {
			hour.cpu += line.Billed
			continue
		}
		hour.gpus += line.Billed
	}
	return a
}

// hoursNear returns the billed hours in which a run may have cost anything.
func (a *app) hoursNear(booked run) []*appHour {
	near := widened(booked.life()).Within(widened(a.span))
	var hours []*appHour
	for start := near.From.Truncate(time.Hour); start.Before(near.To) && !start.After(a.lastHour); start = start.Add(time.Hour) {
		if hour := a.hours[start.Unix()]; hour != nil {
			hours = append(hours, hour)
		}
	}
	return hours
}

func (a *app) addRuns(runs []run) {
	for _, booked := range runs {
		a.estimate += booked.CostIn(a.span)
		for _, hour := range a.hoursNear(booked) {
			hour.addRun(booked, a.span)
		}
	}
}

func (h *appHour) addRun(booked run, span accrual.Span) {
	h.nearRun = true
	h.leeway += booked.leeway(h.Span)
	h.margin += booked.Rate.For(startMargin)
	if !booked.life().Overlaps(h.Span) {
		return
	}
	h.estimate += booked.costIn(mainPart, h.Span)
	h.before += booked.costIn(mainPart, accrual.Span{From: h.From, To: span.From})
	h.within += booked.costIn(mainPart, h.Within(span))
	h.runsOn = h.runsOn || booked.life().To.After(h.To)
	h.unpriced = h.unpriced || !booked.Rate.Priced()
	h.endInDoubt = h.endInDoubt || booked.latest.After(booked.Through)

	if oneGPU := booked.machine; oneGPU.GPUs > 0 {
		oneGPU.GPUs = 1
		ran := accrual.Span{From: booked.Start, To: booked.Through}.Within(h.Span)
		h.gpuTime[oneGPU] += max(ran.Length(), 0) * time.Duration(booked.machine.GPUs)
	}
}

// billedIn shares the hour's bill out as the estimate is shared, or else evenly.
func (h *appHour) billedIn(span accrual.Span) catalog.Money {
	billed := h.gpus + h.cpu
	if h.estimate == 0 {
		return cut(billed, h.Span, span)
	}
	return billed.Fraction(int64(h.before+h.within), int64(h.estimate)) - billed.Fraction(int64(h.before), int64(h.estimate))
}

// cause is that of the hour's whole difference, as the bill says nothing of single machines.
func (a *app) cause(h *appHour) Cause {
	difference := h.gpus + h.cpu - h.estimate
	ledgerIsBehind := !a.bookedAt.IsZero() && h.To.After(a.bookedAt)
	// With no CPU, the bill does not tell the GPUs apart.
	tooManyGPUs := h.cpu > 0 && !h.unpriced && h.gpus > leakFactor*(h.estimate+h.leeway)+h.margin

	switch {
	case difference > 0 && ledgerIsBehind:
		return Length
	case !h.nearRun, tooManyGPUs:
		return NoRun
	case h.estimate == 0 && h.gpus == 0:
		return Extra
	case difference.Abs() <= h.leeway:
		return Length
	case difference < 0 && h.runsOn && h.From.Equal(a.lastHour):
		return NotBilled
	case h.estimate == 0 && !h.unpriced:
		return Length
	default:
		return Rate
	}
}

func (a *app) settle(provider string) Row {
	row := Row{Provider: provider, ResourceID: a.id, Totals: Totals{LedgerUSD: a.estimate, Causes: Causes{NotBilled: -a.estimate}}}
	for _, hour := range a.hours {
		billed := hour.billedIn(a.span)
		row.BilledUSD += billed
		row.EffectiveUSD += billed
		row.Causes[NotBilled] += hour.within

		difference := billed - hour.within
		cause := a.cause(hour)
		if cause == NoRun {
			row.addLeak(hour.Within(a.span), difference, difference)
			continue
		}
		row.Causes[cause] += difference
	}
	return row
}

func (a *app) statusOf(runs []run) accrual.BillStatus {
	var estimate, covered catalog.Money
	for _, booked := range runs {
		estimate += booked.costIn(mainPart, a.span)
		for _, hour := range a.hoursNear(booked) {
			covered += booked.costIn(mainPart, hour.Within(a.span))
		}
	}
	switch covered {
	case 0:
		return accrual.NotBilled
	case estimate:
		return accrual.BilledInApp
	default:
		return accrual.PartlyBilled
	}
}

// rates has a sample for the hours in which only one type of GPU ran, in one region.
func (a *app) rates() []RateSample {
	var samples []RateSample
	for _, start := range slices.Sorted(maps.Keys(a.hours)) {
		hour := a.hours[start]
		// An hour with no CPU is from a bill that does not tell the GPUs apart.
		if len(hour.gpuTime) != 1 || hour.endInDoubt || hour.cpu == 0 || hour.gpus <= 0 || hour.From.Equal(a.lastHour) {
			continue
		}
		for machine, length := range hour.gpuTime {
			if length < minInferredLength {
				continue
			}
			samples = appendSample(samples, RateSample{
				Machine:  machine,
				GPUsOnly: true,
				Day:      hour.From.Truncate(day),
				Length:   length,
				Billed:   hour.gpus,
				// The ledger has one rate for all of a sandbox.
				Estimate: hour.estimate - hour.cpu,
			})
		}
	}
	return samples
}
