package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// spanFlags choose the time that a command is about.
type spanFlags struct {
	from string
	to   string
	zone string
}

func newSpanFlags(cmd *cobra.Command) *spanFlags {
	f := &spanFlags{}
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "the first moment to count: a date or an RFC 3339 time")
	flags.StringVar(&f.to, "to", "", "the first moment not to count")
	flags.StringVar(&f.zone, "time-zone", "UTC", "the IANA zone of dates and days")
	return f
}

// span returns the time between --from and --to, and its zone. An end that is not given is open.
func (f *spanFlags) span() (accrual.Span, *time.Location, error) {
	zone, err := schedule.LoadZone(f.zone)
	if err != nil {
		return accrual.Span{}, nil, fmt.Errorf("--time-zone: %w", err)
	}
	always := accrual.AllTime()
	from, fromErr := parseTimeFlag("--from", f.from, zone, always.From)
	to, toErr := parseTimeFlag("--to", f.to, zone, always.To)
	if err := errors.Join(fromErr, toErr); err != nil {
		return accrual.Span{}, nil, err
	}

	if !from.Before(to) {
		return accrual.Span{}, nil, errors.New("--from must be before --to, which is itself not counted")
	}
	return accrual.Span{From: from, To: to}, zone, nil
}

// parseTimeFlag reads an RFC 3339 time, or a date, which stands for that day's first moment in the zone.
func parseTimeFlag(flag, text string, zone *time.Location, fallback time.Time) (time.Time, error) {
	if text == "" {
		return fallback, nil
	}

	// Daylight saving time can skip a day's midnight, so the start of the day is found from noon.
	if noon, err := time.ParseInLocation(time.DateOnly+" 15", text+" 12", zone); err == nil {
		dayBefore := noon.AddDate(0, 0, -1)
		return accrual.NextDay(dayBefore), nil
	}

	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, fmt.Errorf(
			"%s: %q is neither a date such as 2026-12-25 nor a time such as 2026-12-25T08:00:00+01:00", flag, text)
	}
	return moment, nil
}
