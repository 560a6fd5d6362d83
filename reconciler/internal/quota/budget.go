package quota

import (
	"errors"
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// errUnread means that a scope's past spend is about to be read from the ledger.
var errUnread = errors.New("the ledger is being read")

// BudgetStatus is a scope's spend at one moment.
type BudgetStatus struct {
	// Burn is the price per hour of the instances that are billed now.
	Burn catalog.Rate
	// VolumeBurn is that of the volumes, as of the last accrual pass. They go on costing money when nothing runs.
	VolumeBurn catalog.Rate

	// The rest is zero unless the scope has a budget.
	Budget *v1alpha1.Allowance
	Period accrual.Period
	Limit  catalog.Money
	// Spent takes every instance to be running until its claim says otherwise.
	Spent catalog.Money
	// Certain takes no instance or volume to have lasted after it was last seen, as it may have ended during an outage.
	Certain catalog.Money
	// Unknown says why more than Spent may have been spent.
	Unknown error
}

// TotalBurn is how fast the scope spends.
func (s BudgetStatus) TotalBurn() catalog.Rate { return s.Burn + s.VolumeBurn }

// Known reports whether the scope has a budget, and its spend can be trusted.
func (s BudgetStatus) Known() bool { return s.Budget != nil && s.Unknown == nil }

// unread reports whether the status is provisional, because the period's past spend has yet to be read.
func (s BudgetStatus) unread() bool { return errors.Is(s.Unknown, errUnread) }

// Low reports whether 80% of the budget is spent.
func (s BudgetStatus) Low() bool { return s.Budget != nil && s.Spent >= s.lowAt() }

func (s BudgetStatus) lowAt() catalog.Money { return s.Limit - s.Limit/5 }

// Exhausted reports whether the budget is spent.
func (s BudgetStatus) Exhausted() bool {
	return s.Budget != nil && !s.Period.To.IsZero() && s.Spent >= s.Limit
}

// terminates reports whether running Pods must end. That is never done on a guess.
func (s BudgetStatus) terminates() bool {
	return s.Exhausted() && s.Budget.OnExhausted == v1alpha1.Terminate && s.Certain >= s.Limit
}

// PendingReason says why the budget allows no launch. The reason is empty if it allows one.
func (s BudgetStatus) PendingReason() (reason, message string) {
	if !s.Budget.Enforced() {
		return "", ""
	}
	return s.Trouble()
}

// Trouble says that the budget is spent, or that its spend is unknown. The reason is empty if neither is so.
func (s BudgetStatus) Trouble() (reason, message string) {
	switch {
	case s.Exhausted():
		next := s.Period.To.Format("2006-01-02 15:04 MST")
		message = fmt.Sprintf("the budget of $%s for %s is spent; the next begins at %s", s.Limit, s.Period.Name, next)
		return v1alpha1.BudgetExhaustedReason, message
	case s.Unknown != nil:
		return v1alpha1.LedgerUnavailableReason, "the spend against the budget is unknown: " + s.Unknown.Error()
	default:
		return "", ""
	}
}

// RunsOutAt returns when the budget is spent if the burn rate lasts. It is zero if that is past, or after the period's end.
func (s BudgetStatus) RunsOutAt(now time.Time) time.Time {
	left := s.timeTo(s.Limit)
	if !s.Known() || left == 0 || !now.Add(left).Before(s.Period.To) {
		return time.Time{}
	}
	return now.Add(left)
}

// timeTo returns how long it takes until an amount is spent. It is 0 if that is past, or beyond any period.
func (s BudgetStatus) timeTo(amount catalog.Money) time.Duration {
	const longestPeriodHours = 93 * 24
	hours := (amount - s.Spent).Float() / catalog.Money(s.TotalBurn()).Float()
	if amount <= s.Spent || hours > longestPeriodHours {
		return 0
	}
	// The ledger counts whole milliseconds, so one more makes sure that the amount is reached.
	return time.Duration(hours*float64(time.Hour)) + time.Millisecond
}
