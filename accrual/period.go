package accrual

import (
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// Span is the time from From up to, but not including, To.
type Span struct{ From, To time.Time }

// Within returns the part of s that is in other. Its length is negative if there is none.
func (s Span) Within(other Span) Span {
	return Span{later(s.From, other.From), earlier(s.To, other.To)}
}

// Length is the time from From to To.
func (s Span) Length() time.Duration { return s.To.Sub(s.From) }

// AllTime returns a span that holds every run.
func AllTime() Span {
	return Span{From: time.Unix(0, 0), To: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Period is one week or month on the wall clock of a time zone.
type Period struct {
	// Name is as in 2026-W52 or 2026-12.
	Name string
	Span
	kind v1alpha1.Period
}

// PeriodAt returns the period that holds t, in t's time zone.
func PeriodAt(kind v1alpha1.Period, t time.Time) Period {
	year, month, day := t.Date()
	if kind == v1alpha1.Monthly {
		return Period{t.Format("2006-01"), Span{midnight(year, month, 1, t.Location()), midnight(year, month+1, 1, t.Location())}, kind}
	}
	monday := day - (int(t.Weekday())+6)%7
	isoYear, week := t.ISOWeek()
	span := Span{midnight(year, month, monday, t.Location()), midnight(year, month, monday+7, t.Location())}
	return Period{fmt.Sprintf("%d-W%02d", isoYear, week), span, kind}
}

// midnight is a day's first moment, also where daylight saving skips 00:00.
func midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Hour() > 12 {
		_, t = t.ZoneBounds()
	}
	return t
}

// NextDay returns the first moment of the day after t's, in t's time zone.
func NextDay(t time.Time) time.Time { return midnight(t.Year(), t.Month(), t.Day()+1, t.Location()) }

// BudgetPeriod returns the period of a budget that holds t.
func BudgetPeriod(budget *v1alpha1.Budget, t time.Time) (Period, error) {
	zone, err := schedule.LoadZone(budget.TimeZone)
	if err != nil {
		return Period{}, fmt.Errorf("budget.timeZone: %w", err)
	}
	return PeriodAt(budget.Period, t.In(zone)), nil
}

// Next returns the period after p.
func (p Period) Next() Period { return PeriodAt(p.kind, p.To) }

// Previous returns the period before p.
func (p Period) Previous() Period {
	// From may have been moved, to meet a period in another zone.
	return PeriodAt(p.kind, PeriodAt(p.kind, p.To.Add(-time.Second)).From.Add(-time.Second))
}
