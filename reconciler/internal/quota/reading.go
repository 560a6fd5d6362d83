package quota

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// Reader reads the ledger for all of a Tracker's scopes at once: after each accrual pass, and when a scope lacks its period.
// It is a controller of its own, so that a long read holds up no check of another scope.
type Reader struct {
	Tracker *Tracker
	// Pools reads from the cache.
	Pools client.Reader
	// Accruals has an event after each accrual pass.
	Accruals <-chan event.TypedGenericEvent[struct{}]
}

// SetupWithManager adds the reader to the manager.
func (r *Reader) SetupWithManager(mgr manager.Manager) error {
	read := func(_ context.Context, _ struct{}, queue watch.Queue[struct{}]) { queue.Add(struct{}{}) }
	return builder.TypedControllerManagedBy[struct{}](mgr).
		Named("quota-reader").
		WatchesRawSource(watch.Channel(r.Accruals, read)).
		WatchesRawSource(watch.Channel(r.Tracker.spending.readSoon, read)).
		Complete(r)
}

// Reconcile makes one reading, and has each scope checked that it may have news for.
func (r *Reader) Reconcile(ctx context.Context, _ struct{}) (reconcile.Result, error) {
	tracker := r.Tracker
	if err := tracker.awaitSync(ctx); err != nil {
		return reconcile.Result{}, err
	}
	awaiting := tracker.spending.takeAwaiting()
	var pools v1alpha1.NodePoolList
	// A read of the cache fails only at shutdown.
	_ = r.Pools.List(ctx, &pools, client.UnsafeDisableDeepCopy)
	budgeted := slices.Clone(tracker.budgets.all())
	for i := range pools.Items {
		if pool := &pools.Items[i]; pool.Spec.Budget != nil {
			budgeted = append(budgeted, scopes.OfPool(pool))
		}
	}

	// A pool's burn rate has the ledger's volumes, with or without a budget.
	hadVolumes := tracker.spending.poolsWithVolumes()
	trusted := tracker.spending.read(ctx, budgeted, tracker.clock.Now())
	tracker.checkSoon(slices.Concat(scopesIn(budgeted), hadVolumes, tracker.spending.poolsWithVolumes()))
	for scope := range awaiting {
		tracker.checkAfter(scope, 0)
	}
	if !trusted {
		return reconcile.Result{RequeueAfter: tracker.recheck}, nil
	}
	return reconcile.Result{}, nil
}

// reading is what the ledger had when it was last read.
type reading struct {
	accrual.Reading
	// tried is false until the first read has ended.
	tried bool
	// fault is set if the last read failed, or if the ledger was at fault during it.
	fault error
	// gaps are those that nobody has acknowledged.
	gaps []accrual.Gap
}

// doubtIn says why the reading may lack some of a span's spend. It is nil if the reading can be trusted.
func (r reading) doubtIn(span accrual.Span) error {
	if r.fault != nil {
		return r.fault
	}
	for _, gap := range r.gaps {
		if gap.From.Before(span.To) && gap.To.After(span.From) {
			return fmt.Errorf("%s; to go on with what it has, run `nebula ledger acknowledge`", gap)
		}
	}
	return nil
}

func (s *spending) takeAwaiting() sets.Set[scopes.Scope] {
	s.mu.Lock()
	defer s.mu.Unlock()
	awaiting := s.awaiting
	s.awaiting = sets.New[scopes.Scope]()
	return awaiting
}

func (s *spending) poolsWithVolumes() []scopes.Scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	pools := sets.New[scopes.Scope]()
	for _, volume := range s.reading.Volumes {
		if volume.Owner.Pool != "" {
			pools.Insert(scopes.Pool(volume.Owner.Pool))
		}
	}
	return pools.UnsortedList()
}

// read takes each budget's past spend from the ledger, and reports whether all of them can trust it.
func (s *spending) read(ctx context.Context, budgeted []scopes.Policy, now time.Time) (trusted bool) {
	var accounts []accrual.Account
	for _, policy := range budgeted {
		// A bad time zone shows in the status.
		if period, err := policy.Period(now); err == nil {
			accounts = append(accounts, policy.Account(period.Span))
		}
	}
	wasGone := s.trackedClaims()

	// The fault is taken before the reading too, which must not be of a new file whose gap is yet to be recorded.
	fresh := reading{tried: true, fault: s.ledger.Fault()}
	err := s.ledger.Read(ctx, func(view accrual.View) error {
		gaps, err := view.UnacknowledgedGaps()
		if err != nil {
			return err
		}
		fresh.gaps = gaps
		fresh.Reading, err = s.tally.Update(view, accounts, slices.Collect(maps.Keys(wasGone)))
		return err
	})
	fresh.fault = cmp.Or(err, fresh.fault, s.ledger.Fault())

	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.bounds)
	if err != nil {
		s.reading.tried = true
		s.reading.fault = err
		return false
	}
	s.reading = fresh
	s.settle(wasGone)
	return !slices.ContainsFunc(accounts, func(account accrual.Account) bool { return fresh.doubtIn(account.Span) != nil })
}

// trackedClaims says of each tracked run whether its claim is gone.
func (s *spending) trackedClaims() map[types.UID]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	gone := map[types.UID]bool{}
	for _, owned := range s.byOwner {
		for claim, run := range owned.runs {
			gone[claim] = run.claimGone
		}
	}
	return gone
}

// settle takes the runs that a new reading was asked about. It must be called under the lock.
func (s *spending) settle(wasGone map[types.UID]bool) {
	for key, owned := range s.byOwner {
		for claim, run := range owned.runs {
			gone, asked := wasGone[claim]
			if asked {
				run.unchecked = false
			}
			if gone && run.claimGone {
				// The ledger had the run before its claim went.
				delete(owned.runs, claim)
			}
		}
		if len(owned.runs) == 0 {
			delete(s.byOwner, key)
		}
	}
}
