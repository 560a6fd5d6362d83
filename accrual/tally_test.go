package accrual_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func teamAccount(team v1alpha1.LabelValue, span accrual.Span) accrual.Account {
	return accrual.Account{Selector: v1alpha1.BudgetSelector{CostLabels: map[string]v1alpha1.LabelValue{"team": team}}, Span: span}
}

func (l *ledger) spent(account accrual.Account) catalog.Money {
	return l.update(&accrual.Tally{}, account).Spent[account.Key()]
}

func (l *ledger) update(tally *accrual.Tally, accounts ...accrual.Account) (reading accrual.Reading) {
	l.Helper()
	ok(l, l.Read(l.Context(), func(v accrual.View) (err error) {
		reading, err = tally.Update(v, accounts, nil)
		return err
	}))
	return reading
}

func TestASelectorGoesByTheNamespacesLabelAndNeedsAllItsFields(t *testing.T) {
	l := newLedger(t)
	book := func(rate, pool, namespace, podTeam, namespaceTeam string) {
		claim := ended(running(rate, rate, at(0)), at(1))
		claim.Spec.PoolRef = pool
		claim.Spec.PodRef.Namespace = namespace
		claim.Spec.CostLabels = map[string]string{"team": podTeam}
		if namespaceTeam != "" {
			claim.Spec.NamespaceLabels = map[string]string{"team": namespaceTeam}
		}
		l.book(at(1), claim)
	}
	book("1", "training", "shared", "vision", "")
	book("2", "training", "vision", "speech", "vision")
	book("4", "training", "speech", "vision", "speech")
	book("8", "serving", "vision", "vision", "vision")

	vision := map[string]v1alpha1.LabelValue{"team": "vision"}
	for want, selector := range map[catalog.Money]v1alpha1.BudgetSelector{
		15: {},
		11: {CostLabels: vision},
		3:  {CostLabels: vision, Pools: []string{"training", "other"}},
		5:  {Namespaces: []string{"shared", "speech"}},
		0:  {CostLabels: vision, Namespaces: []string{"speech"}},
	} {
		equal(t, fmt.Sprint(selector), l.spent(accrual.Account{Selector: selector, Span: accrual.AllTime()}), want*catalog.Dollar)
	}
	equal(t, "the report's view", l.sum(accrual.AllTime(), "team").Of("vision").Cost, 13*catalog.Dollar)
}

func TestATallyAlwaysAgreesWithTheCharges(t *testing.T) {
	for seed := range uint64(5) {
		l := newLedger(t)
		dice := rand.New(rand.NewPCG(seed, 0))
		var tally accrual.Tally
		var live []v1alpha1.NodeClaim

		for step := range 60 {
			now := at(float64(step))
			claim := running(fmt.Sprint(step), fmt.Sprint(1+dice.IntN(90), ".37"), at(float64(step)-3*dice.Float64()))
			claim.Spec.CostLabels = map[string]string{"team": fmt.Sprint(dice.IntN(3))}
			claim.Spec.MinimumSeconds = 60
			live = append(live, claim)
			chosen := &live[dice.IntN(len(live))]
			switch run, err := l.RunOfClaim(t.Context(), chosen.UID); {
			case dice.IntN(3) > 0:
				// A true end can come before the last booking, and after the run had vanished.
				*chosen = ended(*chosen, at(float64(step)-dice.Float64()))
			case run.Claim != "" && err == nil:
				ok(t, l.BookVanished(t.Context(), run, at(float64(step)-0.5), now))
			}
			for _, claim := range live {
				if dice.IntN(4) == 0 {
					l.book(now, claim)
				}
			}

			// Accounts come and go.
			var accounts []accrual.Account
			for _, team := range []v1alpha1.LabelValue{"0", "1", "2"} {
				for _, span := range []accrual.Span{{From: at(0), To: at(25)}, {From: at(20.5), To: at(100)}} {
					if dice.IntN(10) > 0 {
						accounts = append(accounts, teamAccount(team, span))
					}
				}
			}
			reading := l.update(&tally, accounts...)
			for _, account := range accounts {
				want := l.sum(account.Span, "team").Of(string(account.Selector.CostLabels["team"])).Cost
				if got := reading.Spent[account.Key()]; got != want {
					t.Fatalf("seed %d, step %d: %s has $%s, and its charges $%s", seed, step, account.Key(), got, want)
				}
			}
		}
	}
}

func TestATallyStartsAfreshOnAnotherLedger(t *testing.T) {
	account := accrual.Account{Span: accrual.AllTime()}
	var tally accrual.Tally
	for _, rate := range []catalog.Money{7, 3} {
		l := newLedger(t)
		l.book(at(1), ended(running("a", fmt.Sprint(int64(rate)), at(0)), at(1)))
		equal(t, "the spend", l.update(&tally, account).Spent[account.Key()], rate*catalog.Dollar)
	}
}
