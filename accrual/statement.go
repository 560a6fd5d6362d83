package accrual

import (
	"database/sql"

	"github.com/nebula-gitops/nebula/catalog"
)

// Statement is what a report charges for a period.
type Statement struct {
	// Charges has the period's own charges, oldest first, and then the adjustments to closed periods.
	Charges []Charge
	Total   catalog.Money

	span Span
	// closed has the periods that the report closed before this one.
	closed    []Closed
	lastRunID int64
	// reported has, by run id, what the report will have charged in all for each run that
	// can still change. It is stored when the period closes, to work out later adjustments.
	reported map[int64]catalog.Money
}

// Statement returns a span's charges, with an adjustment for all that was learnt too
// late for the report's closed periods.
func (v View) Statement(report string, span Span) (Statement, error) {
	closed, err := v.Closed(report)
	if err != nil {
		return Statement{}, err
	}
	lastRunID, err := v.lastRunID()
	if err != nil {
		return Statement{}, err
	}

	statement := Statement{span: span, closed: closed, lastRunID: lastRunID, reported: map[int64]catalog.Money{}}
	if err := v.Charges(span, statement.addCharge); err != nil {
		return Statement{}, err
	}
	if err := statement.addAdjustments(v, report); err != nil {
		return Statement{}, err
	}
	return statement, nil
}

func (s *Statement) addCharge(charge Charge) {
	s.Charges = append(s.Charges, charge)
	s.Total += charge.Cost
	if !charge.final() && !charge.Adjustment {
		s.reported[charge.id] += charge.Cost
	}
}

// addAdjustments looks again at the runs that closed periods may have charged wrongly: those
// that were booked after the last close, and those that could still change at that time.
func (s *Statement) addAdjustments(v View, report string) error {
	if len(s.closed) == 0 {
		return nil
	}
	alreadyReported, err := v.reportedCosts(report)
	if err != nil {
		return err
	}

	const where = `id IN (
		SELECT id FROM runs WHERE id > ? AND started_at < ?
		UNION SELECT run FROM reported WHERE report = ?
	) ORDER BY started_at, id`
	lastClosed := s.closed[len(s.closed)-1]
	adjust := func(run Run) { s.adjust(run, alreadyReported[run.id]) }
	return v.eachShownRun(adjust, where, lastClosed.lastRunID, lastClosed.To.UnixMilli(), report)
}

// adjust charges the difference between what a run cost in the closed periods and what they reported for it.
func (s *Statement) adjust(run Run, alreadyReported catalog.Money) {
	due := run.costInAll(s.closed)
	if !run.final() {
		s.reported[run.id] += due
	}

	lastClosed := s.closed[len(s.closed)-1]
	closedSpan := Span{From: s.closed[0].From, To: lastClosed.To}
	adjustment := run.Charge(closedSpan)
	adjustment.Adjustment = true
	adjustment.ReportedIn = s.span
	adjustment.Cost = due - alreadyReported
	adjustment.Length = 0
	if !run.final() {
		// The end may yet become known, so the doubt is not reported now.
		adjustment.Estimated = false
		adjustment.Doubt = 0
	}

	// An unknown end or a missing price is listed even at no cost, if no other period has listed it or will.
	newAndUnpriced := run.id > lastClosed.lastRunID && !run.Priced()
	ranSinceFirstPeriod := run.Started && !run.Through.Before(closedSpan.From)
	noteworthy := ranSinceFirstPeriod && (adjustment.Estimated || newAndUnpriced)
	if adjustment.Cost != 0 || noteworthy {
		s.addCharge(adjustment)
	}
}

// reportedCosts returns, by run id, what a report's closed periods have charged for the runs that could still change.
func (v View) reportedCosts(report string) (map[int64]catalog.Money, error) {
	costs := map[int64]catalog.Money{}
	scan := func(rows *sql.Rows) error {
		var runID int64
		var cost catalog.Money
		if err := rows.Scan(&runID, &cost); err != nil {
			return err
		}
		costs[runID] = cost
		return nil
	}
	err := v.eachRow(scan, "SELECT run, cost FROM reported WHERE report = ?", report)
	return costs, err
}
