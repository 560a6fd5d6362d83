package compare

import (
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

const (
	// leakMargin is how far from every run a line must lie to be a leak. Nearer than that, it is a difference in length.
	leakMargin = time.Hour
	// clockMargin is how far a cloud's meter and its API may differ on the length of one run.
	clockMargin = 5 * time.Second
)

// part is one of those that a run's rate is made of.
type part int

const (
	// mainPart is the machine, or all of a volume.
	mainPart part = iota
	diskPart
	addressPart

	partCount
)

// run is what a comparison needs of an accrual.Run, which is several times as large.
type run struct {
	accrual.Billing
	disk    catalog.Rate
	address catalog.Rate
	// latest is Through, unless the end is unknown.
	latest  time.Time
	open    bool
	machine catalog.Machine
	// free means that the cloud's rules waive the machine.
	free bool
}

func newRun(booked accrual.Run) run {
	kept := run{
		Billing: booked.Billing,
		disk:    booked.Disk.Rate(),
		address: booked.Address.Rate(),
		latest:  booked.Through,
		open:    booked.Outcome == "",
		free:    isInterruptedInFirstHour(booked),
		machine: catalog.Machine{
			Provider:      booked.Provider,
			Region:        booked.Region,
			CapacityType:  booked.CapacityType,
			Accelerator:   booked.Shape.Accelerator.Type,
			AcceleratorID: booked.AcceleratorID,
			GPUs:          booked.GPUs(),
		},
	}
	if booked.Latest.After(booked.Through) {
		kept.latest = booked.Latest
	}
	return kept
}

// isInterruptedInFirstHour reports whether EC2 took a Spot instance back so early that it bills none of its time.
func isInterruptedInFirstHour(booked accrual.Run) bool {
	interrupted := booked.Provider == "aws" && booked.CapacityType == v1alpha1.Spot && booked.Outcome == v1alpha1.ReasonPreempted
	return interrupted && booked.Through.Sub(booked.Start) < time.Hour
}

// life is all the time for which the run may have been billed.
func (r run) life() accrual.Span {
	if r.open {
		return accrual.Span{From: r.Start, To: accrual.AllTime().To}
	}
	return accrual.Span{From: r.Start, To: r.latest}
}

func (r run) mainRate() catalog.Rate {
	return max(r.Rate-r.disk-r.address, 0)
}

// costIn prices both ends of the span from the run's start, so that parts and spans add up to the run's cost.
func (r run) costIn(which part, span accrual.Span) catalog.Money {
	if span.Length() <= 0 {
		return 0
	}
	return r.costBefore(which, span.To) - r.costBefore(which, span.From)
}

func (r run) costBefore(which part, moment time.Time) catalog.Money {
	whole := r.CostIn(accrual.Span{From: r.Start, To: moment})
	disk := whole.Share(r.disk, r.Rate)
	address := whole.Share(r.address, r.Rate)
	switch which {
	case diskPart:
		return disk
	case addressPart:
		return address
	default:
		return whole - disk - address
	}
}

// leeway is how much of a difference the run's length alone can account for, within a span that has been billed.
func (r run) leeway(span accrual.Span) catalog.Money {
	unknown := accrual.Span{From: r.Through, To: r.life().To}.Within(span)
	return r.mainRate().For(max(unknown.Length(), 0) + clockMargin)
}

func widened(span accrual.Span) accrual.Span {
	return accrual.Span{From: span.From.Add(-leakMargin), To: span.To.Add(leakMargin)}
}

// cut returns what falls in a span of an amount that was spent evenly over another.
func cut(amount catalog.Money, spent, span accrual.Span) catalog.Money {
	whole := spent.Length().Milliseconds()
	before := func(moment time.Time) catalog.Money {
		elapsed := moment.UnixMilli() - spent.From.UnixMilli()
		return amount.Fraction(min(max(elapsed, 0), whole), whole)
	}
	return before(span.To) - before(span.From)
}
