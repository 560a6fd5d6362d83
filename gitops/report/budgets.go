package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// minOverlap is how much of a budget's period must lie in the report's for it to be shown.
// A smaller overlap comes only from a difference between their time zones.
const minOverlap = 20 * time.Hour

// budget is where a pool or a Budget stands in one of its periods.
type budget struct {
	scopes.Policy
	period   accrual.Period
	limit    catalog.Money
	spent    catalog.Money
	forecast catalog.Money
	// incomplete means that the ledger has a gap in the period, so more may have been spent.
	incomplete bool
}

// gatherBudgets puts first the budget that is forecast to be furthest over.
func (f *figures) gatherBudgets(view accrual.View) error {
	f.budgets = f.listBudgets()
	reported := accrual.Span{From: f.period.From, To: f.until}
	var accounts []accrual.Account
	for _, budget := range f.budgets {
		accounts = append(accounts, budget.Account(budget.upTo(f.until)), budget.Account(reported))
	}
	spent, err := view.Spent(accounts)
	if err != nil {
		return err
	}

	// At least an hour is taken to have passed, or the first minute's spend would set the forecast.
	hours := max(f.elapsed().Hours(), 1)
	for i := range f.budgets {
		budget := &f.budgets[i]
		span := budget.upTo(f.until)
		gaps, err := view.Gaps(span)
		if err != nil {
			return err
		}
		perHour := float64(spent[budget.Account(reported).Key()]) / hours
		budget.incomplete = len(gaps) > 0
		budget.spent = spent[budget.Account(span).Key()]
		budget.forecast = budget.spent + catalog.Money(perHour*budget.period.To.Sub(span.To).Hours())
	}
	slices.SortStableFunc(f.budgets, func(a, b budget) int { return cmp.Compare(b.forecastShare(), a.forecastShare()) })
	return nil
}

// listBudgets returns each period of each budget that the report shows. A budget with a bad time zone has none.
func (f *figures) listBudgets() []budget {
	policies := slices.Clone(f.policy.Budgets)
	for _, pool := range slices.Sorted(maps.Keys(f.policy.Pools)) {
		policies = append(policies, scopes.OfPool(f.policy.Pools[pool]))
	}

	var budgets []budget
	for _, policy := range policies {
		first, err := policy.Period(f.period.From)
		if policy.Budget == nil || err != nil {
			continue
		}
		for period := first; period.From.Before(f.until); period = period.Next() {
			if period.Within(f.period.Span).Length() >= minOverlap {
				budgets = append(budgets, budget{Policy: policy, period: period, limit: catalog.MoneyOf(policy.Budget.USD)})
			}
		}
	}
	return budgets
}

// upTo returns the part of the budget's period that lies before a time.
func (b budget) upTo(until time.Time) accrual.Span {
	return b.period.Within(accrual.Span{From: b.period.From, To: until})
}

func (b budget) forecastShare() float64 {
	return float64(b.forecast) / float64(max(b.limit, 1))
}

func (f *figures) writeBudgetWarnings(page *markdown.Page) {
	for _, budget := range firstN(f.budgets, topRows) {
		kind := budget.Scope.Kind
		name := markdown.Escape(budget.Scope.Name)
		switch {
		case budget.spent >= budget.limit:
			page.Item("%s **%s has spent its budget** for %s.", kind, name, budget.period.Name)
		case budget.forecast > budget.limit:
			page.Item("%s **%s is heading over its budget** for %s, by %s.", kind, name, budget.period.Name, f.usd.Dollars(budget.forecast-budget.limit))
		}
	}
}

// writeBudgets shows those that matter most. writeMoreBudgets has the rest, where a long table crowds nothing out of a pull request.
func (f *figures) writeBudgets(page *markdown.Page) {
	writeBudgetTable(page, "Budgets", firstN(f.budgets, markdown.MaxRows))
}

func (f *figures) writeMoreBudgets(page *markdown.Page) {
	writeBudgetTable(page, "More budgets", f.budgets[min(len(f.budgets), markdown.MaxRows):])
}

func writeBudgetTable(page *markdown.Page, heading string, budgets []budget) {
	if len(budgets) == 0 {
		return
	}

	page.Heading(heading)
	page.Table([]string{"scope", "period"}, []string{"budget", "spent", "used", "forecast"})
	for _, budget := range budgets {
		usd := format.PrecisionFor(budget.limit)
		spent := usd.Dollars(budget.spent)
		if budget.incomplete {
			spent = "at least " + spent
		}
		used := format.Share(budget.spent, budget.limit)
		page.Row(budget.Scope.Title(), budget.period.Name, usd.Dollars(budget.limit), spent, used, usd.Dollars(budget.forecast))
	}
}
