package quota

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// presumedRunning is how long after it was last seen an instance counts as surely running: a little over a poll.
const presumedRunning = 5 * time.Second

// spending knows each scope's spend at any moment, without waiting for the ledger.
// It takes the runs that have claims from those claims, and the rest from the ledger.
type spending struct {
	ledger   *accrual.Ledger
	lastSeen *cloud.LastSeen

	mu       sync.Mutex
	accounts map[Scope]*account
	// accruals counts the accrual passes. Each may have brought orphans, volumes or a gap.
	accruals int
}

// account is one scope's spend.
type account struct {
	runs map[types.UID]trackedRun
	// budgeted means that a run is kept after its claim has gone, until the ledger is read again.
	budgeted bool
	reading  reading
	// volumes has the open rows of the last reading. It outlasts a reading that is dropped, so that the burn rate does not dip.
	volumes []accrual.Billing
	// drops counts the readings that were dropped, so that one which was under way at the time is dropped too.
	drops int

	// bound is an upper bound of the status: the exact one of the time boundAt, plus the whole cost and rate of each
	// claim that has changed since. That counts some runs twice, which only makes upperBound ask for the exact status sooner.
	bound   BudgetStatus
	boundAt time.Time
}

func (a *account) dropReading() {
	a.reading = reading{}
	a.bound = BudgetStatus{}
	a.drops++
}

// reading is what the ledger had for one period.
type reading struct {
	period   accrual.Span
	accruals int
	// settled leaves out the runs that the account tracks itself.
	settled catalog.Money
	// unknown says why the ledger may lack some of the spend.
	unknown error
}

func (r reading) covers(period accrual.Period) bool {
	return r.period.From.Equal(period.From) && r.period.To.Equal(period.To)
}

// trackedRun is a run as its claim last showed it.
type trackedRun struct {
	billing accrual.Billing
	running bool
	// storedLastSeen is the claim's status.lastSeenAt, which outlives a manager.
	storedLastSeen time.Time
	claimGone      bool
}

func newSpending(ledger *accrual.Ledger, lastSeen *cloud.LastSeen) *spending {
	return &spending{ledger: ledger, lastSeen: lastSeen, accounts: map[Scope]*account{}}
}

// account must be called under the lock.
func (s *spending) account(scope Scope) *account {
	if s.accounts[scope] == nil {
		s.accounts[scope] = &account{runs: map[types.UID]trackedRun{}}
	}
	return s.accounts[scope]
}

// observe takes in a version of a claim. If maybeBooked is true, the last reading of the ledger may have counted its run.
func (s *spending) observe(claim *v1alpha1.NodeClaim, gone, maybeBooked bool, now time.Time) {
	// The schema lets no unreadable price through.
	run, _ := accrual.RunOf(claim, now)
	if !run.Started {
		return
	}
	tracked := trackedRun{billing: run.Billing, running: run.Outcome == "" && !gone, claimGone: gone}
	if claim.Status.LastSeenAt != nil {
		tracked.storedLastSeen = claim.Status.LastSeenAt.Time
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.account(scopeOf(claim))
	if before, known := account.runs[run.Claim]; maybeBooked && !gone && (!known || before.claimGone) {
		// To count the run twice could end Pods for money that was never spent.
		account.dropReading()
	}
	account.bound.Spent += run.CostIn(accrual.AllTime())
	account.bound.Burn += run.Rate
	if gone && !account.budgeted {
		delete(account.runs, run.Claim)
		return
	}
	account.runs[run.Claim] = tracked
}

// accrued notes that the ledger may have news.
func (s *spending) accrued() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accruals++
}

// withVolumes returns the scopes that pay for a volume now, or did at their last reading.
func (s *spending) withVolumes(ctx context.Context) []Scope {
	// If the ledger fails, so has the accrual pass, and another follows soon.
	pools, _ := s.ledger.PoolsWithVolumes(ctx)
	var scopes []Scope
	for _, pool := range pools {
		scopes = append(scopes, PoolScope(pool))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for scope, account := range s.accounts {
		if len(account.volumes) > 0 {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// refresh reads a scope's past spend from the ledger, unless the last reading is up to date.
func (s *spending) refresh(ctx context.Context, policy Policy, now time.Time) {
	var period accrual.Period
	if policy.Budget != nil {
		// A bad time zone shows in the status.
		period, _ = accrual.BudgetPeriod(policy.Budget, now)
	}

	s.mu.Lock()
	account := s.account(policy.Scope)
	account.budgeted = policy.Budget != nil
	last := account.reading
	drops := account.drops
	fresh := reading{period: period.Span, accruals: s.accruals}
	// The ledger had each of these runs before its claim went.
	booked := map[types.UID]bool{}
	for claim, run := range account.runs {
		if run.claimGone {
			booked[claim] = true
		}
	}
	s.mu.Unlock()
	if last.covers(period) && last.accruals == fresh.accruals && last.unknown == nil {
		return
	}

	// The fault is taken before the reading too, which must not be of a new file whose gap is yet to be recorded.
	fresh.unknown = s.ledger.Fault()
	volumes, err := s.read(ctx, policy, booked, &fresh)
	fresh.unknown = cmp.Or(fresh.unknown, s.ledger.Fault())

	s.mu.Lock()
	defer s.mu.Unlock()
	account.bound = BudgetStatus{}
	if err != nil {
		account.reading.unknown = err
		return
	}
	account.volumes = volumes
	if account.drops != drops {
		return
	}
	account.reading = fresh
	for claim := range booked {
		delete(account.runs, claim)
	}
}

// read returns a scope's open volumes. If the scope has a budget, it fills in the reading as of the same moment.
func (s *spending) read(ctx context.Context, policy Policy, booked map[types.UID]bool, into *reading) ([]accrual.Billing, error) {
	if policy.Budget == nil && into.unknown != nil {
		// Only a budget is worth waiting for a ledger that is at fault.
		return nil, into.unknown
	}

	var volumes []accrual.Billing
	err := s.ledger.Read(ctx, func(view accrual.View) error {
		open, err := view.OpenVolumes(policy.Scope.Name)
		for i := range open {
			volumes = append(volumes, open[i].Billing)
		}
		if err != nil || policy.Budget == nil {
			return err
		}
		return s.settle(view, policy.Scope, booked, into)
	})
	return volumes, err
}

// settle adds up the ledger's charges for the reading's period, but for the runs that the account goes on tracking.
func (s *spending) settle(view accrual.View, scope Scope, booked map[types.UID]bool, into *reading) error {
	gaps, err := view.Gaps(into.period)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		if !gap.Acknowledged {
			into.unknown = fmt.Errorf("%s; to go on with what it has, run `nebula ledger acknowledge`", gap)
			break
		}
	}
	return view.PoolCharges(scope.Name, into.period, func(charge accrual.Charge) {
		if charge.Orphan || charge.IsVolume() || booked[charge.Claim] || !s.tracks(scope, charge.Claim) {
			into.settled += charge.Cost
		}
	})
}

func (s *spending) tracks(scope Scope, claim types.UID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, tracked := s.account(scope).runs[claim]
	return tracked
}

// upperBound returns a status that is good only for asking whether the budget holds or
// ends anything. Far from the limit, it need not go through every run.
func (s *spending) upperBound(policy Policy, now time.Time) BudgetStatus {
	s.mu.Lock()
	account := s.account(policy.Scope)
	bound := account.bound
	age := now.Sub(account.boundAt)
	s.mu.Unlock()

	sameBudget := bound.Budget != nil && *bound.Budget == *policy.Budget
	samePeriod := age >= 0 && now.Before(bound.Period.To)
	trusted := bound.Unknown == nil && s.ledger.Fault() == nil
	if sameBudget && samePeriod && trusted && bound.Spent+bound.TotalBurn().For(age+time.Second) < bound.Limit {
		return bound
	}
	return s.status(policy, now)
}

func (s *spending) status(policy Policy, now time.Time) BudgetStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.account(policy.Scope)
	var status BudgetStatus
	if policy.Budget != nil {
		status = s.settledStatus(account.reading, policy.Budget, now)
	}
	for claim, run := range account.runs {
		upToNow := run.billing
		upToLastSeen := run.billing
		if run.running {
			status.Burn += run.billing.Rate
			upToNow.Through = now
			upToLastSeen.Through = s.surelyRanUntil(claim, run, now)
		}
		if policy.Budget != nil {
			status.Spent += upToNow.CostIn(status.Period.Span)
			status.Certain += upToLastSeen.CostIn(status.Period.Span)
		}
	}
	for _, booked := range account.volumes {
		status.addVolume(booked, now)
	}
	account.bound = status
	account.boundAt = now
	return status
}

// addVolume takes a volume to have lasted since it was last booked. That is not Certain, as it may have been deleted.
func (s *BudgetStatus) addVolume(booked accrual.Billing, now time.Time) {
	s.VolumeBurn += booked.Rate
	if s.Budget == nil || !now.After(booked.Through) {
		return
	}
	upToNow := booked
	upToNow.Through = now
	s.Spent += upToNow.CostIn(s.Period.Span) - booked.CostIn(s.Period.Span)
}

// settledStatus is a budget's status by the ledger alone.
func (s *spending) settledStatus(last reading, budget *v1alpha1.Budget, now time.Time) BudgetStatus {
	period, err := accrual.BudgetPeriod(budget, now)
	status := BudgetStatus{
		Budget:  budget,
		Period:  period,
		Limit:   catalog.MoneyOf(budget.USD),
		Unknown: cmp.Or(err, s.ledger.Fault(), last.unknown),
	}
	if !last.covers(period) {
		status.Unknown = cmp.Or(status.Unknown, errUnread)
		return status
	}
	status.Spent = last.settled
	status.Certain = last.settled
	return status
}

func (s *spending) surelyRanUntil(claim types.UID, run trackedRun, now time.Time) time.Time {
	seen := s.lastSeen.At(claim)
	if run.storedLastSeen.After(seen) {
		seen = run.storedLastSeen
	}
	if until := seen.Add(presumedRunning); until.Before(now) {
		return until
	}
	return now
}
