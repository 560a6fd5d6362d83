package plan

import (
	"fmt"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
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

// Breach says why a change must not pass. It is empty if the change may.
func (g Guardrail) Breach(replay *Replay) string {
	allowed := g.amount
	if g.isPercent {
		allowed = g.percentOf(replay.BeforeUSD)
	}

	if excess := replay.ChangeUSD - allowed; excess > 0 {
		usd := format.PrecisionFor(excess)
		return fmt.Sprintf("Costs %s a week more (%s), which is %s over the limit of %s.",
			usd.Dollars(replay.ChangeUSD), format.Growth(replay.BeforeUSD, replay.AfterUSD), usd.Dollars(excess), g)
	}
	if replay.losePrice > 0 {
		return fmt.Sprintf("%s would have no price, so the change may be over the limit of %s.", format.Count(replay.losePrice, "run"), g)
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
