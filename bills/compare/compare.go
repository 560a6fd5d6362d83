// Package compare holds the ledger's estimate against the providers' bills, resource by resource,
// and gives each difference a cause. The causes add up to the whole difference exactly. It only reads.
//
// Take a run from 10:30 to 12:00 at $10 an hour, with one line on the bill: $8 for 40 minutes in the hour from 10:00.
// That line covers the run's first half hour, whose estimate is $5. At the ledger's rate its 40 minutes would cost $6.67.
// So $1.67 is length, and $1.33 is rate. No line covers the run's second hour, so its $10 are not billed yet.
package compare

import (
	"cmp"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
)

// Totals is an estimate, its bill, and why they differ.
type Totals struct {
	LedgerUSD catalog.Money `json:"ledgerUSD"`
	BilledUSD catalog.Money `json:"billedUSD"`
	// EffectiveUSD is BilledUSD with the commitments spread over their use.
	EffectiveUSD catalog.Money `json:"effectiveUSD"`
	// Causes add up to BilledUSD less LedgerUSD.
	Causes Causes `json:"causes"`
}

func (t *Totals) add(other Totals) {
	t.LedgerUSD += other.LedgerUSD
	t.BilledUSD += other.BilledUSD
	t.EffectiveUSD += other.EffectiveUSD
	for cause, amount := range other.Causes {
		t.Causes[cause] += amount
	}
}

// Difference is how much higher the bill is.
func (t Totals) Difference() catalog.Money { return t.BilledUSD - t.LedgerUSD }

// Confirmed is the part of the estimate for which the bill has come.
func (t Totals) Confirmed() catalog.Money { return t.LedgerUSD + t.Causes[NotBilled] }

// Row compares one machine, one volume, or the App in which Modal bills all of an install's machines.
type Row struct {
	Provider   string `json:"provider"`
	ResourceID string `json:"resourceID"`
	// Workload is empty for an App, and for what has no run.
	Workload string `json:"workload,omitempty"`
	Totals
	// Cause is the largest of the causes.
	Cause Cause `json:"cause"`
	// Leak is nil unless some time was billed with no run.
	Leak *Leak `json:"leak,omitempty"`
}

// Leak is the time for which a resource was billed with no run.
type Leak struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// USD includes what a commitment has paid.
	USD catalog.Money `json:"usd"`
}

// Query says what to compare, and which details to keep. Each of those takes memory for every resource.
type Query struct {
	// Provider is empty for all.
	Provider string
	Span     accrual.Span

	Rows     bool
	Statuses bool
	Rates    bool
}

// Comparison is the ledger against the bill, over a span. Those of adjacent spans add up.
type Comparison struct {
	Totals
	ByProvider map[string]*Totals
	// Leaks has the rows with one, the latest first.
	Leaks []Row

	// Rows has the largest difference first.
	Rows []Row
	// Rates are those that the bill shows beyond doubt.
	Rates []RateSample
	// statuses leaves out what is not billed.
	statuses map[accrual.ResourceKey]accrual.BillStatus

	query Query
}

// Run makes the comparison.
func (q Query) Run(view accrual.View) (*Comparison, error) {
	comparison := &Comparison{ByProvider: map[string]*Totals{}, Rows: []Row{}, statuses: map[accrual.ResourceKey]accrual.BillStatus{}, query: q}
	joined, err := newJoin(view, comparison)
	if err != nil {
		return nil, err
	}
	if err := joined.run(); err != nil {
		return nil, err
	}

	slices.SortStableFunc(comparison.Rows, func(a, b Row) int { return cmp.Compare(b.Difference().Abs(), a.Difference().Abs()) })
	slices.SortStableFunc(comparison.Leaks, func(a, b Row) int { return b.Leak.To.Compare(a.Leak.To) })
	return comparison, nil
}

func (c *Comparison) addRow(row Row) {
	if row.LedgerUSD == 0 && row.BilledUSD == 0 && row.EffectiveUSD == 0 && row.Leak == nil {
		return
	}
	row.Cause = row.Causes.largest()
	if row.Leak != nil {
		row.Cause = cmp.Or(row.Cause, NoRun)
		c.Leaks = append(c.Leaks, row)
	}

	c.add(row.Totals)
	if c.ByProvider[row.Provider] == nil {
		c.ByProvider[row.Provider] = &Totals{}
	}
	c.ByProvider[row.Provider].add(row.Totals)
	if c.query.Rows {
		c.Rows = append(c.Rows, row)
	}
}

func (c *Comparison) addRates(samples []RateSample) {
	if c.query.Rates {
		c.Rates = append(c.Rates, samples...)
	}
}

func (c *Comparison) setStatus(key accrual.ResourceKey, status accrual.BillStatus) {
	if c.query.Statuses && status != accrual.NotBilled {
		c.statuses[key] = status
	}
}

// StatusOf says whether the bill has a run's time in the span.
func (c *Comparison) StatusOf(run accrual.Run) accrual.BillStatus {
	return cmp.Or(c.statuses[run.ResourceKey()], accrual.NotBilled)
}
