package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/internal/schedule"
)

func TestAScheduleFiresInTheZoneOfTheGivenTime(t *testing.T) {
	berlin, err := schedule.LoadZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	// Daylight saving begins on the next day.
	saturdayNoon := time.Date(2026, 3, 28, 12, 0, 0, 0, berlin)

	for text, want := range map[string]string{
		"0 9 * * MON": "2026-03-30T09:00:00+02:00",
		"@daily":      "2026-03-29T00:00:00+01:00",
		"@every 1m":   "2026-03-28T12:01:00+01:00",
	} {
		parsed, err := schedule.Parse(text)
		if err != nil {
			t.Errorf("%q was refused: %v", text, err)
			continue
		}
		if got := parsed.Next(saturdayNoon).Format(time.RFC3339); got != want {
			t.Errorf("%q next fires at %s, want %s", text, got, want)
		}
	}
}

func TestABadScheduleIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":            "empty",
		"* * *":       "5 fields",
		"@often":      "unrecognized descriptor",
		"TZ=0":        "cannot name its own time zone",
		"CRON_TZ=UTC": "cannot name its own time zone",
		"0 0 30 2 *":  "never fires",
	} {
		_, err := schedule.Parse(text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", text, err, want)
		}
	}
}

func TestOnlyAnIANAZoneIsAccepted(t *testing.T) {
	for _, name := range []string{"Local", "Berlin", "+01:00"} {
		if zone, err := schedule.LoadZone(name); err == nil {
			t.Errorf("%q was read as %s", name, zone)
		}
	}
}
