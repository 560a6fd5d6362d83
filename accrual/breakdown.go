package accrual

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

// Total is a sum of charges.
type Total struct {
	Cost     catalog.Money
	GPUHours float64
	// Runs counts the attempts that got a machine.
	Runs int
	// FailedStarts counts the attempts that got none.
	FailedStarts int
	// Unpriced counts the runs at an unknown rate. Cost leaves them out.
	Unpriced int
	// Estimated counts the runs whose end is unknown.
	Estimated int
	// Doubt is how much more the estimated runs may have cost.
	Doubt  catalog.Money
	GPUUse GPUUse

	// VolumeCost is the part of Cost that paid for volumes. They are in none of the counts of runs.
	VolumeCost catalog.Money
	// GBMonths is the volumes' size times their time.
	GBMonths float64
	// UnpricedVolumes counts the volumes' rows at an unknown rate. Cost leaves them out.
	UnpricedVolumes int
}

// Add counts a charge.
func (t *Total) Add(charge Charge) {
	t.Cost += charge.Cost
	if charge.IsVolume() {
		t.addVolume(charge)
		return
	}
	t.GPUHours += charge.GPUHours()
	t.GPUUse.Add(charge.GPUUse())
	t.Doubt += charge.Doubt
	if charge.Estimated {
		t.Estimated++
	}

	if !charge.Started {
		t.FailedStarts++
		return
	}
	if !charge.Adjustment {
		t.Runs++
	}
	if !charge.Rate.Priced() {
		t.Unpriced++
	}
}

// CostUnknown reports whether Cost is zero only for want of a price.
func (t *Total) CostUnknown() bool {
	return t.Cost == 0 && t.Unpriced+t.UnpricedVolumes > 0
}

func (t *Total) addVolume(charge Charge) {
	t.VolumeCost += charge.Cost
	t.GBMonths += charge.GBMonths()
	if !charge.Priced() {
		t.UnpricedVolumes++
	}
}

// Group is the total of the charges that share a value in each dimension.
type Group struct {
	Values []string
	Total
}

// Breakdown sums charges, in all and grouped by some dimensions.
type Breakdown struct {
	Total
	// Zone is the time zone of days, weeks and months. Nil means UTC.
	Zone *time.Location

	dimensions []string
	// groups is keyed by groupKey.
	groups map[string]*Group
}

// NewBreakdown returns an empty Breakdown. Each dimension is Day, Week, Month, or a name that Run.Dimension takes.
func NewBreakdown(dimensions ...string) *Breakdown {
	return &Breakdown{dimensions: dimensions, groups: map[string]*Group{}}
}

// Add counts a charge.
func (b *Breakdown) Add(charge Charge) {
	b.Total.Add(charge)
	for _, part := range charge.splitBy(b.dimensions, b.Zone) {
		b.groupOf(part).Add(part)
	}
}

// groupOf returns the group that a charge belongs to, and makes it if it is new.
func (b *Breakdown) groupOf(charge Charge) *Group {
	values := make([]string, len(b.dimensions))
	for i, name := range b.dimensions {
		values[i] = charge.valueOf(name, b.Zone)
	}

	key := groupKey(values)
	if b.groups[key] == nil {
		b.groups[key] = &Group{Values: values}
	}
	return b.groups[key]
}

func groupKey(values []string) string {
	return strings.Join(values, "\x00")
}

// Of returns the total of the group with these values, which is zero if there is no such group.
func (b *Breakdown) Of(values ...string) Total {
	group, ok := b.groups[groupKey(values)]
	if !ok {
		return Total{}
	}
	return group.Total
}

// Groups returns the groups, the most expensive first.
func (b *Breakdown) Groups() []Group {
	groups := make([]Group, 0, len(b.groups))
	for _, group := range b.groups {
		groups = append(groups, *group)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), slices.Compare(a.Values, b.Values))
	})
	return groups
}
