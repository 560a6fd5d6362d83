package compare

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/nebula-gitops/nebula/catalog"
)

// Cause is why a bill differs from the ledger.
type Cause string

// The causes.
const (
	// Rate means another price for the same time, and Length another time at the same price.
	Rate   Cause = "rate"
	Length Cause = "length"
	// Extra is a difference in all that is billed beside the machine, such as its disk or its transfer.
	Extra Cause = "extra"
	// Commitment means that the time was paid for elsewhere, as by a Savings Plan.
	Commitment Cause = "commitment"
	Waived     Cause = "waived"
	NotBilled  Cause = "not billed yet"
	// NoRun is a leak.
	NoRun Cause = "billed with no run"
)

// AllCauses returns each of them once.
func AllCauses() []Cause { return []Cause{Rate, Length, Extra, Commitment, Waived, NotBilled, NoRun} }

// Causes has by how much each cause makes the bill higher than the ledger.
type Causes map[Cause]catalog.Money

// Share is one cause's part of a difference.
type Share struct {
	Cause Cause         `json:"cause"`
	USD   catalog.Money `json:"usd"`
}

func (c Causes) add(other Causes) {
	for cause, amount := range other {
		c[cause] += amount
	}
}

// Shares returns the causes that make a difference, the largest first.
func (c Causes) Shares() []Share {
	shares := []Share{}
	for cause, amount := range c {
		if amount != 0 {
			shares = append(shares, Share{Cause: cause, USD: amount})
		}
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.USD.Abs(), a.USD.Abs()), cmp.Compare(a.Cause, b.Cause))
	})
	return shares
}

// Largest is empty if there is no difference.
func (c Causes) Largest() Cause {
	shares := c.Shares()
	if len(shares) == 0 {
		return ""
	}
	return shares[0].Cause
}

// MarshalJSON gives the shares.
func (c Causes) MarshalJSON() ([]byte, error) { return json.Marshal(c.Shares()) }
