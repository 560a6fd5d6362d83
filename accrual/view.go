package accrual

import (
	"cmp"
	"context"
	"database/sql"
)

// View is the ledger at one moment: one transaction. It is valid only during the call that it was given to.
type View struct {
	ctx context.Context
	tx  *sql.Tx
	// compiled is set for the manager.
	compiled *compiled
	// receipt is set for a command, which may come before the manager has recorded a loss.
	receipt receipt
}

// runInSpan matches the runs that overlap a span. A run with no length belongs to the span that it starts in.
const runInSpan = `started_at < :to AND through >= :from AND (through > :from OR started_at = :from)`

// Charges calls visit with each run's part in the span, oldest first.
func (v View) Charges(span Span, visit func(Charge)) error {
	history, err := v.tx.PrepareContext(v.ctx, gpuHistoryQuery)
	if err != nil {
		return err
	}
	defer history.Close()

	var historyErr error
	charge := func(run Run) {
		historyErr = cmp.Or(historyErr, run.readGPUHistory(v.ctx, history))
		visit(run.Charge(span))
	}
	err = v.eachShownRun(charge, runInSpan+" ORDER BY started_at, claim_uid, orphan", spanArguments(span)...)
	return cmp.Or(err, historyErr)
}

// Running returns the claims' runs that the ledger has seen no end of.
func (v View) Running() ([]Run, error) {
	const where = "id IN (SELECT id FROM runs INDEXED BY open_runs WHERE outcome = '' AND kind = 'machine' AND orphan = '')"
	var runs []Run
	err := v.eachShownRun(func(run Run) { runs = append(runs, run) }, where)
	return runs, err
}

// Charges is View.Charges on a view of its own.
func (l *Ledger) Charges(ctx context.Context, span Span, visit func(Charge)) error {
	return l.Read(ctx, func(v View) error {
		return v.Charges(span, visit)
	})
}

// spanArguments returns the values of :from and :to in a query.
func spanArguments(span Span) []any {
	return []any{sql.Named("from", span.From.UnixMilli()), sql.Named("to", span.To.UnixMilli())}
}

// lastRunID returns the highest id of any run, or 0. A run that is booked later gets a higher one.
func (v View) lastRunID() (int64, error) {
	var id int64
	err := v.queryRow("SELECT IFNULL(MAX(id), 0) FROM runs").Scan(&id)
	return id, err
}

// eachRun calls visit with each run that a WHERE clause selects.
func (v View) eachRun(visit func(Run), where string, arguments ...any) error {
	return v.eachRunOf("runs", visit, where, arguments...)
}

// eachRunOf is eachRun for any table with the columns of runs.
func (v View) eachRunOf(table string, visit func(Run), where string, arguments ...any) error {
	return v.eachRow(runScanner(visit), selectRuns(table, where), arguments...)
}

func selectRuns(table, where string) string {
	return "SELECT " + runColumns + ", id FROM " + table + " WHERE " + where
}

// runScanner reads the rows of selectRuns.
func runScanner(visit func(Run)) func(*sql.Rows) error {
	// Every row is scanned into the same Run, so that the list of its fields is built only once.
	var run Run
	fields := append(run.fields(), &run.id)
	return func(rows *sql.Rows) error {
		run = Run{}
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		visit(run)
		return nil
	}
}
