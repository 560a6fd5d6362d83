package accrual

import "time"

// Span is the time from From up to, but not including, To.
type Span struct {
	From time.Time
	To   time.Time
}

// AllTime returns a span that holds every run.
func AllTime() Span {
	return Span{From: time.Unix(0, 0), To: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Within returns the part of s that is in other. Its length is negative if there is none.
func (s Span) Within(other Span) Span {
	return Span{From: later(s.From, other.From), To: earlier(s.To, other.To)}
}

// Around returns the shortest span that holds both. The zero Span holds nothing.
func (s Span) Around(other Span) Span {
	if s.To.IsZero() {
		return other
	}
	if other.To.IsZero() {
		return s
	}
	return Span{From: earlier(s.From, other.From), To: later(s.To, other.To)}
}

// Overlaps reports whether the spans share any time.
func (s Span) Overlaps(other Span) bool {
	return s.From.Before(other.To) && other.From.Before(s.To)
}

// Length is the time from From to To.
func (s Span) Length() time.Duration {
	return s.To.Sub(s.From)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
