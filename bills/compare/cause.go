package compare

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/nebula-gitops/nebula/catalog"
)

// Cause is why a bill differs from the ledger.
type Cause int

// The causes.
const (
	// None is for no difference.
	None Cause = iota
	// Rate means another price for the same time, and Length another time at the same price.
	Rate
	Length
	// Extra is a difference in all that is billed beside the machine, such as its disk or its transfer.
	Extra
	// Commitment means that the time was paid for elsewhere, as by a Savings Plan.
	Commitment
	Waived
	NotBilled
	// NoRun is a leak.
	NoRun

	causeCount
)

var causeNames = [causeCount]string{
	Rate:       "rate",
	Length:     "length",
	Extra:      "extra",
	Commitment: "commitment",
	Waived:     "waived",
	NotBilled:  "not billed yet",
	NoRun:      "billed with no run",
}

func (c Cause) String() string { return causeNames[c] }

// MarshalText gives the cause's name.
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// AllCauses returns each but None.
func AllCauses() []Cause { return []Cause{Rate, Length, Extra, Commitment, Waived, NotBilled, NoRun} }

// Causes has by how much each cause makes the bill higher than the ledger.
type Causes [causeCount]catalog.Money

// Share is one cause's part of a difference.
type Share struct {
	Cause Cause         `json:"cause"`
	USD   catalog.Money `json:"usd"`
}

// Shares returns the causes that make a difference, the largest first.
func (c Causes) Shares() []Share {
	shares := []Share{}
	for cause, amount := range c {
		if amount != 0 {
			shares = append(shares, Share{Cause: Cause(cause), USD: amount})
		}
	}
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(b.USD.Abs(), a.USD.Abs()) })
	return shares
}

func (c Causes) largest() Cause {
	shares := c.Shares()
	if len(shares) == 0 {
		return None
	}
	return shares[0].Cause
}

// MarshalJSON gives the shares.
func (c Causes) MarshalJSON() ([]byte, error) { return json.Marshal(c.Shares()) }
