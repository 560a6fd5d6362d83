// Package compare holds the ledger's estimate against the providers' bills, resource by resource,
// and gives each difference a cause. The causes add up to the whole difference exactly. It only reads.
package compare

import (
	"cmp"
	"maps"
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
	if t.Causes == nil {
		t.Causes = Causes{}
	}
	t.Causes.add(other.Causes)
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
	// Cause is the largest of the causes, or empty if there is no difference.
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

// Comparison is the ledger against the bill, over a span.
type Comparison struct {
	Totals
	// Rows has the largest difference first.
	Rows []Row
	// Rates are those that the bill shows beyond doubt.
	Rates []RateSample

	statuses map[resourceKey]accrual.BillStatus
}

// resourceKey names a machine or a volume.
type resourceKey struct {
	provider string
	id       string
}

// keyOf stands in the claim for an id that is unknown, as after a launch whose reply was lost.
func keyOf(run accrual.Run) resourceKey {
	return resourceKey{provider: run.Provider, id: cmp.Or(run.InstanceID, string(run.Claim))}
}

// Span compares what falls in a span. Adjacent spans add up. An empty provider stands for all.
func Span(view accrual.View, provider string, span accrual.Span) (*Comparison, error) {
	days, err := view.BillDays()
	if err != nil {
		return nil, err
	}
	accounts := map[string]*account{}
	accountOf := func(name string) *account {
		if accounts[name] == nil {
			accounts[name] = newAccount(name, span)
		}
		return accounts[name]
	}

	// A line may reach out of the span, and be for a run that lies outside it.
	reach := span
	for _, day := range days {
		if provider != "" && day.Provider != provider {
			continue
		}
		accountOf(day.Provider).addDay(day)
		if day.Overlaps(span) {
			reach = reach.Around(day.Span)
		}
	}
	err = view.BillableRuns(provider, widened(reach), func(run accrual.Run) { accountOf(run.Provider).addRun(run) })
	if err != nil {
		return nil, err
	}

	comparison := &Comparison{Totals: Totals{Causes: Causes{}}, Rows: []Row{}, statuses: map[resourceKey]accrual.BillStatus{}}
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		if err := view.BillLines(name, span, accounts[name].addLines); err != nil {
			return nil, err
		}
		accounts[name].settle(comparison)
	}
	slices.SortFunc(comparison.Rows, largestDifferenceFirst)
	return comparison, nil
}

func largestDifferenceFirst(a, b Row) int {
	return cmp.Or(
		cmp.Compare(b.Difference().Abs(), a.Difference().Abs()),
		cmp.Compare(a.Provider, b.Provider),
		cmp.Compare(a.ResourceID, b.ResourceID),
		cmp.Compare(a.Workload, b.Workload),
	)
}

func (c *Comparison) addRow(row Row) {
	if row.LedgerUSD == 0 && row.BilledUSD == 0 && row.EffectiveUSD == 0 && row.Leak == nil {
		return
	}
	// Causes that cancel out have no difference to explain. They come from a bill that puts the disk in the machine's line.
	if row.Difference() == 0 && row.Leak == nil {
		row.Causes = Causes{}
	}
	row.Cause = row.Causes.Largest()
	if row.Leak != nil {
		row.Cause = cmp.Or(row.Cause, NoRun)
	}
	c.Rows = append(c.Rows, row)
	c.add(row.Totals)
}

// StatusOf says whether the bill has a run's time in the span. It is empty for a run that lies outside the span.
func (c *Comparison) StatusOf(run accrual.Run) accrual.BillStatus {
	return c.statuses[keyOf(run)]
}

// Leaks returns the rows that have one, the latest first.
func (c *Comparison) Leaks() []Row {
	var leaks []Row
	for _, row := range c.Rows {
		if row.Leak != nil {
			leaks = append(leaks, row)
		}
	}
	slices.SortStableFunc(leaks, func(a, b Row) int { return b.Leak.To.Compare(a.Leak.To) })
	return leaks
}

// ByProvider returns the totals of each provider.
func (c *Comparison) ByProvider() map[string]*Totals {
	totals := map[string]*Totals{}
	for _, row := range c.Rows {
		if totals[row.Provider] == nil {
			totals[row.Provider] = &Totals{}
		}
		totals[row.Provider].add(row.Totals)
	}
	return totals
}
