package accrual

import (
	"cmp"
	"database/sql"
	"errors"
	"time"
)

// ResourceKey names a machine or a volume.
type ResourceKey struct {
	Provider string
	ID       string
}

func (k ResourceKey) compare(other ResourceKey) int {
	return cmp.Or(cmp.Compare(k.Provider, other.Provider), cmp.Compare(k.ID, other.ID))
}

// ResourceKey stands in the claim for an id that is unknown, as after a launch whose reply was lost.
func (r Run) ResourceKey() ResourceKey {
	return ResourceKey{Provider: r.Provider, ID: cmp.Or(r.InstanceID, string(r.Claim))}
}

// runResourceID is the ID of Run.ResourceKey in SQL.
const runResourceID = "IIF(instance_id = '', claim_uid, instance_id)"

// Resource is a machine or a volume, with all that the ledger and the bill have of it. Either list may be empty.
type Resource struct {
	ResourceKey
	// Runs has the oldest first.
	Runs []Run
	// Lines has those with its id, and those with its claim's tag, which an instance's root disk and its
	// address have too. They are sorted by the id that each has, and then by their start.
	Lines []BillLine
}

// linesInSpan selects from the current bill of :provider, or of all if that is empty.
const linesInSpan = `
	resource, recorded, claim_uid, kind, start_at, end_at, length, per_gpu, line.billed, effective
	FROM bill_days AS day JOIN bill_lines AS line ON bill_day = day.id
	WHERE state = 'current' AND :provider IN ('', provider) AND day < :to AND last_end > :from AND start_at < :to AND end_at > :from`

// A machine's line with a claim's tag and another id than the claim's run is for a second machine, and so stands alone.
const joinedLinesQuery = `
	SELECT provider, IFNULL((
		SELECT ` + runResourceID + ` FROM runs
		WHERE line.claim_uid != '' AND runs.claim_uid = line.claim_uid AND (instance_id = '' OR line.kind NOT IN ('machine', 'covered'))
		ORDER BY orphan LIMIT 1
	), resource) AS owner,` + linesInSpan + ` AND kind NOT IN ('app', 'app-cpu')
	ORDER BY provider, owner, resource, start_at, kind, end_at, line.billed`

// lineCursor reads lines one ahead.
type lineCursor struct {
	rows *sql.Rows
	// key and line are those of the next, unless done is set.
	key  ResourceKey
	line BillLine
	done bool
	err  error
}

func (c *lineCursor) advance() {
	c.done = c.err != nil || !c.rows.Next()
	if !c.done {
		c.err = c.rows.Scan(append([]any{&c.key.Provider, &c.key.ID}, c.line.fields()...)...)
	}
}

// take returns the next lines, for as long as they have a key.
func (c *lineCursor) take(key ResourceKey) []BillLine {
	var lines []BillLine
	for !c.done && c.key == key {
		lines = append(lines, c.line)
		c.advance()
	}
	return lines
}

func (l *BillLine) fields() []any {
	return []any{
		&l.Resource, &l.Recorded, &l.Claim, &l.Kind, (*unixMillis)(&l.From), (*unixMillis)(&l.To),
		(*durationMillis)(&l.Length), &l.PerGPU, &l.Billed, &l.Effective,
	}
}

// Resources calls visit with each that has lines in one span, or runs that may have been billed in another. An empty
// provider stands for all. It merges two sorted lists, so that only one resource is in memory at a time.
func (v View) Resources(provider string, ofLines, ofRuns Span, visit func(Resource)) error {
	named := sql.Named("provider", provider)
	rows, err := v.tx.QueryContext(v.ctx, joinedLinesQuery, append(spanArguments(ofLines), named)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	lines := &lineCursor{rows: rows}
	lines.advance()

	visitLinesAlone := func() {
		key := lines.key
		visit(Resource{ResourceKey: key, Lines: lines.take(key)})
	}
	var current Resource
	finish := func() {
		for !lines.done && lines.key.compare(current.ResourceKey) < 0 {
			visitLinesAlone()
		}
		if len(current.Runs) > 0 {
			current.Lines = lines.take(current.ResourceKey)
			visit(current)
		}
	}
	addRun := func(run Run) {
		if run.ResourceKey() != current.ResourceKey {
			finish()
			current = Resource{ResourceKey: run.ResourceKey()}
		}
		current.Runs = append(current.Runs, run)
	}

	const where = "id IN (" + runsLastingTo + ") AND started_at < :to AND :provider IN ('', provider) ORDER BY provider, " + runResourceID + ", started_at"
	if err := v.eachShownRun(addRun, where, append(spanArguments(ofRuns), named)...); err != nil {
		return err
	}
	finish()
	for !lines.done {
		visitLinesAlone()
	}
	return errors.Join(lines.err, rows.Err())
}

// runsLastingTo selects the runs that may have lasted until :from. Those include the open ones, and those whose end is unknown.
const runsLastingTo = `
	SELECT id FROM runs WHERE through >= :from
	UNION ALL SELECT id FROM runs WHERE latest > 0 AND latest >= :from
	UNION ALL SELECT id FROM runs WHERE outcome = ''`

// AppLines returns the lines in a span that are for all of the install's machines together, by provider.
func (v View) AppLines(provider string, span Span) (map[string][]BillLine, error) {
	byProvider := map[string][]BillLine{}
	scan := func(rows *sql.Rows) error {
		var name string
		var line BillLine
		err := rows.Scan(append([]any{&name}, line.fields()...)...)
		byProvider[name] = append(byProvider[name], line)
		return err
	}
	const query = "SELECT provider," + linesInSpan + " AND kind IN ('app', 'app-cpu') ORDER BY start_at, resource"
	err := v.eachRow(scan, query, append(spanArguments(span), sql.Named("provider", provider))...)
	return byProvider, err
}

// HadMachine reports whether one of a provider's machines had started by one time, and may have lasted until another.
func (v View) HadMachine(provider string, startedBy, until time.Time) (bool, error) {
	const isMachine = "provider = :provider AND kind = 'machine' AND started_at <= :by"
	const query = `SELECT
		EXISTS (SELECT 1 FROM runs WHERE through >= :until AND ` + isMachine + `) OR
		EXISTS (SELECT 1 FROM runs WHERE latest > 0 AND latest >= :until AND ` + isMachine + `) OR
		EXISTS (SELECT 1 FROM runs WHERE outcome = '' AND ` + isMachine + `)`

	var had bool
	err := v.queryRow(query, sql.Named("provider", provider), sql.Named("by", unixMillis(startedBy)), sql.Named("until", unixMillis(until))).Scan(&had)
	return had, err
}

// FirstClaimTag returns the start of the first line in a span that has a claim's tag. It is zero if none has.
func (v View) FirstClaimTag(span Span) (time.Time, error) {
	const query = "SELECT IFNULL(MIN(start_at), 0) FROM (SELECT" + linesInSpan + " AND claim_uid != '')"
	var start time.Time
	err := v.queryRow(query, append(spanArguments(span), sql.Named("provider", ""))...).Scan((*unixMillis)(&start))
	return start, err
}

// BookedAt returns the time of the last accrual pass that booked every claim. It is zero if there has been none.
func (v View) BookedAt() (time.Time, error) {
	var at time.Time
	err := v.queryRow("SELECT booked_at FROM ledger").Scan((*unixMillis)(&at))
	return at, err
}
