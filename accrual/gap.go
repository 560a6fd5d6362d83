package accrual

import (
	"context"
	"database/sql"
	"time"
)

// Gap is a time for which runs that ended may be missing, because the ledger was lost, replaced or restored.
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
	err := v.eachRow(scan, query, spanArguments(span)...)
	return gaps, err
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
