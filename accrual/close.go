package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/nebula-gitops/nebula/catalog"
)

// Closed is a period that a report has closed.
type Closed struct {
	Name string
	Span
	// Total includes the adjustments.
	Total catalog.Money

	// Any run with a higher id than lastRunID was booked after the close.
	lastRunID int64
}

// Closed returns a report's closed periods, oldest first.
func (v View) Closed(report string) ([]Closed, error) {
	const query = "SELECT name, start_at, end_at, total, last_run FROM closed_periods WHERE report = ? ORDER BY end_at"

	var periods []Closed
	scan := func(rows *sql.Rows) error {
		var period Closed
		err := rows.Scan(&period.Name, (*unixMillis)(&period.From), (*unixMillis)(&period.To), &period.Total, &period.lastRunID)
		if err != nil {
			return err
		}
		periods = append(periods, period)
		return nil
	}
	err := v.eachRow(scan, query, report)
	return periods, err
}

// Document returns what a closed period was stored with.
func (v View) Document(report, period string) ([]byte, error) {
	var document []byte
	err := v.queryRow("SELECT document FROM closed_periods WHERE report = ? AND name = ?", report, period).Scan(&document)
	return document, err
}

// ClosePeriod returns a report's document for a period. The first call has render
// make the document, and stores it, so that every later call returns the same bytes.
// Periods close in order, and never overlap.
func (l *Ledger) ClosePeriod(
	ctx context.Context,
	report string,
	period Period,
	render func(View, Statement) ([]byte, error),
) ([]byte, error) {
	for {
		// The document is rendered in a read transaction, so that it holds up no writer.
		closing := &periodClose{report: report, period: period, render: render}
		if err := l.Read(ctx, closing.prepare); err != nil {
			return nil, err
		}
		if closing.stored {
			return closing.document, nil
		}

		if err := l.write(ctx, closing.store); err != nil {
			return nil, err
		}
		if closing.stored {
			return closing.document, nil
		}
	}
}

// periodClose is one attempt to close a period.
type periodClose struct {
	report string
	period Period
	render func(View, Statement) ([]byte, error)

	edition   string
	statement Statement
	document  []byte
	// stored means that the ledger has the document.
	stored bool
}

// prepare reads the period's document, or renders it if the period is not closed yet.
func (c *periodClose) prepare(v View) error {
	var err error
	c.document, err = v.Document(c.report, c.period.Name)
	if err == nil {
		c.stored = true
		return nil
	}
	if !errors.Is(err, sql.ErrNoRows) {
		return err
	}

	c.edition, err = v.edition()
	if err != nil {
		return err
	}
	c.statement, err = v.Statement(c.report, c.period.Span)
	if err != nil {
		return err
	}
	for _, closed := range c.statement.closed {
		if closed.To.After(c.period.From) {
			return fmt.Errorf("%s cannot be closed, because %s already is, and does not come before it", c.period.Name, closed.Name)
		}
	}

	c.document, err = c.render(v, c.statement)
	return err
}

// store writes the closed period. It writes nothing if someone else has closed a period of
// the report since prepare, or has restored a backup, because the statement is then out of date.
func (c *periodClose) store(v View) error {
	edition, err := v.edition()
	if err != nil || edition != c.edition {
		return err
	}
	closed, err := v.Closed(c.report)
	if err != nil {
		return err
	}
	if len(closed) != len(c.statement.closed) {
		return nil
	}

	const insert = `
		INSERT INTO closed_periods (report, name, start_at, end_at, total, last_run, document)
		VALUES (?, ?, ?, ?, ?, ?, ?)`
	from := c.period.From.UnixMilli()
	to := c.period.To.UnixMilli()
	if err := v.exec(insert, c.report, c.period.Name, from, to, c.statement.Total, c.statement.lastRunID, c.document); err != nil {
		return err
	}

	if err := v.exec("DELETE FROM reported WHERE report = ?", c.report); err != nil {
		return err
	}
	for runID, cost := range c.statement.reported {
		if err := v.exec("INSERT INTO reported VALUES (?, ?, ?)", c.report, runID, cost); err != nil {
			return err
		}
	}
	c.stored = true
	return nil
}

// allowAdjustment comes before a change to a run that closed periods may have taken for final.
// It stores what each report has charged for the run, so that its next period makes up the difference.
func (v View) allowAdjustment(run Run) error {
	reports, err := queryColumn[string](v, "SELECT DISTINCT report FROM closed_periods WHERE last_run >= ?", run.id)
	if err != nil {
		return err
	}
	for _, report := range reports {
		closed, err := v.Closed(report)
		if err != nil {
			return err
		}
		// A run that could still change has its row already.
		if err := v.exec("INSERT OR IGNORE INTO reported VALUES (?, ?, ?)", report, run.id, run.costInAll(closed)); err != nil {
			return err
		}
	}
	return nil
}

func (r Run) costInAll(periods []Closed) catalog.Money {
	var cost catalog.Money
	for _, period := range periods {
		cost += r.CostIn(period.Span)
	}
	return cost
}
