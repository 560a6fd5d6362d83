package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// maxUnused is how long a volume may go without a Pod before it counts as waste.
const maxUnused = 7 * 24 * time.Hour

// unusedVolume is a volume that no Pod had for too long, under one owner.
type unusedVolume struct {
	unusedKey
	// days is how long that had lasted by the period's end. cost is that of the unused time within the period.
	days     int
	cost     catalog.Money
	unpriced bool
}

// unusedKey is what the charges in one row of the table of unused volumes have in common.
type unusedKey struct {
	name  string
	owner string
	// place has the provider, and its id of the volume.
	place string
	since string
}

// unusedVolumes returns the volumes that had gone unused for a week at some time in the period, the costliest first.
// What happened after the period does not count.
func (f *figures) unusedVolumes() []unusedVolume {
	owner := f.owners()[0]
	covered := accrual.Span{From: f.period.From, To: f.until}

	volumes := map[unusedKey]unusedVolume{}
	for _, charge := range f.charges {
		for _, idle := range f.unused.Of(charge) {
			length := idle.Within(accrual.Span{From: idle.From, To: covered.To}).Length()
			wasted := idle.Within(charge.Span)
			if charge.Adjustment || length < maxUnused || wasted.Length() <= 0 {
				continue
			}

			key := unusedKey{
				name:  charge.Dimension(accrual.ByVolume),
				owner: charge.Dimension(owner),
				place: charge.Provider + " " + charge.InstanceID,
				since: idle.From.In(f.period.To.Location()).Format(time.DateOnly),
			}
			if charge.Orphan {
				key.name += " (orphan)"
			}
			volumes[key] = unusedVolume{
				unusedKey: key,
				days:      int(length / (24 * time.Hour)),
				cost:      volumes[key].cost + charge.CostIn(wasted),
				unpriced:  !charge.Priced(),
			}
		}
	}
	return slices.SortedFunc(maps.Values(volumes), costliestUnusedFirst)
}

func costliestUnusedFirst(a, b unusedVolume) int {
	return cmp.Or(
		cmp.Compare(b.cost, a.cost),
		cmp.Compare(a.name, b.name),
		cmp.Compare(a.place, b.place),
		cmp.Compare(a.since, b.since),
		cmp.Compare(a.owner, b.owner),
	)
}

func costOfUnused(volumes []unusedVolume) catalog.Money {
	var cost catalog.Money
	for _, volume := range volumes {
		cost += volume.cost
	}
	return cost
}

func (f *figures) writeUnusedVolumes(page *markdown.Page, volumes []unusedVolume) {
	if len(volumes) == 0 {
		return
	}

	page.Heading("Waste: volumes that no Pod has used for a week")
	page.Table([]string{"volume", f.owners()[0], "where", "unused since"}, []string{"days", "cost"})
	for _, volume := range firstN(volumes, markdown.MaxRows) {
		cost := f.usd.Dollars(volume.cost)
		if volume.cost == 0 && volume.unpriced {
			cost = "unpriced"
		}
		page.Row(volume.name, volume.owner, volume.place, volume.since, strconv.Itoa(volume.days), cost)
	}
	if len(volumes) > markdown.MaxRows {
		rest := volumes[markdown.MaxRows:]
		page.Row(fmt.Sprintf("(%d more)", len(rest)), "", "", "", "", f.usd.Dollars(costOfUnused(rest)))
	}
}

// writeVolumes splits the cost of the volumes by owner.
func (f *figures) writeVolumes(page *markdown.Page) {
	owner := f.owners()[0]
	byOwner := f.newBreakdown(owner)
	byVolume := f.newBreakdown(owner, accrual.ByVolume)
	for _, charge := range f.charges {
		if charge.IsVolume() {
			byOwner.Add(charge)
			byVolume.Add(charge)
		}
	}
	groups := byOwner.Groups()
	if len(groups) == 0 {
		return
	}

	costliest := map[string]string{}
	for _, group := range slices.Backward(byVolume.Groups()) {
		costliest[group.Values[0]] = group.Values[1]
	}

	page.Heading("Volumes")
	page.Table([]string{owner, "most of all"}, []string{"GB-months", "cost"})
	for _, group := range mergeSmallest(groups) {
		cost := f.usd.Dollars(group.Cost)
		if group.CostUnknown() {
			cost = "unpriced"
		}
		page.Row(group.Values[0], costliest[group.Values[0]], format.Hours(group.GBMonths), cost)
	}
}

// volumeCount returns how many volumes have a charge that passes a test. A volume can have several charges.
func volumeCount(charges []accrual.Charge, counts func(accrual.Charge) bool) int {
	ids := map[[2]string]bool{}
	for _, charge := range charges {
		if charge.IsVolume() && counts(charge) {
			ids[[2]string{charge.Provider, charge.InstanceID}] = true
		}
	}
	return len(ids)
}

func (f *figures) hasVolumes() bool {
	return slices.ContainsFunc(f.charges, accrual.Charge.IsVolume)
}
