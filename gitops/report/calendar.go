package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// maxYearsBack bounds the search for a period by its name.
const maxYearsBack = 10

// trigger says what started a pass.
type trigger int

const (
	// onSchedule reports a period at the schedule's first firing after its end.
	onSchedule trigger = iota
	// onDemand reports a period as soon as it has ended.
	onDemand
)

// calendar says which period a CostReport turns to next, and when. It goes by
// what is stored, so a firing that is missed or repeated changes nothing.
type calendar struct {
	kind     v1alpha1.Period
	schedule cron.Schedule
	// created is the CostReport's creation time. It and now are in the report's time zone.
	created time.Time
	now     time.Time
	// closed has the periods that the ledger has closed for this report, oldest first.
	closed []accrual.Closed
}

// unreported returns the first period that has not been published.
func (c calendar) unreported(last *v1alpha1.PublishedReport, trigger trigger) accrual.Period {
	if last == nil {
		return c.first(trigger)
	}
	return c.after(last.Period, last.End.Time)
}

// first returns where a CostReport with no last report starts. A new one starts with the period that it was
// created in, or with the one before if its first pass comes before that period ends. A CostReport
// that has lost its status goes on from the periods that the ledger has closed.
func (c calendar) first(trigger trigger) accrual.Period {
	period := c.periodAt(c.created)
	firesWithin := c.schedule.Next(c.created).Before(period.To)
	askedWithin := trigger == onDemand && c.now.Before(period.To)
	if firesWithin || askedWithin {
		period = period.Previous()
	}

	if closed, found := c.firstClosedAfter(period.From); found {
		return closed
	}
	if len(c.closed) > 0 {
		return periodOf(c.closed[len(c.closed)-1])
	}
	return period
}

// after returns the period that follows the named one. It begins exactly where
// that one ended, even if the time zone or the kind of period has changed since.
func (c calendar) after(name string, end time.Time) accrual.Period {
	if closed, found := c.firstClosedAfter(end); found {
		return closed
	}

	period := c.periodAt(end)
	for period.Name == name || c.isClosed(period.Name) {
		period = period.Next()
	}
	period.From = end.In(c.now.Location())
	return period
}

// current returns the period that is still open.
func (c calendar) current() accrual.Period {
	period := c.periodAt(c.now)
	if len(c.closed) == 0 {
		return period
	}
	if last := c.closed[len(c.closed)-1]; last.To.After(period.From) {
		return c.after(last.Name, last.To)
	}
	return period
}

// ended finds a period that has ended by its name. An empty name means the latest.
func (c calendar) ended(name string) (accrual.Period, error) {
	for _, closed := range c.closed {
		if closed.Name == name {
			return periodOf(closed), nil
		}
	}

	latest := c.periodAt(c.now).Previous()
	for period := latest; period.From.Year() > c.now.Year()-maxYearsBack; period = period.Previous() {
		if name == "" || name == period.Name {
			return period, nil
		}
	}
	return accrual.Period{}, fmt.Errorf("%q is not a period that has ended, such as %s", name, latest.Name)
}

// dueAt returns the schedule's first firing at or after a period's end, or after the CostReport's creation if that is later.
func (c calendar) dueAt(period accrual.Period) time.Time {
	if c.created.After(period.To) {
		return c.schedule.Next(c.created)
	}
	return c.schedule.Next(period.To.In(c.now.Location()).Add(-time.Second))
}

// isDue reports whether a period should be published now.
func (c calendar) isDue(period accrual.Period, trigger trigger) bool {
	if period.To.After(c.now) {
		return false
	}
	return trigger == onDemand || !c.dueAt(period).After(c.now)
}

func (c calendar) isClosed(name string) bool {
	return slices.ContainsFunc(c.closed, func(closed accrual.Closed) bool { return closed.Name == name })
}

// firstClosedAfter returns the oldest closed period that ends after a time.
func (c calendar) firstClosedAfter(t time.Time) (accrual.Period, bool) {
	for _, closed := range c.closed {
		if closed.To.After(t) {
			return periodOf(closed), true
		}
	}
	return accrual.Period{}, false
}

func (c calendar) periodAt(t time.Time) accrual.Period {
	return accrual.PeriodAt(c.kind, t.In(c.now.Location()))
}

func periodOf(closed accrual.Closed) accrual.Period {
	return accrual.Period{Name: closed.Name, Span: closed.Span}
}
