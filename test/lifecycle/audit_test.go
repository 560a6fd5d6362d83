package lifecycle_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// audit compares the clouds' own records with the ledger and with each other.
func (w *world) audit() {
	// The sweep books an orphan's end a moment after it has ended the orphan.
	w.Until("the ledger to have the end of every run", w.checkAllEnded)
	w.Contains(w.CLI("ledger", "verify", "--data-dir", w.dataDir), "is sound")
	w.auditAmounts()
	w.auditDoubleRuns()
}

// checkAllEnded returns an error if a machine has leaked, or if the ledger lacks the end of one.
func (w *world) checkAllEnded() error {
	runs := w.runs()
	var errs []error
	for _, c := range w.clouds() {
		for _, m := range c.all() {
			if m.planted() && m.State != ended {
				continue
			}
			rows := c.rowsOf(m, runs)
			open := slices.ContainsFunc(rows, func(row accrual.Charge) bool { return row.Outcome == "" })
			if m.State != ended || len(rows) == 0 || open {
				errs = append(errs, fmt.Errorf("%s is %s, and the ledger has %+v", m.ID, m.State, rows))
			}
		}
	}
	return errors.Join(errs...)
}

// auditAmounts checks that the ledger charges what the clouds would bill, and nothing else.
func (w *world) auditAmounts() {
	runs := w.runs()
	var booked, explained catalog.Money
	for _, run := range runs {
		booked += run.Cost
	}

	for _, c := range w.clouds() {
		for _, m := range c.all() {
			rows := c.rowsOf(m, runs)
			for _, row := range rows {
				explained += row.Cost
			}
			switch {
			case m.State != ended:
				// The test planted it, and it has no bill yet.
			case len(rows) == 1 && rows[0].Orphan && !rows[0].Rate.Priced():
				w.auditUnpricedOrphan(m, rows[0])
			default:
				w.auditAmount(c, m, rows)
			}
		}
	}

	if booked != explained {
		w.Errorf("the ledger has $%s, but $%s for the clouds' machines: %+v", booked, explained, runs)
	}
}

// auditAmount checks that a machine's bill lies between its rows' cost, and that cost plus their doubt.
// Where the ledger knows the end it has no doubt, so the amount must be exact.
func (w *world) auditAmount(c *cloud, m machine, rows []accrual.Charge) {
	var least, most catalog.Money
	for _, row := range rows {
		least += row.Cost
		most += row.Cost
		if row.Estimated {
			most += row.Doubt
		}
	}
	// Each row is rounded down, so each cut between two rows can lose a billionth of a dollar.
	most += catalog.Money(len(rows) - 1)

	if bill := w.bill(c, m); bill < least || bill > most {
		w.Errorf("%s cost $%s, from %s to %s, but the ledger has $%s to $%s: %+v", m.ID, bill, m.StartedAt, m.billedUntil(), least, most, rows)
	}
}

// auditUnpricedOrphan checks the times alone, as the ledger has no price for an orphan whose claim it never booked.
func (w *world) auditUnpricedOrphan(m machine, row accrual.Charge) {
	latest := row.Through
	if row.Estimated {
		latest = row.Latest
	}
	start := m.StartedAt.Truncate(time.Millisecond)
	end := m.billedUntil().Truncate(time.Millisecond)
	if row.Cost != 0 || !row.Start.Equal(start) || end.Before(row.Through) || end.After(latest) {
		w.Errorf("the orphan %s ran from %s to %s, but the ledger has %+v", m.ID, start, end, row)
	}
}

// bill works out what an ended machine cost. It shares no arithmetic with the catalog or the ledger.
func (w *world) bill(c *cloud, m machine) catalog.Money {
	if m.StartedAt.IsZero() {
		return 0
	}
	millis := m.billedUntil().UnixMilli() - m.StartedAt.UnixMilli()
	millis = max(millis, c.capabilities.MinimumBilled.Milliseconds())

	// A second machine of a claim has the price of the first.
	amount := w.hourlyPrice(c, c.firstOf(m.Claim).Workload)
	amount.Mul(amount, big.NewRat(millis, time.Hour.Milliseconds()))
	amount.Mul(amount, big.NewRat(int64(catalog.Dollar), 1))
	roundedDown := new(big.Int).Quo(amount.Num(), amount.Denom())
	return catalog.Money(roundedDown.Int64())
}

// hourlyPrice looks a workload up in the test's catalog, in dollars. It reads the catalog as it
// is at the end, so a test must not change the price of a machine that it has launched.
func (w *world) hourlyPrice(c *cloud, workload providers.Workload) *big.Rat {
	records, err := csv.NewReader(strings.NewReader(w.prices.Data[c.name+".csv"])).ReadAll()
	w.OK(err)

	accelerator := workload.Shape.Accelerator
	for i := 1; i < len(records); i++ {
		row := map[string]string{}
		for column, name := range records[0] {
			row[name] = records[i][column]
		}
		samePlace := row["capacity_type"] == string(workload.CapacityType) && row["region"] == workload.Region
		if !samePlace || !strings.EqualFold(row["accelerator_type"], accelerator.Type) {
			continue
		}

		price, ok := new(big.Rat).SetString(row["price_per_hour"])
		if !ok {
			w.Fatalf("the row %v has no price", row)
		}
		if row["gpu_count"] != "" {
			// The price is for the whole machine.
			return price
		}
		return price.Mul(price, big.NewRat(int64(accelerator.Count), 1))
	}
	w.Fatalf("the catalog of %s has no row for %+v", c.name, workload)
	return nil
}

// auditDoubleRuns checks that a Pod ran again only if its policy allows that, and only after its last run had ended.
func (w *world) auditDoubleRuns() {
	byPod := map[types.UID][]machine{}
	for _, m := range slices.Concat(w.alpha.all(), w.beta.all()) {
		// Under the agent a machine is no run, so those tests read the containers' own journal.
		if m.planted() || m.StartedAt.IsZero() || m.Starting || m.host != nil {
			continue
		}
		pod := types.UID(variable(m.Workload, "POD"))
		byPod[pod] = append(byPod[pod], m)
	}

	for pod, runs := range byPod {
		slices.SortFunc(runs, func(a, b machine) int { return a.CreatedAt.Compare(b.CreatedAt) })
		for i, next := range runs[1:] {
			if !w.restartable[pod] || next.CreatedAt.Before(runs[i].EndedAt) {
				w.Errorf("Pod %s ran twice: on %s and on %s", pod, runs[i].ID, next.ID)
			}
		}
	}
}

// rowsOf returns the ledger's rows for a machine: that of its claim, and that of its time as an orphan.
func (c *cloud) rowsOf(m machine, runs []accrual.Charge) []accrual.Charge {
	var rows []accrual.Charge
	for _, run := range runs {
		if run.Provider != c.name || run.Claim != m.Claim {
			continue
		}
		// A claim that never had an answer to its launch does not know its machine's id.
		if run.InstanceID == m.ID || run.InstanceID == "" && !m.planted() {
			rows = append(rows, run)
		}
	}
	return rows
}

// firstOf returns the first machine that was made for a claim, which must have one.
func (c *cloud) firstOf(claim types.UID) machine {
	machines := c.all()
	return machines[slices.IndexFunc(machines, func(m machine) bool { return m.Claim == claim })]
}

// variable returns the value of an environment variable that the workload must have.
func variable(workload providers.Workload, name string) string {
	at := slices.IndexFunc(workload.Env, func(v providers.EnvVar) bool { return v.Name == name })
	return workload.Env[at].Value
}
