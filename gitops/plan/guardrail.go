package plan

import (
	"fmt"
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
)

// Guardrail is how much dearer a change may make a week.
type Guardrail struct {
	// amount is in dollars, or with isPercent in percent of the week's cost.
	amount    catalog.Money
	isPercent bool
}

// ParseGuardrail reads dollars, as in 500 or $500, or a percentage, as in 10%.
func ParseGuardrail(text string) (Guardrail, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	if !isPercent {
		number = strings.TrimPrefix(text, "$")
	}
	amount, err := catalog.ParseMoney(number)
	if err != nil {
		return Guardrail{}, fmt.Errorf("%q is neither dollars a week, such as 500, nor a percentage, such as 10%%", text)
	}
	return Guardrail{amount: amount, isPercent: isPercent}, nil
}

func (g Guardrail) String() string {
	if g.isPercent {
		return g.amount.String() + "%"
	}
	return "$" + g.amount.String()
}

// guardedSums are a replay's sums as a guardrail has them. They include the runs of a pool that is
// renamed, and those that a shorter maxLifetime would end, as their like would still be paid for.
type guardedSums struct {
	before catalog.Money
	after  catalog.Money
	// losePrice counts the runs that had a price, and would go to an offer with none.
	losePrice int
}

func (r *replayer) guard(charge accrual.Charge, from, to replay.Placement) {
	if successor := r.successors[charge.Pool]; successor != nil {
		run := charge.Run
		run.Pool = successor.Name
		to = r.after.Place(run)
	}

	switch {
	case !from.Rate.Priced() || to.Offer == "":
	case !to.Rate.Priced():
		r.sums.guarded.losePrice++
	default:
		r.sums.guarded.before += from.Rate.For(charge.Length)
		r.sums.guarded.after += to.Rate.For(charge.Length)
	}
}

// Breach says why a change must not pass. It is empty if the change may.
func (g Guardrail) Breach(replayed *Replay) string {
	sums := replayed.guarded
	allowed := g.amount
	if g.isPercent {
		allowed = g.percentOf(sums.before)
	}

	change := sums.after - sums.before
	if excess := change - allowed; excess > 0 {
		usd := format.PrecisionFor(excess)
		return fmt.Sprintf("Costs %s a week more (%s), which is %s over the limit of %s.",
			usd.Dollars(change), format.Growth(sums.before, sums.after), usd.Dollars(excess), g)
	}
	if sums.losePrice > 0 {
		return fmt.Sprintf("%s would have no price, so the change may be over the limit of %s.", format.Count(sums.losePrice, "run"), g)
	}
	return ""
}

// percentOf stops at a billion dollars, so that the result fits.
func (g Guardrail) percentOf(cost catalog.Money) catalog.Money {
	const most = 1_000_000_000
	if cost.Float()*g.amount.Float()/100 > most {
		return most * catalog.Dollar
	}
	return cost.Fraction(int64(g.amount), int64(100*catalog.Dollar))
}
