package machine

import (
	"cmp"
	"time"
)

// History is when one manager process has heard from the provider about one instance.
// It is not stored. A new process starts from zero, which only makes Next more careful.
type History struct {
	// FoundAt is when the provider last showed the instance.
	FoundAt time.Time
	// FirstMissAt and LastMissAt are the first and the last "not found" since then.
	FirstMissAt time.Time
	LastMissAt  time.Time
	// LongestSilence is the longest time between two of those answers.
	LongestSilence time.Duration
	// MissingSince is the start of the settle window: the first "not found" since the last error.
	MissingSince time.Time

	// TerminateAccepted means that the provider has accepted this process's last request for the instance's end.
	TerminateAccepted bool
	// ProviderError is the first error of the present outage. To show each later one would cost a write.
	ProviderError string
}

func (h *History) note(answer Answer, now time.Time) {
	switch answer.Kind {
	case Unasked:
	case Listed, Found:
		*h = History{FoundAt: now, TerminateAccepted: h.TerminateAccepted, ProviderError: h.ProviderError}
	case NotFound:
		if !h.LastMissAt.IsZero() {
			h.LongestSilence = max(h.LongestSilence, now.Sub(h.LastMissAt))
		}
		h.FirstMissAt = cmp.Or(h.FirstMissAt, now)
		h.LastMissAt = now
		h.MissingSince = cmp.Or(h.MissingSince, now)
	case Failed:
		// An error does not mean that the instance is gone, so the settle window starts again.
		h.MissingSince = time.Time{}
	}
}
