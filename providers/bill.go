package providers

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/bills"
)

// Biller is a Provider that can read its cloud's bill.
type Biller interface {
	// Bill returns parts that together cover at least the time from one UTC midnight up to now, the latest first.
	// An Unauthorized refusal, from Bill or from reading a part, means that a right, a plan or a setting is missing.
	// That must not keep the provider from launching.
	Bill(ctx context.Context, install string, from, now time.Time) ([]BillPart, error)
}

// BillPart is read and stored as a whole. It replaces the days of its window in the ledger.
type BillPart struct {
	BillWindow
	Read bills.Reading
}

// BillWindow starts at a UTC midnight.
type BillWindow struct {
	From time.Time
	To   time.Time
}

// BillWindows cuts the time from a midnight to the end of the current hour into windows of some days, the latest first.
func BillWindows(from, now time.Time, days int) []BillWindow {
	end := now.Truncate(time.Hour).Add(time.Hour)
	var windows []BillWindow
	for start := from; start.Before(end); start = start.AddDate(0, 0, days) {
		window := BillWindow{From: start, To: start.AddDate(0, 0, days)}
		if window.To.After(end) {
			window.To = end
		}
		windows = append([]BillWindow{window}, windows...)
	}
	return windows
}
