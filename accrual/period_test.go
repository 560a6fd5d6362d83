package accrual_test

import (
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

func TestPeriodsFollowTheWallClock(t *testing.T) {
	for _, tc := range []struct {
		kind  v1alpha1.Period
		zone  string
		day   string
		name  string
		from  string
		hours float64
	}{
		{v1alpha1.Weekly, "UTC", "2027-01-03", "2026-W53", "2026-12-28T00:00:00Z", 168},
		{v1alpha1.Weekly, "Europe/Berlin", "2026-03-29", "2026-W13", "2026-03-23T00:00:00+01:00", 167},
		{v1alpha1.Weekly, "Asia/Kolkata", "2026-12-21", "2026-W52", "2026-12-21T00:00:00+05:30", 168},
		{v1alpha1.Quarterly, "UTC", "2027-03-31", "2027-Q1", "2027-01-01T00:00:00Z", 90 * 24},
		{v1alpha1.Quarterly, "UTC", "2027-04-01", "2027-Q2", "2027-04-01T00:00:00Z", 91 * 24},
		{v1alpha1.Quarterly, "UTC", "2027-08-15", "2027-Q3", "2027-07-01T00:00:00Z", 92 * 24},
		{v1alpha1.Quarterly, "Europe/Berlin", "2026-12-31", "2026-Q4", "2026-10-01T00:00:00+02:00", 92*24 + 1},
		// Here daylight saving skipped the month's first midnight.
		{v1alpha1.Monthly, "America/Asuncion", "2023-10-15", "2023-10", "2023-10-01T01:00:00-03:00", 743},
	} {
		zone, err := schedule.LoadZone(tc.zone)
		ok(t, err)
		day, err := time.ParseInLocation(time.DateOnly, tc.day, zone)
		ok(t, err)
		p := accrual.PeriodAt(tc.kind, day)
		if p.Name != tc.name || p.From.Format(time.RFC3339) != tc.from || p.To.Sub(p.From).Hours() != tc.hours {
			t.Errorf("%s in %s is in %+v", tc.day, tc.zone, p)
		}
		if !p.Next().From.Equal(p.To) || !p.Previous().To.Equal(p.From) {
			t.Errorf("%+v does not touch %+v and %+v", p, p.Previous(), p.Next())
		}
	}
}
