package report

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// attemptKey is what the attempts in one row of the failover table have in common.
type attemptKey struct {
	workload string
	offer    string
	outcome  string
}

// attemptRow sums the attempts that have the same key.
type attemptRow struct {
	attemptKey
	count int
	cost  catalog.Money
}

// failoverRows sums every attempt of the Pods that did not get their first choice, in the order of the charges.
func failoverRows(charges []accrual.Charge) []*attemptRow {
	failedOver := sets.New[types.UID]()
	for _, charge := range charges {
		kind, _ := wasteOf(charge)
		if kind == reasons.FailedStart && charge.Through.Equal(charge.Start) {
			failedOver.Insert(charge.Pod.UID)
		}
	}

	var rows []*attemptRow
	byKey := map[attemptKey]*attemptRow{}
	for _, charge := range charges {
		if !failedOver.Has(charge.Pod.UID) || charge.Adjustment || charge.Orphan || charge.IsVolume() {
			continue
		}
		key := attemptKey{
			workload: charge.Dimension("workload"),
			offer:    charge.Provider + " " + cmp.Or(charge.Region, "anywhere") + " " + string(charge.CapacityType),
			outcome:  charge.Dimension("outcome"),
		}
		if byKey[key] == nil {
			byKey[key] = &attemptRow{attemptKey: key}
			rows = append(rows, byKey[key])
		}
		byKey[key].count++
		byKey[key].cost += charge.Cost
	}
	return rows
}

func (f *figures) writeFailover(page *markdown.Page) {
	rows := failoverRows(f.charges)
	if len(rows) == 0 {
		return
	}

	page.Heading("Failover")
	page.Table([]string{"workload", "tried", "outcome"}, []string{"attempts", "cost"})
	for _, row := range firstN(rows, markdown.MaxRows) {
		page.Row(row.workload, row.offer, row.outcome, strconv.Itoa(row.count), f.usd.Dollars(row.cost))
	}
	if len(rows) > markdown.MaxRows {
		page.Paragraph("And %d more, which `nebula cost --by workload,provider,outcome` lists.", len(rows)-markdown.MaxRows)
	}
}
