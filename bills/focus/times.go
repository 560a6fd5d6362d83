package focus

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// maxKnownTimes is more than the hours of a year.
	maxKnownTimes = 10_000
	firstYear     = 2000
	lastYear      = 2100
)

// order says how a file writes a date such as 9/1/2024.
type order int

const (
	unknownOrder order = iota
	dayFirst
	monthFirst
)

var (
	dateAndTime   = regexp.MustCompile(`^(.*?)(?:[T ,]+([0-9]{1,2}:[0-9]{2}.*))?$`)
	dateSeparator = regexp.MustCompile(`[-/., ]+`)
	space         = regexp.MustCompile(`[\s\p{Zs}]`)
)

// These have spaces for separators.
var (
	plainDates      = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06"}
	dayFirstDates   = []string{"2 1 2006", "2 1 06"}
	monthFirstDates = []string{"1 2 2006", "1 2 06"}
)

// timesOfDay have no spaces. A time with no zone is in UTC, as FOCUS has it.
var timesOfDay = []string{"15:04:05Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04Z07:00", "15:04:05", "15:04", "3:04:05PM", "3:04PM"}

// times reads the times of one file.
type times struct {
	order order
	// known spares the parsing, as a bill has few different times.
	known map[string]time.Time
}

// learnOrder goes by a billing period, which starts and ends on the first of a month.
func (t *times) learnOrder(start, end string) {
	if t.order != unknownOrder || !t.known[start].IsZero() {
		return
	}
	fits := func(order order) bool {
		from, fromOK := parseTime(start, order)
		to, toOK := parseTime(end, order)
		return fromOK && from.Day() == 1 && (!toOK || to.Day() == 1)
	}
	switch {
	case fits(dayFirst) && !fits(monthFirst):
		t.order = dayFirst
	case fits(monthFirst) && !fits(dayFirst):
		t.order = monthFirst
	}
}

func (t *times) parse(cell string) (time.Time, error) {
	if moment, known := t.known[cell]; known {
		return moment, nil
	}
	moment, err := t.choose(cell)
	if err != nil {
		return time.Time{}, err
	}
	if moment.Year() < firstYear || moment.Year() > lastYear {
		return time.Time{}, fmt.Errorf("%.40q is not in the years from %d to %d", cell, firstYear, lastYear)
	}

	if t.known == nil || len(t.known) >= maxKnownTimes {
		t.known = map[string]time.Time{}
	}
	t.known[strings.Clone(cell)] = moment
	return moment, nil
}

// choose reads a time in the file's order, and learns that from a date that has only one reading.
func (t *times) choose(cell string) (time.Time, error) {
	if cell == "" {
		return time.Time{}, errors.New("the cell is empty")
	}
	byDay, dayOK := parseTime(cell, dayFirst)
	byMonth, monthOK := parseTime(cell, monthFirst)
	dayOK = dayOK && t.order != monthFirst
	monthOK = monthOK && t.order != dayFirst

	switch {
	case dayOK && monthOK && byDay.Equal(byMonth):
		return byDay, nil
	case dayOK && monthOK:
		return time.Time{}, fmt.Errorf("%.40q is ambiguous: save the times as in 2026-12-25 08:00", cell)
	case dayOK:
		t.order = dayFirst
		return byDay, nil
	case monthOK:
		t.order = monthFirst
		return byMonth, nil
	default:
		return time.Time{}, fmt.Errorf("%.40q is not a time such as 2026-12-25T08:00:00Z", cell)
	}
}

func parseTime(cell string, order order) (time.Time, bool) {
	if moment, isSerial := parseSerial(cell); isSerial {
		return moment, true
	}
	parts := dateAndTime.FindStringSubmatch(cell)
	if parts == nil {
		return time.Time{}, false
	}

	layouts := monthFirstDates
	// A date that is written with dots never has the month's number first.
	if order == dayFirst || strings.Contains(parts[1], ".") {
		layouts = dayFirstDates
	}
	date, isDate := parseAny(dateSeparator.ReplaceAllString(parts[1], " "), append(layouts, plainDates...))
	if !isDate || parts[2] == "" {
		return date, isDate
	}

	written := strings.TrimSuffix(strings.ToUpper(space.ReplaceAllString(parts[2], "")), "UTC")
	timeOfDay, isTime := parseAny(written, timesOfDay)
	midnight := time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
	return date.Add(timeOfDay.Sub(midnight)), isTime
}

// parseSerial reads a spreadsheet's count of days since 30 December 1899.
func parseSerial(cell string) (time.Time, bool) {
	days, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	isSerial := err == nil && days >= 10_000 && days < 100_000
	if !isSerial {
		return time.Time{}, false
	}
	epoch := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	return epoch.Add(time.Duration(days * 24 * float64(time.Hour))).Round(time.Minute), true
}

func parseAny(text string, layouts []string) (time.Time, bool) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
