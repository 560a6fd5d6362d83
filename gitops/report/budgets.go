package report

import (
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// minOverlap is how much of a budget's period must lie in the report's for it to be shown.
// A smaller overlap comes only from a difference between their time zones.
const minOverlap = 20 * time.Hour

// budget is where a pool stands in one of its budget's periods.
type budget struct {
	pool     string
	period   accrual.Period
	limit    catalog.Money
	spent    catalog.Money
	forecast catalog.Money
	// incomplete means that the ledger has a gap in the period, so more may have been spent.
	incomplete bool
}

func (f *figures) gatherBudgets(view accrual.View) error {
	byPool := f.sumOwn(f.charges, "pool")
	// At least an hour is taken to have passed, or the first minute's spend would set the forecast.
	hours := max(f.elapsed().Hours(), 1)

	for _, pool := range slices.Sorted(maps.Keys(f.policy.Pools)) {
		spec := f.policy.Pools[pool].Spec.Budget
		if spec == nil {
			continue
		}
		perHour := float64(byPool.Of(pool).Cost) / hours
		for _, period := range f.budgetPeriods(spec) {
			status := budget{pool: pool, period: period, limit: catalog.MoneyOf(spec.USD)}
			if err := status.read(view, f.until, perHour); err != nil {
				return err
			}
			f.budgets = append(f.budgets, status)
		}
	}
	return nil
}

// budgetPeriods returns the periods of a budget that the report shows. A budget with a bad time zone has none.
func (f *figures) budgetPeriods(spec *v1alpha1.Budget) []accrual.Period {
	first, err := accrual.BudgetPeriod(spec, f.period.From)
	if err != nil {
		return nil
	}

	var periods []accrual.Period
	for period := first; period.From.Before(f.until); period = period.Next() {
		if period.Within(f.period.Span).Length() >= minOverlap {
			periods = append(periods, period)
		}
	}
	return periods
}

// read sums the pool's spend in the period up to a time, and forecasts the rest at an hourly rate.
func (b *budget) read(view accrual.View, until time.Time, perHour float64) error {
	span := b.period.Within(accrual.Span{From: b.period.From, To: until})
	gaps, err := view.Gaps(span)
	if err != nil {
		return err
	}
	b.incomplete = len(gaps) > 0

	err = view.PoolCharges(b.pool, span, func(charge accrual.Charge) {
		b.spent += charge.Cost
	})
	if err != nil {
		return err
	}
	hoursLeft := b.period.To.Sub(span.To).Hours()
	b.forecast = b.spent + catalog.Money(perHour*hoursLeft)
	return nil
}

func (f *figures) writeBudgets(page *markdown.Page) {
	if len(f.budgets) == 0 {
		return
	}

	page.Heading("Budgets")
	page.Table([]string{"pool", "period"}, []string{"budget", "spent", "used", "forecast"})
	for _, budget := range f.budgets {
		usd := format.PrecisionFor(budget.limit)
		spent := usd.Dollars(budget.spent)
		if budget.incomplete {
			spent = "at least " + spent
		}
		used := format.Share(budget.spent, budget.limit)
		page.Row(budget.pool, budget.period.Name, usd.Dollars(budget.limit), spent, used, usd.Dollars(budget.forecast))
	}
}
