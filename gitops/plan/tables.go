package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
)

// Table is a part of a plan, as cells of plain text.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
	// numbers is how many of the last columns hold figures.
	numbers int
}

// Tables returns the parts of the plan that have something in them.
func (p Plan) Tables() []Table {
	tables := []Table{p.endingsTable(), p.budgetsTable(), p.objectsTable(), p.pricesTable()}
	if p.Replay != nil {
		tables = append(tables, p.Replay.unfitTable(), p.Replay.movedTable(), p.Replay.totalsTable())
	}
	return slices.DeleteFunc(tables, func(table Table) bool { return len(table.Rows) == 0 })
}

func (p Plan) endingsTable() Table {
	table := Table{
		Title:   "Would end",
		Header:  []string{"workload", "by the budget of", "Pods"},
		numbers: 1,
	}
	for _, ending := range p.Endings {
		table.Rows = append(table.Rows, []string{ending.Workload, ending.Object, strconv.Itoa(ending.Pods)})
	}
	return table
}

func (p Plan) budgetsTable() Table {
	table := Table{
		Title:   "Spend against the new budgets",
		Header:  []string{"object", "period", "budget", "spent so far", "last 7 days", "a period at that pace"},
		numbers: 4,
	}
	for _, budget := range p.Budgets {
		pace := dollars(budget.PeriodUSD)
		if budget.USD > 0 {
			pace += " (" + format.Share(budget.PeriodUSD, budget.USD) + ")"
		}
		table.Rows = append(table.Rows, []string{budget.Object, budget.Period, dollars(budget.USD), dollars(budget.SpentUSD), dollars(budget.LastWeekUSD), pace})
	}
	return table
}

func (p Plan) objectsTable() Table {
	table := Table{
		Title:  "Pools, budgets and reports",
		Header: []string{"object", "field", "before", "after"},
	}
	for _, change := range p.Objects {
		table.Rows = append(table.Rows, change.cells())
	}
	return table
}

func (c FieldChange) cells() []string {
	switch {
	case c.Field != "":
		return []string{c.Object, strings.TrimPrefix(c.Field, "spec."), c.Before, c.After}
	case c.Before == "":
		return []string{c.Object, "(added)", "", ""}
	default:
		return []string{c.Object, "(removed)", "", ""}
	}
}

func (p Plan) pricesTable() Table {
	table := Table{
		Title:   "Prices per hour",
		Header:  []string{"provider", "item", "before", "after"},
		numbers: 2,
	}
	for _, change := range p.Prices {
		table.Rows = append(table.Rows, []string{change.Provider, change.Item, change.Before, change.After})
	}
	return table
}

func (r *Replay) unfitTable() Table {
	table := Table{
		Title:   "Would no longer fit",
		Header:  []string{"workload", "pool", "why", "runs", "before"},
		numbers: 2,
	}
	for _, move := range r.Unfit {
		table.Rows = append(table.Rows, []string{
			move.Workload,
			move.Pool,
			move.Reason,
			strconv.Itoa(move.Runs),
			r.dollarsOrUnknown(move.BeforeUSD),
		})
	}
	return table
}

func (r *Replay) movedTable() Table {
	table := Table{
		Title:   "Would move",
		Header:  []string{"workload", "from", "to", "runs", "before", "after"},
		numbers: 3,
	}
	for _, move := range r.Moved {
		table.Rows = append(table.Rows, []string{
			move.Workload,
			cmp.Or(move.From, "nowhere"),
			move.To,
			strconv.Itoa(move.Runs),
			r.dollarsOrUnknown(move.BeforeUSD),
			r.dollarsOrUnknown(move.AfterUSD),
		})
	}
	return table
}

func (r *Replay) totalsTable() Table {
	table := Table{
		Title:   "The last 7 days, replayed",
		Header:  []string{"runs", "before", "after", "change"},
		numbers: 4,
	}
	if r.Runs > 0 {
		usd := r.precision()
		table.Rows = [][]string{{strconv.Itoa(r.Runs), usd.Dollars(r.BeforeUSD), usd.Dollars(r.AfterUSD), usd.Signed(r.ChangeUSD)}}
	}
	return table
}

func (r *Replay) precision() format.Precision {
	return format.PrecisionFor(max(r.BeforeUSD, r.AfterUSD))
}

// dollarsOrUnknown writes a Move's sum, which is zero if its side has no price.
func (r *Replay) dollarsOrUnknown(amount catalog.Money) string {
	if amount == 0 {
		return "unknown"
	}
	return r.precision().Dollars(amount)
}
