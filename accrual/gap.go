package accrual

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

// Gap is a time for which runs that ended may be missing, because the ledger or its log was lost, replaced or restored.
type Gap struct {
	// From is zero if any run that ended before To may be missing.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to"`
	// Acknowledged means that budgets go by what the ledger does have.
	Acknowledged bool `json:"acknowledged"`
}

func (g Gap) String() string {
	const layout = "2006-01-02 15:04 MST"
	if g.From.IsZero() {
		return "the ledger may lack runs that ended before " + g.To.Format(layout)
	}
	return "the ledger may lack runs that ended between " + g.From.Format(layout) + " and " + g.To.Format(layout)
}

// Gaps returns the gaps that overlap a span, oldest first. The list is never nil, so its JSON is never null.
func (v View) Gaps(span Span) ([]Gap, error) {
	const query = "SELECT start_at, end_at, acknowledged FROM gaps WHERE start_at < :to AND end_at > :from ORDER BY end_at"

	gaps := []Gap{}
	scan := func(rows *sql.Rows) error {
		var gap Gap
		if err := rows.Scan((*unixMillis)(&gap.From), (*unixMillis)(&gap.To), &gap.Acknowledged); err != nil {
			return err
		}
		gaps = append(gaps, gap)
		return nil
	}
	if err := v.eachRow(scan, query, spanArguments(span)...); err != nil {
		return gaps, err
	}

	unrecorded, err := v.loss(v.receipt)
	if err != nil || unrecorded == nil || !unrecorded.From.Before(span.To) || !unrecorded.To.After(span.From) {
		return gaps, err
	}
	// A restore, or the cluster's marker, may have recorded the same loss already.
	same := slices.IndexFunc(gaps, func(gap Gap) bool { return !gap.Acknowledged && gap.From.Equal(unrecorded.From) })
	if same < 0 {
		return append(gaps, *unrecorded), nil
	}
	gaps[same].To = later(gaps[same].To, unrecorded.To)
	return gaps, nil
}

// UnacknowledgedGaps returns those that still hold budgets, oldest first.
func (v View) UnacknowledgedGaps() ([]Gap, error) {
	gaps, err := v.Gaps(AllTime())
	return slices.DeleteFunc(gaps, func(gap Gap) bool { return gap.Acknowledged }), err
}

// recordGap extends an open gap with the same start, because the receipt and the marker can both show one loss.
func (v View) recordGap(from, to time.Time) error {
	const extend = "UPDATE gaps SET end_at = MAX(end_at, ?) WHERE start_at = ? AND NOT acknowledged RETURNING end_at"
	extended, err := queryColumn[int64](v, extend, unixMillis(to), unixMillis(from))
	if err != nil || len(extended) > 0 {
		return err
	}
	return v.exec("INSERT INTO gaps (start_at, end_at) VALUES (?, ?)", unixMillis(from), unixMillis(to))
}

func (v View) recordGapSinceLastPass(now time.Time) error {
	var lastPass time.Time
	if err := v.queryRow("SELECT MIN(accrued_at, booked_at) FROM ledger").Scan((*unixMillis)(&lastPass)); err != nil {
		return err
	}
	return v.recordGap(earlier(lastPass, now), now)
}

// AcknowledgeGaps lets budgets go on in spite of the gaps so far, and returns how many those were.
func (l *Ledger) AcknowledgeGaps(ctx context.Context) (int64, error) {
	var count int64
	err := l.write(ctx, func(v View) error {
		result, err := v.tx.ExecContext(ctx, "UPDATE gaps SET acknowledged = 1 WHERE NOT acknowledged")
		if err != nil {
			return err
		}
		count, err = result.RowsAffected()
		return err
	})
	return count, err
}
