// Package format writes amounts, counts and long texts the same way in every report and plan.
package format

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
)

// Precision is the number of decimals that a page shows its dollars with.
type Precision int

// PrecisionFor returns cents, or more decimals if cents would round a small total away.
func PrecisionFor(total catalog.Money) Precision {
	if total > 0 && total < catalog.Dollar {
		return 4
	}
	return 2
}

// Dollars writes an amount, as in $1,234.50.
func (p Precision) Dollars(amount catalog.Money) string {
	if amount < 0 {
		return "−" + p.Dollars(-amount)
	}
	return "$" + thousands(amount.Round(int(p)))
}

// Signed writes a change in an amount, with a plus sign if it is an increase.
func (p Precision) Signed(amount catalog.Money) string {
	if amount > 0 {
		return "+" + p.Dollars(amount)
	}
	return p.Dollars(amount)
}

// Apportion rounds amounts so that they add up to their rounded sum. Where plain rounding
// would not, those that it moves furthest go the other way, by one last digit.
func (p Precision) Apportion(amounts []catalog.Money) []catalog.Money {
	rounded := make([]catalog.Money, len(amounts))
	order := make([]int, len(amounts))
	var exactSum, roundedSum catalog.Money
	for i, amount := range amounts {
		rounded[i] = p.round(amount)
		order[i] = i
		exactSum += amount
		roundedSum += rounded[i]
	}

	missing := p.round(exactSum) - roundedSum
	step := p.lastDigit()
	// The first in this order has lost most.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(amounts[b]-rounded[b], amounts[a]-rounded[a]) })
	if missing < 0 {
		step = -step
		slices.Reverse(order)
	}
	for _, i := range order[:missing/step] {
		rounded[i] += step
	}
	return rounded
}

// round takes halves away from zero, as Dollars does.
func (p Precision) round(amount catalog.Money) catalog.Money {
	if amount < 0 {
		return -p.round(-amount)
	}
	return (amount + p.lastDigit()/2) / p.lastDigit() * p.lastDigit()
}

func (p Precision) lastDigit() catalog.Money {
	return catalog.Dollar / catalog.Money(math.Pow10(int(p)))
}

// Hours writes a number of hours, with more decimals if it is less than one.
func Hours(hours float64) string {
	if hours > 0 && hours < 1 {
		return strconv.FormatFloat(hours, 'f', 3, 64)
	}
	return thousands(strconv.FormatFloat(hours, 'f', 1, 64))
}

// Share writes a part as a percentage of the whole, or nothing if the whole is not positive.
func Share(part, whole catalog.Money) string {
	if whole <= 0 {
		return ""
	}
	return Percent(float64(part) / float64(whole))
}

// Percent writes a ratio as a percentage.
func Percent(ratio float64) string {
	return fmt.Sprintf("%.0f%%", 100*ratio)
}

// Growth writes the change from one amount to another as a signed percentage.
func Growth(before, after catalog.Money) string {
	if before <= 0 {
		return "new"
	}
	percent := 100 * float64(after-before) / float64(before)
	return strings.Replace(fmt.Sprintf("%+.0f%%", percent), "-", "−", 1)
}

// Count writes a number and its noun, as in "1 run" and "2 runs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Truncate cuts text to at most limit characters, and ends it with an ellipsis if it was cut.
func Truncate(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit-1]) + "…"
}

// EventMessage cuts an error's text to a length that suits an Event.
func EventMessage(err error) string {
	return Truncate(err.Error(), 250)
}

// thousands puts commas in a number that has a decimal point.
func thousands(decimal string) string {
	point := strings.IndexByte(decimal, '.')
	for at := point - 3; at > 0 && decimal[at-1] != '-'; at -= 3 {
		decimal = decimal[:at] + "," + decimal[at:]
	}
	return decimal
}
