package report

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
)

// maxOwnerLabels is the most cost labels that a report groups by, if its spec names none.
const maxOwnerLabels = 3

// figures is all that a report says of a period.
type figures struct {
	report *v1alpha1.CostReport
	period accrual.Period
	// until is the period's end, unless the report is provisional.
	until time.Time
	// policy is the cluster's, as it is when the report is made.
	policy *replay.Policy
	// obstacles says, by a saving's key, why it gets no pull request.
	obstacles map[string]string

	// The fields below are set by gather.

	// charges has the period's own charges, and then the adjustments to closed periods.
	charges []accrual.Charge
	// cost is the total that the page is headed with.
	cost   catalog.Money
	totals accrual.Total
	// previous has the charges of the period before, as far into it as this one has got.
	previous []accrual.Charge
	gaps     []accrual.Gap
	unused   accrual.Unused
	budgets  []budget
	bill     bill
	usd      format.Precision

	// chargedToOthers is set only in an owner's statement. It was spent in that owner's namespaces, under another's label.
	chargedToOthers catalog.Money
}

// gather takes in what is booked for the period, and reads from the ledger what the report compares it with.
func (f *figures) gather(view accrual.View, booked accrual.Statement) error {
	f.charges = booked.Charges
	f.cost = booked.Total
	for _, charge := range f.charges {
		f.totals.Add(charge)
	}
	f.usd = format.PrecisionFor(f.totals.Cost)

	previous := f.previousSpan()
	err := view.Charges(previous, func(charge accrual.Charge) {
		f.previous = append(f.previous, charge)
	})
	if err != nil {
		return err
	}
	f.gaps, err = view.Gaps(accrual.Span{From: previous.From, To: f.period.To})
	if err != nil {
		return err
	}
	f.unused, err = view.Unused(f.period.Span)
	if err != nil {
		return err
	}
	if err := f.gatherBill(view); err != nil {
		return err
	}
	return f.gatherBudgets(view)
}

// previousSpan returns the period before. For a provisional report, it is cut to the length that this one has so far.
func (f *figures) previousSpan() accrual.Span {
	span := f.period.Previous().Span
	samePoint := span.From.Add(f.elapsed())
	if f.provisional() && samePoint.Before(span.To) {
		span.To = samePoint
	}
	return span
}

func (f *figures) elapsed() time.Duration {
	return f.until.Sub(f.period.From)
}

func (f *figures) provisional() bool {
	return f.until.Before(f.period.To)
}

// fileName returns the name of the report's files, without an extension.
func (f *figures) fileName() string {
	if f.provisional() {
		return provisionalName(f.period)
	}
	return f.period.Name
}

func provisionalName(period accrual.Period) string {
	return period.Name + "-" + ToDate
}

// sumOwn adds up the runs that started, by some dimensions. It leaves out the adjustments to earlier periods.
func (f *figures) sumOwn(charges []accrual.Charge, by ...string) *accrual.Breakdown {
	sums := f.newBreakdown(by...)
	for _, charge := range charges {
		if charge.Started && !charge.Adjustment {
			sums.Add(charge)
		}
	}
	return sums
}

// sumAll adds up the period's runs that started, with the adjustments, by one dimension.
func (f *figures) sumAll(by string) *accrual.Breakdown {
	sums := f.newBreakdown(by)
	for _, charge := range f.charges {
		if charge.Started {
			sums.Add(charge)
		}
	}
	return sums
}

func (f *figures) newBreakdown(by ...string) *accrual.Breakdown {
	sums := accrual.NewBreakdown(by...)
	sums.Zone = f.period.To.Location()
	return sums
}

// owners returns the dimensions that say who pays: the report's own, or else the cost labels in use, or else the namespace.
func (f *figures) owners() []string {
	if len(f.report.Spec.GroupBy) > 0 {
		return f.report.Spec.GroupBy
	}

	labels := sets.New[string]()
	for _, charge := range f.charges {
		for label := range charge.Labels {
			labels.Insert(label)
		}
	}
	if labels.Len() == 0 {
		return []string{"namespace"}
	}
	return firstN(sets.List(labels), maxOwnerLabels)
}

// largest returns the names of the n largest amounts above zero.
func largest(amounts map[string]catalog.Money, n int) []string {
	var names []string
	for name, amount := range amounts {
		if amount > 0 && name != "" {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(amounts[b], amounts[a]), cmp.Compare(a, b))
	})
	return firstN(names, n)
}

func firstN[T any](items []T, n int) []T {
	return items[:min(len(items), n)]
}
