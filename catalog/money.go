package catalog

import (
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/catalog/internal/sheet"
)

// Money is an amount in billionths of a US dollar, fine enough for per-second rates.
type Money int64

// Dollar is one US dollar.
const Dollar Money = billion

// billion is the number 1 in billionths, in which amounts and the other numbers of a rate card are kept.
const billion = sheet.Billion

var decimal = regexp.MustCompile(`^([0-9]{1,9})(?:\.([0-9]{1,9}))?$`)

// ParseMoney reads a plain decimal such as 36.5.
func ParseMoney(text string) (Money, error) {
	parts := decimal.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not an amount such as 3.95, with at most 9 digits on each side of the point", text)
	}

	whole := parts[1]
	fraction := parts[2] + strings.Repeat("0", 9-len(parts[2]))
	billionths, err := strconv.ParseInt(whole+fraction, 10, 64)
	return Money(billionths), err
}

// MoneyOf reads an amount from a spec. The CRD's schema has already checked that it is valid.
func MoneyOf(amount intstr.IntOrString) Money {
	money, _ := ParseMoney(amount.String())
	return money
}

// Float is the amount in dollars, for a metric or a chart.
func (m Money) Float() float64 { return float64(m) / float64(Dollar) }

// String gives the exact amount, with no trailing zeros.
func (m Money) String() string {
	return strings.TrimSuffix(strings.TrimRight(m.Round(9), "0"), ".")
}

// Round gives the amount with 1 to 9 decimals, halves away from zero.
func (m Money) Round(decimals int) string {
	if m < 0 {
		return "-" + (-m).Round(decimals)
	}

	lastDigit := Dollar
	for range decimals {
		lastDigit /= 10
	}
	rounded := m + lastDigit/2
	whole := int64(rounded / Dollar)
	fraction := int64(rounded % Dollar / lastDigit)
	return fmt.Sprintf("%d.%0*d", whole, decimals, fraction)
}

// Share returns what falls to one part of a rate, of an amount that was charged at the whole rate. It rounds towards zero.
func (m Money) Share(part, whole Rate) Money {
	if part <= 0 || part > whole {
		return 0
	}
	return m.Fraction(int64(part), int64(whole))
}

// Fraction returns the amount times numerator over denominator, rounded towards zero. Neither may be negative, and the result must fit.
func (m Money) Fraction(numerator, denominator int64) Money {
	if m < 0 {
		return -(-m).Fraction(numerator, denominator)
	}
	high, low := bits.Mul64(uint64(m), uint64(numerator))
	quotient, _ := bits.Div64(high, low, uint64(denominator))
	return Money(quotient)
}

// Abs returns the amount without its sign.
func (m Money) Abs() Money { return max(m, -m) }

// MarshalText makes money a decimal string in JSON, so that no reader rounds it to a float.
func (m Money) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (m *Money) UnmarshalText(text []byte) error {
	digits, negative := strings.CutPrefix(string(text), "-")
	amount, err := ParseMoney(digits)
	if negative {
		amount = -amount
	}
	*m = amount
	return err
}

// Rate is a price per hour. No real price is zero, so the zero Rate means unpriced.
type Rate Money

// ParseRate reads a decimal above zero. The empty string is the unpriced Rate.
func ParseRate(text string) (Rate, error) {
	if text == "" {
		return 0, nil
	}
	amount, err := ParseMoney(text)
	if err != nil {
		return 0, err
	}
	if amount == 0 {
		return 0, fmt.Errorf("%q is not above zero; leave the price empty if it is unknown", text)
	}
	return Rate(amount), nil
}

// Priced reports whether the rate is known.
func (r Rate) Priced() bool { return r > 0 }

// String is the inverse of ParseRate.
func (r Rate) String() string {
	if !r.Priced() {
		return ""
	}
	return Money(r).String()
}

// MarshalText makes a rate a decimal string in JSON.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Compare orders rates cheapest first, and the unpriced last.
func (r Rate) Compare(other Rate) int {
	switch {
	case r == other:
		return 0
	case r.Priced() && (r < other || !other.Priced()):
		return -1
	default:
		return 1
	}
}

// For is the cost of d at this rate, by the millisecond and rounded down.
func (r Rate) For(d time.Duration) Money {
	const millisPerHour = 3_600_000
	millis := Money(d.Milliseconds())

	// The rate is divided first, because rate times milliseconds can overflow within a day.
	perMilli := Money(r) / millisPerHour
	remainder := Money(r) % millisPerHour
	return perMilli*millis + remainder*millis/millisPerHour
}

// scale is n times numerator over denominator, rounded up. None may be negative.
func scale(n, numerator, denominator int64) int64 {
	high, low := bits.Mul64(uint64(n), uint64(numerator))
	quotient, remainder := bits.Div64(high, low, uint64(denominator))
	if remainder > 0 {
		quotient++
	}
	return int64(quotient)
}

// formatBillionths writes a number that is kept in billionths as an exact decimal.
func formatBillionths(n int64) string {
	return Money(n).String()
}
