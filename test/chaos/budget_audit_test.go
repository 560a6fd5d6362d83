package chaos_test

import (
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// The rules for Budgets, as a breach begins.
const (
	overspent  = "a launch past a spent budget"
	wrongSpend = "a Budget unlike the cloud's record"
)

// launchDelay is how long after its Budget has allowed it a machine may come to exist.
const launchDelay = launchTimeout + callTimeout

// spend is what a team's machines have cost in a quarter, up to some moment.
type spend struct {
	// least is what Nebula must know of. It lacks the orphans with no owner, and the time after a run's last sighting.
	least catalog.Money
	most  catalog.Money
}

// spendOf goes by the clouds' times, give or take the second to which they are held. The prices are the ledger's, which the bills confirm.
func (a *auditor) spendOf(team string, until time.Time) spend {
	quarter := accrual.Span{From: accrual.PeriodAt(v1alpha1.Quarterly, until.UTC()).From, To: until}
	var sum spend
	for _, m := range a.machines {
		if a.census[m.pod].team != team || m.started.IsZero() || m.started.After(until) {
			continue
		}
		run := a.runOf[m.id]
		billing := accrual.Billing{Rate: run.Rate, Start: m.started, Through: m.ended, Minimum: run.Minimum}
		sum.most += billing.CostIn(quarter) + run.Rate.For(2*time.Second)

		if !run.Latest.IsZero() {
			billing.Through = run.Through
		}
		if !a.isOwnerless(m) {
			sum.least += max(billing.CostIn(quarter)-run.Rate.For(time.Second), 0)
		}
	}
	return sum
}

// ranOutOfMoney reports whether the machine's team had a Budget that ends Pods, and had spent it by the machine's end.
func (a *auditor) ranOutOfMoney(m machine) bool {
	g := a.grantOf(a.census[m.pod].team)
	return g != nil && g.onExhausted == v1alpha1.Terminate && a.spendOf(g.team, m.ended).most >= g.usd
}

func (a *auditor) checkBudgets() {
	for _, m := range a.machines {
		if g := a.grantOf(a.census[m.pod].team); g != nil {
			spent := a.spendOf(g.team, m.created.Add(-launchDelay)).least
			a.must(spent < g.usd, overspent, "%v, though %s had long spent $%s of $%s", m, g.team, spent, g.usd)
		}
	}

	// The status has whole cents, and also counts the team's volumes.
	const cent = catalog.Dollar / 100
	for _, budget := range a.budgets {
		shown, err := catalog.ParseMoney(budget.Status.SpentUSD)
		spent := a.spendOf(budget.Name, a.stopped)
		isTrue := err == nil && shown >= spent.least-cent && shown <= spent.most+spent.most/100+cent
		a.must(isTrue, wrongSpend, "%s shows $%s, and has spent from $%s to $%s", budget.Name, budget.Status.SpentUSD, spent.least, spent.most)
	}
}

// checkGrantsWereSpent fails a run in which no Budget had to act.
func (w *world) checkGrantsWereSpent(found evidence) {
	if !slices.ContainsFunc(found.runs, func(run accrual.Run) bool { return run.Outcome == v1alpha1.ReasonBudgetExhausted }) {
		w.Error("no Budget ended a Pod")
	}
	isHolding := func(budget v1alpha1.Budget) bool {
		spent, _ := catalog.ParseMoney(budget.Status.SpentUSD)
		return budget.Spec.OnExhausted == v1alpha1.Hold && spent > found.grantOf(budget.Name).usd
	}
	if !slices.ContainsFunc(found.budgets, isHolding) {
		w.Error("no Budget held a Pod")
	}
}
