package host

import (
	"cmp"
	"iter"
	"time"
)

// Hours yields each clock hour in which something existed, with the time for which it did. An end of zero means that it still does.
func Hours(from, until time.Time) iter.Seq2[time.Time, time.Duration] {
	until = cmp.Or(until, time.Now())
	return func(yield func(time.Time, time.Duration) bool) {
		for at := from; !from.IsZero() && at.Before(until); {
			hour := at.UTC().Truncate(time.Hour)
			used := min(hour.Add(time.Hour).Sub(at), until.Sub(at))
			if !yield(hour, used) {
				return
			}
			at = at.Add(used)
		}
	}
}
