package chaos_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
)

const (
	offTheBill  = "a run unlike its bill"
	lostLines   = "a bill that has lost lines"
	unexplained = "a difference with no true cause"

	// modalApp stands for all of Modal's machines, which have one bill.
	modalApp = "the App"
)

// setEC2Prices gives the stand-in AWS's list prices, by which it bills.
func setEC2Prices(s *ec2.Settings) {
	s.ActiveTags = []string{"nebula-install", "nebula-claim"}
	s.OnDemand = map[string]string{"p5.4xlarge us-east-1": "6.88", "p5.48xlarge us-east-1": "55.04"}
	s.Spot = map[string]string{}
	for _, zone := range "abcdef" {
		s.Spot["p5.48xlarge us-east-1"+string(zone)] = "14.246"
	}
}

// billEvidence is what the manager has read of the stand-ins' bills.
type billEvidence struct {
	// billed has the cost of each machine's own time, by its id.
	billed map[string]catalog.Money
	// earlier has the same after each manager before the last that read the bills.
	earlier []map[string]catalog.Money
	rows    []compare.Row
}

// readBills starts one more manager, for which each cloud has its bill ready.
func (e *evidence) readBills(w *world) {
	w.clouds.ec2.DeliverExport()
	began := time.Now()
	w.OK(w.manager.Restart(w.Context(), "--bills=2s"))
	e.awaits(w, "each bill to be read", func() error {
		for _, cloud := range volumeClouds {
			read := w.Metric(w.manager, fmt.Sprintf(`nebula_last_bill_read_timestamp_seconds{provider=%q}`, cloud))
			if err := check.Want(read >= float64(began.Unix()), cloud); err != nil {
				return err
			}
		}
		return nil
	})
	w.kill()
	e.billEvidence = w.storedBills()
	e.earlier = w.billReads
}

// storedBills returns what the ledger has now.
func (w *world) storedBills() billEvidence {
	ledger, err := accrual.Open(w.Context(), w.DataDir())
	w.OK(err)
	defer ledger.Close()
	e := billEvidence{billed: map[string]catalog.Money{}}
	w.OK(ledger.Read(w.Context(), func(view accrual.View) error {
		always := accrual.AllTime()
		w.OK(view.Resources("", always, always, func(found accrual.Resource) { e.addBilled(found.Lines) }))
		appLines, err := view.AppLines("modal", always)
		w.OK(err)
		e.addBilled(appLines["modal"])
		comparison, err := compare.Query{Span: always, Rows: true}.Run(view)
		w.OK(err)
		e.rows = comparison.Rows
		return nil
	}))
	return e
}

func (e *billEvidence) addBilled(lines []accrual.BillLine) {
	for _, line := range lines {
		switch {
		case line.Kind.IsMachine():
			e.billed[line.Resource] += line.Billed
		case line.Kind == bills.App || line.Kind == bills.AppCPU:
			e.billed[modalApp] += line.Billed
		}
	}
}

// estimate is what the ledger has for a machine's own time.
type estimate struct {
	cloud string
	cost  catalog.Money
	// doubt is how much more the ledger says that it may have cost.
	doubt catalog.Money
	// second is the price of one, which is as fine as the audit of the times goes.
	second catalog.Money
	waived bool
}

func (e evidence) estimates() map[string]*estimate {
	byID := map[string]*estimate{}
	for _, run := range e.runs {
		id := run.InstanceID
		if run.Provider == "modal" {
			id = modalApp
		}
		if !slices.Contains(volumeClouds, run.Provider) || id == "" {
			continue
		}
		if byID[id] == nil {
			byID[id] = &estimate{cloud: run.Provider}
		}
		charge := run.Charge(accrual.AllTime())
		byID[id].cost += charge.Parts().Machine
		byID[id].doubt += charge.Doubt
		byID[id].second = run.Price().Machine.For(time.Second)
		byID[id].waived = run.Provider == "aws" && run.CapacityType == v1alpha1.Spot && e.preempted[id] && e.billed[id] == 0
	}
	return byID
}

// checkBills holds the runs with an exact end within 1% of their bill, and the others within their bounds. The runs here last
// only seconds, so a single one may be a second off instead. For the same reason, only a long run holds each cloud to the 1% by itself.
func (a *auditor) checkBills() {
	exact := map[string]catalog.Money{}
	billed := map[string]catalog.Money{}
	for id, booked := range a.estimates() {
		if booked.waived {
			continue
		}
		slack := max(a.billed[id]/100, booked.second)
		inBounds := a.billed[id] >= booked.cost-slack && a.billed[id] <= booked.cost+booked.doubt+slack
		a.must(inBounds, offTheBill, "%s of %s is billed $%s, and booked at $%s, or up to $%s more", id, booked.cloud, a.billed[id], booked.cost, booked.doubt)
		group := "all clouds"
		if *kills >= longRun {
			group = booked.cloud
		}
		if booked.doubt == 0 {
			exact[group] += booked.cost
			billed[group] += a.billed[id]
		}
	}
	for group, cost := range exact {
		a.must((billed[group]-cost).Abs() <= billed[group]/100, offTheBill, "the exact runs of %s are billed $%s, and booked at $%s", group, billed[group], cost)
	}

	for _, row := range a.rows {
		a.checkCauses(row)
	}
	a.checkNoLineIsLost()
}

// checkNoLineIsLost knows that a stand-in's bill only grows, but for a Spot machine that EC2 has taken back.
// So a smaller one is a read that failed or was cut short, and was stored all the same.
func (a *auditor) checkNoLineIsLost() {
	reads := append(slices.Clone(a.earlier), a.billed)
	for i, read := range reads[1:] {
		for id, before := range reads[i] {
			a.must(read[id] >= before || a.preempted[id], lostLines, "%s was billed $%s, and after the next read $%s", id, before, read[id])
		}
	}
}

// checkCauses knows that the stand-ins bill at list prices, that nothing has leaked, and that each machine's bill has come.
func (a *auditor) checkCauses(row compare.Row) {
	var sum catalog.Money
	for _, share := range row.Causes.Shares() {
		sum += share.USD
	}
	a.must(sum == row.Difference() && (sum == 0 || row.Cause != compare.None), unexplained, "%+v", row)
	a.must(row.Leak == nil, unexplained, "a leak: %+v", row)

	isBilledMachine := strings.HasPrefix(row.ResourceID, "ap-") || slices.ContainsFunc(a.machines, func(m machine) bool {
		return m.id == row.ResourceID && slices.Contains(volumeClouds, m.cloud)
	})
	if isBilledMachine {
		a.must(row.Causes[compare.Rate] == 0 && row.Causes[compare.NotBilled] == 0, unexplained, "%+v", row)
	}
}

func (e evidence) billSummary() string {
	type sums struct {
		exact, within, bounded int
		cost, billed           catalog.Money
	}
	byCloud := map[string]sums{}
	for id, booked := range e.estimates() {
		sum := byCloud[booked.cloud]
		switch {
		case booked.waived || booked.cost+booked.doubt == 0:
		case booked.doubt > 0:
			sum.bounded++
		default:
			sum.exact++
			sum.cost += booked.cost
			sum.billed += e.billed[id]
			if (e.billed[id] - booked.cost).Abs() <= e.billed[id]/100 {
				sum.within++
			}
		}
		byCloud[booked.cloud] = sum
	}

	causes := compare.Causes{}
	for _, row := range e.rows {
		for cause, amount := range row.Causes {
			causes[cause] += amount
		}
	}
	summary := "bills:"
	for _, cloud := range slices.Sorted(maps.Keys(byCloud)) {
		sum := byCloud[cloud]
		summary += fmt.Sprintf(" %s has %d exact ($%s against $%s; %d within 1%% each) and %d with bounds;", cloud, sum.exact, sum.cost, sum.billed, sum.within, sum.bounded)
	}
	return fmt.Sprint(summary, " causes ", causes.Shares())
}

// forgeBills changes one fact of a clean run at a time, and wants the audit to see it.
func forgeBills(t *testing.T, clean evidence) {
	everyBill := func(change func(catalog.Money) catalog.Money) func(*evidence) {
		return func(e *evidence) {
			for id, amount := range e.billed {
				e.billed[id] = change(amount)
			}
		}
	}
	for _, forgery := range []struct {
		rule   string
		change func(*evidence)
	}{
		{offTheBill, everyBill(func(amount catalog.Money) catalog.Money { return amount * 103 / 100 })},
		{offTheBill, everyBill(func(catalog.Money) catalog.Money { return 0 })},
		{lostLines, func(e *evidence) { e.earlier = []map[string]catalog.Money{e.billed, nil} }},
		{unexplained, func(e *evidence) { e.rows[0].BilledUSD++ }},
		{unexplained, func(e *evidence) { e.rows[0].Leak = &compare.Leak{} }},
	} {
		e := clean
		e.billed = maps.Clone(e.billed)
		e.rows = slices.Clone(e.rows)
		forgery.change(&e)
		if breaches := e.audit(); !slices.ContainsFunc(breaches, func(breach string) bool { return strings.HasPrefix(breach, forgery.rule) }) {
			t.Errorf("%s went unseen: %q", forgery.rule, breaches)
		}
	}
}
