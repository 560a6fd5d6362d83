package plan

import (
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// spend is what the ledger has of the scopes that a change touches. Its zero value knows of no spend and no run.
type spend struct {
	// known is false if spend must not be shown. Even whether a budget is spent would give that away.
	known bool
	// sums goes by the accounts' keys.
	sums    map[string]catalog.Money
	running []accrual.Run
}

// readSpend sums each policy's current period, and its last seven days.
func readSpend(view accrual.View, policies []scopes.Policy, now time.Time) (spend, error) {
	var accounts []accrual.Account
	for _, policy := range policies {
		if period, err := policy.Period(now); policy.Budget != nil && err == nil {
			accounts = append(accounts, policy.Account(period.Span), policy.Account(lastWeek(now)))
		}
	}
	sums, err := view.Spent(accounts)
	if err != nil {
		return spend{}, err
	}
	running, err := view.Running()
	return spend{known: true, sums: sums, running: running}, err
}

func lastWeek(now time.Time) accrual.Span {
	return accrual.Span{From: now.Add(-replayWindow), To: now}
}

func (s spend) in(policy scopes.Policy, span accrual.Span) catalog.Money {
	return s.sums[policy.Account(span).Key()]
}

// runningUnder returns a scope's runs that the ledger has seen no end of.
func (s spend) runningUnder(policy scopes.Policy) []accrual.Run {
	var runs []accrual.Run
	for _, run := range s.running {
		if run.Owner().Matches(policy.Selector) {
			runs = append(runs, run)
		}
	}
	return runs
}

func usageOf(runs []accrual.Run) ranking.Usage {
	var usage ranking.Usage
	for _, run := range runs {
		usage = usage.Plus(ranking.Usage{GPUs: run.GPUs(), Rate: run.Rate})
	}
	return usage
}
