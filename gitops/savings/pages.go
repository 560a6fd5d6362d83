package savings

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

// savingPage is the text of a saving's pull request.
type savingPage struct {
	Saving
	period accrual.Period
	// spot has the history of each provider at which runs would move to Spot.
	spot map[string]accrual.SpotHistory
}

func (s savingPage) weekly() catalog.Money { return weekly(s.Amount, s.period.Length()) }

func (s savingPage) title() string {
	return fmt.Sprintf("Save %s a week: let NodePool %s %s", format.PrecisionFor(s.weekly()).Dollars(s.weekly()), s.Pool, s.Edit.title)
}

func (s savingPage) body() string {
	usd := format.PrecisionFor(s.weekly())
	page := &markdown.Page{}
	page.Paragraph("**%s a week**, which is %s of what NodePool %s costs. The edit: %s.",
		usd.Dollars(s.weekly()), format.Share(s.Amount, s.Baseline), markdown.Escape(s.Pool), s.Edit.Description)

	page.Heading("The risk")
	page.Item("%s", s.Edit.risk)
	for _, provider := range slices.Sorted(maps.Keys(s.spot)) {
		page.Item("%s", describeSpot(provider, s.spot[provider]))
	}

	page.Heading("The runs behind it")
	page.Paragraph("These are the runs of %s, placed again with this edit, at today's prices, and with capacity taken for granted.", s.period.Name)
	s.writeMoves(page, usd)
	return page.String()
}

func describeSpot(provider string, history accrual.SpotHistory) string {
	name := markdown.Escape(provider)
	days := int(spotWindow / day)
	if history.Runs == 0 {
		return fmt.Sprintf("This cluster has had no Spot run on %s in the last %d days, so it is not known how often one is preempted.", name, days)
	}
	return fmt.Sprintf("On %s, **%d of %s** on Spot were preempted in the last %d days, in %s hours of running.",
		name, history.Preempted, format.Count(history.Runs, "run"), days, format.Hours(history.Hours))
}

func (s savingPage) writeMoves(page *markdown.Page, usd format.Precision) {
	moves := slices.SortedFunc(maps.Keys(s.moves), func(a, b move) int {
		return cmp.Or(cmp.Compare(s.moves[b].saved, s.moves[a].saved), cmp.Compare(a.workload, b.workload), cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to))
	})
	page.Table([]string{"workload", "from", "to"}, []string{"runs", "saved"})
	var rest moveSums
	for i, key := range moves {
		sums := s.moves[key]
		if i < markdown.MaxRows {
			page.Row(key.workload, key.from, key.to, strconv.Itoa(sums.runs), usd.Dollars(sums.saved))
			continue
		}
		rest.runs += sums.runs
		rest.saved += sums.saved
	}
	if rest.runs > 0 {
		page.Row(fmt.Sprintf("(%d more)", len(moves)-markdown.MaxRows), "", "", strconv.Itoa(rest.runs), usd.Dollars(rest.saved))
	}
}

func (c Correction) title() string {
	return fmt.Sprintf("Price %s at $%s, as the bill does", c.Listing, c.Rate)
}

// Description is the change, in Markdown.
func (c Correction) Description() string {
	unit := "an hour"
	if c.Listing.PerGPU {
		unit = "for each GPU and hour"
	}
	listed := "no price"
	if c.Listing.Rate.Priced() {
		listed = "$" + c.Listing.Rate.String()
	}
	return fmt.Sprintf("The bill has %s at **$%s** %s, and the catalog has %s.", markdown.Escape(c.Listing.String()), c.Rate, unit, listed)
}

func (c Correction) body() string {
	gap := c.weeklyError()
	usd := format.PrecisionFor(gap.Abs())
	direction := "low"
	if gap < 0 {
		direction = "high"
	}

	page := &markdown.Page{}
	page.Paragraph("%s So the ledger is **%s a week** too %s, and budgets and placement go by the wrong price.", c.Description(), usd.Dollars(gap.Abs()), direction)

	page.Heading("The risk")
	page.Item("This changes the estimate, and not what you pay. Runs that are booked keep their price.")
	page.Item("The row is marked `negotiated`, so price refreshes leave it alone. If the bill changes again, Nebula offers that price.")

	page.Heading("The runs behind it")
	page.Table([]string{"day"}, []string{"machines", "hours", "estimate", "billed"})
	for rest := c.samples; len(rest) > 0; {
		count := slices.IndexFunc(rest, func(sample unitSample) bool { return !sample.Day.Equal(rest[0].Day) })
		if count < 0 {
			count = len(rest)
		}
		writeDay(page, usd, rest[:count])
		rest = rest[count:]
	}
	return page.String()
}

func writeDay(page *markdown.Page, usd format.Precision, samples []unitSample) {
	var length time.Duration
	var estimate, billed catalog.Money
	for _, sample := range samples {
		length += sample.Length
		estimate += sample.Estimate
		billed += sample.Billed
	}
	page.Row(samples[0].Day.UTC().Format(time.DateOnly), strconv.Itoa(len(samples)), format.Hours(length.Hours()), usd.Dollars(estimate), usd.Dollars(billed))
}
