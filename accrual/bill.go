package accrual

import (
	"database/sql"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// BillLine is a line of a provider's bill that is ours, as the ledger keeps it. bills.Line explains its fields.
type BillLine struct {
	Resource string
	// Recorded means that a run or a volume had the resource's id. Otherwise the line is ours by its tag or its App.
	Recorded bool
	Claim    types.UID
	Kind     bills.Kind
	// Span is never empty.
	Span
	Length    time.Duration
	PerGPU    bool
	Billed    catalog.Money
	Effective catalog.Money
}

// BillDay is a UTC day for which the ledger has a provider's bill.
type BillDay struct {
	Provider string
	// Span is from the day's start to the end of the last of our lines that start on it.
	Span
	// LastStart is that of its latest line, ours or not.
	LastStart time.Time
	Lines     int
	Billed    catalog.Money
}

// BillDays returns all days of all providers, oldest first. A day that a later invoice corrects is there twice.
func (v View) BillDays() ([]BillDay, error) {
	const query = "SELECT provider, day, MAX(day, last_end), last_start, lines, billed FROM bill_days WHERE state = 'current' ORDER BY day, id"

	var days []BillDay
	scan := func(rows *sql.Rows) error {
		var day BillDay
		err := rows.Scan(&day.Provider, (*unixMillis)(&day.From), (*unixMillis)(&day.To), (*unixMillis)(&day.LastStart), &day.Lines, &day.Billed)
		days = append(days, day)
		return err
	}
	err := v.eachRow(scan, query)
	return days, err
}

// LastBillRead returns when the manager last read all of a provider's trailing window. It is zero if it never has.
func (v View) LastBillRead(provider string) (time.Time, error) {
	var at time.Time
	err := v.queryRow("SELECT IFNULL(MAX(read_at), 0) FROM bill_reads WHERE provider = ?", provider).Scan((*unixMillis)(&at))
	return at, err
}

// FirstStart returns the start of a provider's first run that lasted beyond a time. It is zero if there is none.
func (v View) FirstStart(provider string, after time.Time) (time.Time, error) {
	const query = "SELECT IFNULL(MIN(started_at), 0) FROM runs WHERE through >= ? AND provider = ?"
	var start time.Time
	err := v.queryRow(query, unixMillis(after), provider).Scan((*unixMillis)(&start))
	return start, err
}

// BillStatus says whether a provider's bill has the time of a run or a volume.
type BillStatus string

// The statuses.
const (
	Billed BillStatus = "Billed"
	// BilledInApp means that it is part of a sum for all of the install's machines.
	BilledInApp  BillStatus = "BilledInApp"
	PartlyBilled BillStatus = "PartlyBilled"
	NotBilled    BillStatus = "NotBilled"
)

// BillStamp changes whenever the bill of a span does, short of changes that cancel out.
type BillStamp struct {
	Lines  int           `json:"lines"`
	Billed catalog.Money `json:"billed"`
}

// StampOf returns the stamp of the days that overlap a span.
func StampOf(days []BillDay, span Span) BillStamp {
	var stamp BillStamp
	for _, day := range days {
		if day.Overlaps(span) {
			stamp.Lines += day.Lines
			stamp.Billed += day.Billed
		}
	}
	return stamp
}
