package savings

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/sources"
)

const (
	// rateWindow is how far back the bill is searched for rates.
	rateWindow = 35 * day
	// minSamples is how many must agree. A sample is one machine on one day.
	minSamples = 3
	// recentDays is how many of the latest days with samples decide.
	recentDays = 3
	// Two rates agree within the first of these shares, and contradict each other beyond the second.
	agreement     = 0.01
	contradiction = 0.02
)

// Correction is a price that the bill keeps contradicting.
type Correction struct {
	Listing catalog.Listing
	// Rate is what the bill has for the listing's unit.
	Rate catalog.Rate

	// samples are those that bear it out, the latest first.
	samples []unitSample
}

// unitSample is a RateSample with its price for one of the units that its listing prices.
type unitSample struct {
	compare.RateSample
	billedRate float64
}

// FindCorrections leaves Spot out, whose price changes by the hour.
func FindCorrections(prices *catalog.Catalog, samples []compare.RateSample) []Correction {
	type lookUp struct {
		listing catalog.Listing
		found   bool
	}
	lookUps := map[catalog.Machine]lookUp{}
	listings := map[catalog.Item]catalog.Listing{}
	byItem := map[catalog.Item][]unitSample{}
	for _, sample := range samples {
		known, isKnown := lookUps[sample.Machine]
		if !isKnown {
			known.listing, known.found = prices.ListingOf(sample.Machine)
			lookUps[sample.Machine] = known
		}
		listing := known.listing
		if !known.found || listing.CapacityType == v1alpha1.Spot || listing.Metered != sample.GPUsOnly {
			continue
		}

		units := sample.Length.Hours() * listing.Quantity
		// A run that was launched at another price says nothing of today's.
		if differ(sample.Estimate.Float()/units, catalog.Money(listing.Rate).Float(), contradiction) {
			continue
		}
		listings[listing.Item] = listing
		byItem[listing.Item] = append(byItem[listing.Item], unitSample{RateSample: sample, billedRate: sample.Billed.Float() / units})
	}

	var corrections []Correction
	for item, own := range byItem {
		if correction, contradicted := correctionOf(listings[item], own); contradicted {
			corrections = append(corrections, correction)
		}
	}
	slices.SortFunc(corrections, func(a, b Correction) int { return cmp.Compare(a.Listing.String(), b.Listing.String()) })
	return corrections
}

// correctionOf goes by the median of the latest samples, which three quarters of those must agree with.
func correctionOf(listing catalog.Listing, samples []unitSample) (Correction, bool) {
	slices.SortStableFunc(samples, func(a, b unitSample) int { return b.Day.Compare(a.Day) })
	var recent []float64
	days := map[time.Time]bool{}
	for _, sample := range samples {
		days[sample.Day] = true
		if len(days) > recentDays {
			break
		}
		recent = append(recent, sample.billedRate)
	}
	slices.Sort(recent)
	median := recent[len(recent)/2]

	disagrees := func(rate float64) bool { return differ(rate, median, agreement) }
	agreeing := len(slices.DeleteFunc(slices.Clone(recent), disagrees))
	if agreeing < minSamples || 4*agreeing < 3*len(recent) || !differ(catalog.Money(listing.Rate).Float(), median, contradiction) {
		return Correction{}, false
	}

	// Four decimals are as many as clouds list, and keep the figure from changing with each day's rounding.
	const lastDigit = catalog.Dollar / 10_000
	rate := catalog.Rate(math.Round(median*10_000)) * catalog.Rate(lastDigit)
	samples = slices.DeleteFunc(samples, func(sample unitSample) bool { return disagrees(sample.billedRate) })
	return Correction{Listing: listing, Rate: rate, samples: samples}, rate.Priced()
}

func differ(a, b, share float64) bool {
	return math.Abs(a-b) > share*max(a, b)
}

// weeklyError is by how much the bill is above the estimate, in a week like those that the samples are from.
func (c Correction) weeklyError() catalog.Money {
	var sum catalog.Money
	for _, sample := range c.samples {
		sum += sample.Billed - sample.Estimate
	}
	first := c.samples[len(c.samples)-1].Day
	return weekly(sum, c.samples[0].Day.Add(day).Sub(first))
}

// editPrices returns the provider's price file in a source's folder, with the bill's rate in it.
func (c Correction) editPrices(folder string, snapshot sources.Snapshot) ([]sources.EditedFile, error) {
	name := c.Listing.Provider + ".csv"
	file := catalog.File{Name: name, Source: path.Join(strings.Trim(folder, "/"), "catalog", name)}
	for _, existing := range snapshot.Catalog {
		if existing.Provider() == c.Listing.Provider {
			file = existing
		}
	}

	edited, err := file.WithRate(c.Listing.Item, c.Rate)
	if err != nil {
		return nil, manualError{err}
	}
	if slices.Equal(edited.Data, file.Data) {
		return nil, errMerged
	}
	return []sources.EditedFile{{Path: file.Source, Before: file.Data, After: edited.Data}}, nil
}
