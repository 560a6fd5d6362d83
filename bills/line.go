// Package bills has the lines of a cloud's bill, in one form for every cloud.
//
// Package focus reads them from a file, and each provider's adapter from its cloud. The ledger
// keeps those that are ours, and package compare holds them against the runs.
package bills

import (
	"context"
	"time"
)

// Kind says what a line pays for. The ledger stores its value.
type Kind string

// The kinds.
const (
	// Machine is the time of an instance or a pod.
	Machine Kind = "machine"
	// CoveredMachine is such time that a commitment, such as a Savings Plan, has paid for.
	CoveredMachine Kind = "covered"
	// Storage is the size of a volume or of a machine's disk, over time.
	Storage Kind = "storage"
	// Address is the time of a public address.
	Address Kind = "address"
	// Extra is what the ledger has no estimate of, such as transfer or tax.
	Extra    Kind = "extra"
	Credit   Kind = "credit"
	Purchase Kind = "purchase"
	// App is for all the machines of an install together, as Modal bills them. If the
	// bill tells their CPU and memory from their GPUs, then those are in an AppCPU line.
	App    Kind = "app"
	AppCPU Kind = "app-cpu"
)

// IsMachine reports whether the line is for the time of one machine.
func (k Kind) IsMachine() bool { return k == Machine || k == CoveredMachine }

// Line is one charge on a bill.
type Line struct {
	// Resource is the cloud's id for what was used. It is empty for a charge to the whole account.
	Resource string
	// Install and Claim are from the resource's tags, if the bill shows those.
	Install string
	Claim   string
	Service string
	Kind    Kind
	// Joined counts the earlier files of a stream that has several, one after the other.
	Joined int

	Start time.Time
	End   time.Time
	// Invoiced is a time in the month whose invoice has the line. A correction is invoiced later than its Start. It is zero if the bill does not say.
	Invoiced time.Time

	// Billed is what is invoiced. Effective has the commitments spread over their use.
	Billed    Amount
	Effective Amount
	// Length is the time that a machine is billed for, or zero if the bill does not say. With PerGPU it is summed over its GPUs.
	Length time.Duration
	PerGPU bool
}

// NewLine returns a line of a cloud that has no commitments, and says nothing of lengths.
func NewLine(resource string, kind Kind, start, end time.Time, amount Amount) Line {
	return Line{Resource: resource, Kind: kind, Start: start, End: end, Invoiced: start, Billed: amount, Effective: amount}
}

// Reading calls visit with every line of some days of a bill, also those of the account's other tenants.
// After an error, which may be visit's own, the lines so far are incomplete and must be dropped.
type Reading func(ctx context.Context, visit func(Line) error) error
