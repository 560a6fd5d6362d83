package accrual

import (
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// Period is one ISO week, one month or one quarter, on the wall clock of a time zone.
type Period struct {
	// Name is as in 2026-W52, 2026-12 or 2026-Q4.
	Name string
	Span
	kind v1alpha1.Period
}

// PeriodAt returns the period that holds t, in t's time zone.
func PeriodAt(kind v1alpha1.Period, t time.Time) Period {
	year, month, day := t.Date()
	zone := t.Location()

	if kind == v1alpha1.Monthly {
		return Period{
			Name: t.Format("2006-01"),
			Span: Span{From: startOfDay(year, month, 1, zone), To: startOfDay(year, month+1, 1, zone)},
			kind: kind,
		}
	}

	if kind == v1alpha1.Quarterly {
		first := month - (month-time.January)%3
		return Period{
			Name: fmt.Sprintf("%d-Q%d", year, first/3+1),
			Span: Span{From: startOfDay(year, first, 1, zone), To: startOfDay(year, first+3, 1, zone)},
			kind: kind,
		}
	}

	daysSinceMonday := (int(t.Weekday()) + 6) % 7
	monday := day - daysSinceMonday
	isoYear, isoWeek := t.ISOWeek()
	return Period{
		Name: fmt.Sprintf("%d-W%02d", isoYear, isoWeek),
		Span: Span{From: startOfDay(year, month, monday, zone), To: startOfDay(year, month, monday+7, zone)},
		kind: kind,
	}
}

// BudgetPeriod returns the period of a budget that holds t.
func BudgetPeriod(budget *v1alpha1.Allowance, t time.Time) (Period, error) {
	zone, err := schedule.LoadZone(budget.TimeZone)
	if err != nil {
		return Period{}, fmt.Errorf("the budget's timeZone: %w", err)
	}
	return PeriodAt(budget.Period, t.In(zone)), nil
}

// Next returns the period after p.
func (p Period) Next() Period {
	return PeriodAt(p.kind, p.To)
}

// Previous returns the period before p.
func (p Period) Previous() Period {
	// A report may have moved p.From to meet a period in another time zone, so the start is taken from p.To.
	start := PeriodAt(p.kind, p.To.Add(-time.Second)).From
	return PeriodAt(p.kind, start.Add(-time.Second))
}

// NextDay returns the first moment of the day after t's, in t's time zone.
func NextDay(t time.Time) time.Time {
	return startOfDay(t.Year(), t.Month(), t.Day()+1, t.Location())
}

// startOfDay returns a day's first moment, also where daylight saving skips 00:00.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if midnight.Hour() <= 12 {
		return midnight
	}
	// There was no 00:00, and time.Date chose the evening before. The day begins when the clocks change.
	_, change := midnight.ZoneBounds()
	return change
}
