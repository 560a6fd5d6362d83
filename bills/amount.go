package bills

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
)

const (
	billion = 1_000_000_000
	// maxPlace keeps an amount under a hundred million dollars.
	maxPlace = 7
	// shownDecimals has all that a cloud writes, and hides the noise of a float.
	shownDecimals = 12
)

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16}

// Amount is a number with 18 decimals. Bills have more of those than catalog.Money, and their totals must still be exact.
type Amount struct {
	money catalog.Money
	// rest is in billionths of money's last digit. It is never negative.
	rest int64
}

// AmountOf returns money as an Amount.
func AmountOf(money catalog.Money) Amount { return Amount{money: money} }

// ParseAmount reads a decimal with a point, such as -3.95 or 8E-7. It drops the digits past the 18th decimal.
func ParseAmount(text string) (Amount, error) {
	digits, negative := strings.CutPrefix(text, "-")
	var exponent int64
	if at := strings.IndexAny(digits, "eE"); at >= 0 {
		var err error
		exponent, err = strconv.ParseInt(digits[at+1:], 10, 16)
		if err != nil {
			return Amount{}, notANumber(text)
		}
		digits = digits[:at]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	if whole == "" && fraction == "" {
		return Amount{}, notANumber(text)
	}

	var amount Amount
	// A digit in place 0 counts dollars, and one in place -2 cents.
	place := len(whole) + int(exponent)
	for _, half := range [...]string{whole, fraction} {
		for i := range len(half) {
			place--
			digit := int64(half[i] - '0')
			switch {
			case digit > 9:
				return Amount{}, notANumber(text)
			case digit == 0:
			case place > maxPlace:
				return Amount{}, fmt.Errorf("%.40q is past the limit of a hundred million", text)
			case place >= -9:
				amount.money += catalog.Money(digit * powersOfTen[place+9])
			case place >= -18:
				amount.rest += digit * powersOfTen[place+18]
			}
		}
	}
	if negative {
		return Amount{}.Minus(amount), nil
	}
	return amount, nil
}

func notANumber(text string) error {
	return fmt.Errorf("%.40q is not a number such as 3.95", text)
}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount {
	rest := a.rest + b.rest
	return Amount{money: a.money + b.money + catalog.Money(rest/billion), rest: rest % billion}
}

// Minus returns the difference of two amounts.
func (a Amount) Minus(b Amount) Amount {
	return a.Plus(Amount{money: -b.money - 1, rest: billion - b.rest})
}

// Money rounds the amount to the ledger's billionths of a dollar.
func (a Amount) Money() catalog.Money {
	if a.rest >= billion/2 {
		return a.money + 1
	}
	return a.money
}

// String gives the amount with no trailing zeros.
func (a Amount) String() string {
	exact := new(big.Rat).Add(big.NewRat(int64(a.money), billion), big.NewRat(a.rest, billion*billion))
	return strings.TrimSuffix(strings.TrimRight(exact.FloatString(shownDecimals), "0"), ".")
}

// MarshalText makes an amount a decimal string in JSON.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalJSON reads a number by its digits, which a float would change. Null is zero.
func (a *Amount) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	var err error
	*a, err = ParseAmount(strings.Trim(string(text), `"`))
	return err
}
