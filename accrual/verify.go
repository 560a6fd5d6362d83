package accrual

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// integrityCheck is the invariant of the file's own pages and indexes.
const integrityCheck = `SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'`

// invariants returns queries that each select one line of text for every breach that they find.
func invariants() []string {
	return []string{
		`SELECT 'a row of ' || "table" || ' refers to a run that is missing' FROM pragma_foreign_key_check`,

		`SELECT 'the ledger has no identity' WHERE (SELECT COUNT(*) FROM ledger) != 1`,

		`SELECT 'the run of claim ' || claim_uid || ' has labels that are no JSON object'
		FROM runs WHERE NOT json_valid(labels) OR labels NOT LIKE '{%' OR NOT json_valid(namespace_labels) OR namespace_labels NOT LIKE '{%'`,

		`SELECT 'the run of claim ' || claim_uid || ' has a length, but never started'
		FROM runs WHERE NOT started AND (through > started_at OR minimum > 0)`,

		`SELECT 'the run of claim ' || claim_uid || ' ends after its latest possible end'
		FROM runs WHERE latest > 0 AND latest < through`,

		`SELECT IIF(kind = 'volume', 'volume ', 'instance ') || instance_id || ' of ' || provider || ' is booked twice for the same time'
		FROM (
			SELECT *, LAG(through) OVER (PARTITION BY kind, provider, instance_id ORDER BY started_at, through) AS previous
			FROM (SELECT kind, provider, instance_id, started_at, through FROM runs WHERE started AND instance_id != '')
		) WHERE previous > started_at`,

		`SELECT 'report ' || a.report || ' has closed both ' || a.name || ' and ' || b.name || ', which overlap'
		FROM closed_periods a JOIN closed_periods b
		ON a.report = b.report AND a.id < b.id AND a.start_at < b.end_at AND b.start_at < a.end_at`,
	}
}

// Verify checks the file and what must hold in it, and returns a line for each breach.
// With an error, it returns the breaches that it had found by then.
func (v View) Verify() ([]string, error) {
	return v.verify(append([]string{integrityCheck}, invariants()...))
}

func (v View) verify(queries []string) ([]string, error) {
	var breaches []string
	for _, query := range queries {
		lines, err := queryColumn[string](v, query)
		for _, line := range lines {
			breaches = append(breaches, inert.Message(line))
		}
		if err != nil {
			return breaches, err
		}
	}

	// The reports' totals are compared only if the rows behind them are sound.
	reports, err := queryColumn[string](v, "SELECT DISTINCT report FROM closed_periods")
	if err != nil || len(breaches) > 0 {
		return breaches, err
	}
	for _, report := range reports {
		difference, err := v.imbalance(report)
		if err != nil {
			return breaches, err
		}
		if difference != 0 {
			breaches = append(breaches, fmt.Sprintf("the closed periods of report %s differ from their runs by $%s", report, difference))
		}
	}
	return breaches, nil
}

// unsoundError has the first breach that was found in a ledger.
type unsoundError string

func (e unsoundError) Error() string { return string(e) }

// firstBreach turns the results of a verification into one error, or nil.
func firstBreach(breaches []string, err error) error {
	if len(breaches) > 0 {
		return unsoundError(breaches[0])
	}
	return err
}

// CheckSound returns the first breach that Verify finds, as an error.
func (l *Ledger) CheckSound(ctx context.Context) error {
	return l.Read(ctx, func(v View) error { return firstBreach(v.Verify()) })
}

// IsUnusable reports whether an error is a fault of a ledger's content, which no second try would mend.
func IsUnusable(err error) bool {
	_, unsound := errors.AsType[unsoundError](err)
	return unsound || isCorrupt(err) || errors.Is(err, ErrNewerSchema)
}

// imbalance returns what a report's closed periods and pending adjustments charge, less what
// the runs in those periods cost. It is zero in a sound ledger.
func (v View) imbalance(report string) (catalog.Money, error) {
	// The statement of an empty span has only the adjustments that are still to be reported.
	pending, err := v.Statement(report, Span{From: time.Unix(0, 0), To: time.Unix(0, 0)})
	if err != nil {
		return 0, err
	}

	charged := pending.Total
	var actual Total
	for _, period := range pending.closed {
		charged += period.Total
		if err := v.Charges(period.Span, actual.Add); err != nil {
			return 0, err
		}
	}
	return charged - actual.Cost, nil
}
