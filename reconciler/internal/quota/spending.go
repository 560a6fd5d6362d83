package quota

import (
	"cmp"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// presumedRunning is how long after it was last seen an instance counts as surely running: a little over a poll.
const presumedRunning = 5 * time.Second

// spending knows each scope's spend at any moment, without waiting for the ledger.
// It starts from its last reading of the ledger, and goes by a run's claim wherever it has one.
type spending struct {
	ledger   *accrual.Ledger
	lastSeen *cloud.LastSeen
	// tally belongs to read, whose calls never overlap.
	tally accrual.Tally
	// readSoon has an event while some scope waits for a reading.
	readSoon chan event.TypedGenericEvent[struct{}]

	mu sync.Mutex
	// byOwner goes by the owners' keys. A run stays after its claim has gone, until the ledger is read again.
	byOwner map[string]ownerRuns
	reading reading
	// awaiting has the scopes that wait for the next reading.
	awaiting sets.Set[scopes.Scope]

	// bounds has each scope's last exact status since the reading.
	bounds map[scopes.Scope]bound
	// changes adds up the whole cost and the rate of each claim that changes, in any scope.
	changes changes
}

type ownerRuns struct {
	owner accrual.Owner
	runs  map[types.UID]*trackedRun
}

// trackedRun is a run as its claim last showed it.
type trackedRun struct {
	billing accrual.Billing
	running bool
	// storedLastSeen is the claim's status.lastSeenAt, which outlives a manager.
	storedLastSeen time.Time
	claimGone      bool
	// unchecked means that the last reading may have counted the run, and does not say so.
	unchecked bool
}

type changes struct {
	cost catalog.Money
	burn catalog.Rate
}

// bound is an exact status, and what it was worked out from.
type bound struct {
	status  BudgetStatus
	policy  scopes.Policy
	at      time.Time
	changes changes
}

func newSpending(ledger *accrual.Ledger, lastSeen *cloud.LastSeen) *spending {
	return &spending{
		ledger:   ledger,
		lastSeen: lastSeen,
		readSoon: make(chan event.TypedGenericEvent[struct{}], 1),
		byOwner:  map[string]ownerRuns{},
		awaiting: sets.New[scopes.Scope](),
		bounds:   map[scopes.Scope]bound{},
	}
}

// observe takes in a version of a claim. If maybeBooked is true, the last reading of the ledger may have counted its run.
func (s *spending) observe(claim *v1alpha1.NodeClaim, gone, maybeBooked bool, now time.Time) {
	// The schema lets no unreadable price through.
	run, _ := accrual.RunOf(claim, now)
	if !run.Started {
		return
	}
	owner := run.Owner()
	key := owner.Key()

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.byOwner[key]; !known {
		s.byOwner[key] = ownerRuns{owner: owner, runs: map[types.UID]*trackedRun{}}
	}
	runs := s.byOwner[key].runs
	if runs[run.Claim] == nil {
		runs[run.Claim] = &trackedRun{unchecked: maybeBooked}
	}
	tracked := runs[run.Claim]
	tracked.billing = run.Billing
	tracked.running = run.Outcome == "" && !gone
	tracked.claimGone = gone
	if claim.Status.LastSeenAt != nil {
		tracked.storedLastSeen = claim.Status.LastSeenAt.Time
	}
	s.changes.cost += run.CostIn(accrual.AllTime())
	s.changes.burn += run.Rate
}

// upperBound returns a status that is good only for asking whether the budget holds or ends anything. Far from the limit,
// it need not go through every run: it takes every claim that has changed since the last exact status to be the scope's, and new.
func (s *spending) upperBound(policy scopes.Policy, now time.Time) BudgetStatus {
	s.mu.Lock()
	last := s.bounds[policy.Scope]
	status := last.status
	status.Spent += s.changes.cost - last.changes.cost
	status.Burn += s.changes.burn - last.changes.burn
	s.mu.Unlock()

	age := now.Sub(last.at)
	samePeriod := age >= 0 && now.Before(status.Period.To)
	trusted := status.Unknown == nil && s.ledger.Fault() == nil
	if samePeriod && trusted && reflect.DeepEqual(last.policy, policy) && status.Spent+status.TotalBurn().For(age+time.Second) < status.Limit {
		return status
	}
	return s.status(policy, now)
}

// status asks for a reading if it lacks one.
func (s *spending) status(policy scopes.Policy, now time.Time) BudgetStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, booked := s.bookedStatus(policy, now)
	for _, owned := range s.byOwner {
		if !owned.owner.Matches(policy.Selector) {
			continue
		}
		for claim, run := range owned.runs {
			status.addRun(run, booked[claim], s.surelyRanUntil(claim, run, now), now)
		}
	}
	for _, volume := range s.reading.Volumes {
		if volume.Owner.Matches(policy.Selector) {
			status.addVolume(volume.Billing, now)
		}
	}

	s.bounds[policy.Scope] = bound{status: status, policy: policy, at: now, changes: s.changes}
	if status.unread() {
		s.awaiting.Insert(policy.Scope)
		watch.Signal(s.readSoon)
	}
	return status
}

// bookedStatus is a scope's status by the ledger alone. The map has what its spend counts for each claim.
func (s *spending) bookedStatus(policy scopes.Policy, now time.Time) (BudgetStatus, map[types.UID]accrual.Billing) {
	if policy.Budget == nil {
		// A burn rate is worth waiting for the ledger's volumes, but not for a ledger that is at fault.
		if !s.reading.tried && s.ledger.Fault() == nil {
			return BudgetStatus{Unknown: errUnread}, nil
		}
		return BudgetStatus{}, nil
	}

	period, err := policy.Period(now)
	status := BudgetStatus{
		Budget:  policy.Budget,
		Period:  period,
		Limit:   catalog.MoneyOf(policy.Budget.USD),
		Unknown: cmp.Or(err, s.ledger.Fault(), s.reading.doubtIn(period.Span)),
	}
	spent, read := s.reading.Spent[policy.Account(period.Span).Key()]
	if !read {
		status.Unknown = cmp.Or(status.Unknown, errUnread)
		return status, nil
	}
	status.Spent = spent
	status.Certain = spent
	return status, s.reading.Booked
}

// addRun puts what a run's claim shows in the place of what was booked for it.
func (s *BudgetStatus) addRun(run *trackedRun, booked accrual.Billing, surelyRanUntil, now time.Time) {
	upToNow := run.billing
	upToLastSeen := run.billing
	if run.running {
		s.Burn += run.billing.Rate
		upToNow.Through = now
		upToLastSeen.Through = surelyRanUntil
	}
	if s.Budget == nil {
		return
	}
	if run.unchecked {
		// To count the run twice could end Pods for money that was never spent.
		s.Unknown = cmp.Or(s.Unknown, errUnread)
		return
	}
	counted := booked.CostIn(s.Period.Span)
	s.Spent += upToNow.CostIn(s.Period.Span) - counted
	s.Certain += upToLastSeen.CostIn(s.Period.Span) - counted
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

func (s *spending) surelyRanUntil(claim types.UID, run *trackedRun, now time.Time) time.Time {
	seen := s.lastSeen.At(claim)
	if run.storedLastSeen.After(seen) {
		seen = run.storedLastSeen
	}
	if until := seen.Add(presumedRunning); until.Before(now) {
		return until
	}
	return now
}
