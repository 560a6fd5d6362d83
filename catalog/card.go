package catalog

import (
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// card is one provider's rate card. The fields after rows and types are indexes of those, so that
// the price of one offer takes no walk over a card that may have tens of thousands of rows.
type card struct {
	rows []row
	// types maps the typeKey of each accelerator name and alias to the one that its rows have.
	types map[string]string

	// sellsMachines means that the card has only named machines, priced whole, as EC2's has.
	sellsMachines bool
	// machineGPUs has the GPUs of each machine that is sold whole, by its ID in lower case.
	machineGPUs map[string]int
	// listsRegions means that only the regions with a regionFactor row can be asked for.
	listsRegions bool
	// regions has each region and geography that a row names.
	regions sets.Set[string]
	// singleRegions has the single regions that the card names for its machines, in its order.
	singleRegions []string
	// metered has the rows of each meter in each area, in the card's order.
	metered map[meterInArea][]*row
}

type meterInArea struct {
	meter meter
	area  string
}

func newCard(rows []row, types map[string]string) card {
	isNoWholeMachine := func(r row) bool { return !r.meter.isExtra() && r.missingMachineColumn() != "" }
	c := card{
		rows:          rows,
		types:         types,
		sellsMachines: len(rows) > 0 && !slices.ContainsFunc(rows, isNoWholeMachine),
		listsRegions:  slices.ContainsFunc(rows, func(r row) bool { return r.meter == regionFactor }),
		regions:       sets.New[string](),
		singleRegions: singleRegionsOf(rows),
		metered:       map[meterInArea][]*row{},
	}
	c.machineGPUs = c.countMachineGPUs()
	for i, r := range rows {
		c.regions.Insert(r.region)
		key := meterInArea{meter: r.meter, area: r.region}
		c.metered[key] = append(c.metered[key], &rows[i])
	}
	c.regions.Delete("")
	return c
}

func singleRegionsOf(rows []row) []string {
	var regions []string
	seen := sets.New[string]()
	for _, r := range rows {
		if !r.meter.isExtra() && isSingleRegion(r.region) && !seen.Has(r.region) {
			seen.Insert(r.region)
			regions = append(regions, r.region)
		}
	}
	return regions
}

// isSingleRegion tells a region such as us-east-1, which ends in a digit, from a geography such as us.
func isSingleRegion(name string) bool {
	return strings.TrimRight(name, "0123456789") != name
}

// Within reports whether a region lies in an area, which is a region, a geography, or "" for anywhere.
func Within(region, area string) bool {
	return area == "" || strings.HasPrefix(region+"-", area+"-")
}

// areasAround yields each area that a region is Within, the narrowest first: us-east-1, us-east, us and "".
func areasAround(region string) iter.Seq[string] {
	return func(yield func(string) bool) {
		area := region
		for yield(area) && area != "" {
			area = area[:max(strings.LastIndex(area, "-"), 0)]
		}
	}
}
