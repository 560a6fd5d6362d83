// Package schedule reads the cron schedules and time zones that users write.
package schedule

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Zones must resolve on a host that has none.

	"github.com/robfig/cron/v3"
)

// zones has those that were loaded, by name. Each launch asks for those of its budgets, and to load one reads a file.
var zones sync.Map

// LoadZone returns an IANA time zone. It refuses Local, which differs by host.
func LoadZone(name string) (*time.Location, error) {
	if zone, loaded := zones.Load(name); loaded {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%q is not an IANA time zone such as Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// Parse reads a five-field cron expression, or a descriptor such as
// "@every 1m". The schedule follows the zone of the time given to its Next.
func Parse(text string) (cron.Schedule, error) {
	// The cron library panics on some schedules that name a zone.
	if strings.Contains(text, "TZ=") {
		return nil, fmt.Errorf("schedule %q: a schedule cannot name its own time zone", text)
	}

	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", text, err)
	}
	if schedule.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("schedule %q never fires", text)
	}
	return schedule, nil
}
