package claims

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// CountOrphans makes the runs that the ledger has, and no claim does, count against their pools' limits.
// Call it after an accrual pass, before any Pod is placed. Each sweep then keeps the count up to date.
func (s *Sweeper) CountOrphans(ctx context.Context) { s.countOrphans(ctx, nil, false) }

// countOrphans leaves out the runs that a complete list does not show as live.
func (s *Sweeper) countOrphans(ctx context.Context, listed []providers.Instance, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	runs, err := s.Ledger.Unclaimed(ctx, s.Cloud.Name())
	if err != nil {
		// The count stays as it is, and the accrual pass reports the fault.
		return
	}
	if complete {
		live := liveIDs(listed)
		runs = slices.DeleteFunc(runs, func(run accrual.Run) bool { return !live.Has(run.InstanceID) })
	}
	s.Quota.CountOrphans(s.Cloud.Name(), runs)
}

func liveIDs(instances []providers.Instance) sets.Set[string] {
	ids := sets.New[string]()
	for _, instance := range instances {
		if instance.State != providers.Ended {
			ids.Insert(instance.ID)
		}
	}
	return ids
}

// bookVanished books the end of each run whose claim was removed, and whose machine has ended, while no manager was there to see it.
func (s *Sweeper) bookVanished(ctx context.Context, listed []providers.Instance) error {
	runs, err := s.Ledger.Unclaimed(ctx, s.Cloud.Name())
	if err != nil {
		return err
	}
	live := liveIDs(listed)
	runOf := map[types.UID]accrual.Run{}
	var unlisted []providers.Instance
	for _, run := range runs {
		if !run.Orphan && !live.Has(run.InstanceID) {
			runOf[run.Claim] = run
			unlisted = append(unlisted, providers.Instance{Ref: s.refOf(run)})
		}
	}

	unowned, err := s.unowned(ctx, unlisted, hasClaim)
	failures := []error{err}
	for _, instance := range unowned {
		failures = append(failures, s.bookIfEnded(ctx, runOf[instance.Claim]))
	}
	return errors.Join(failures...)
}

func (s *Sweeper) bookIfEnded(ctx context.Context, run accrual.Run) error {
	instance, err := s.Cloud.Get(ctx, s.refOf(run))
	if !errors.Is(err, providers.ErrNotFound) && instance.State != providers.Ended {
		return err
	}
	run.Through = machine.Booking{StartedAt: run.Start, Through: run.Through}.SurelyRanUntil(s.Cloud.Capabilities())
	return s.Ledger.BookVanished(ctx, run, billedUntil(instance), s.Clock.Now())
}

// bookRecalled books each instance that had ended before this process began, and that neither a claim nor the ledger knows.
func (s *Sweeper) bookRecalled(ctx context.Context) error {
	var unknown []providers.Instance
	for _, instance := range s.Cloud.Recalled() {
		run, err := s.Ledger.RunOfClaim(ctx, instance.Claim)
		if err != nil {
			return err
		}
		if run.Claim != "" {
			s.Cloud.NoteBooked(instance.Claim)
			continue
		}
		unknown = append(unknown, instance)
	}

	unowned, err := s.unowned(ctx, unknown, hasClaim)
	failures := []error{err}
	for _, instance := range unowned {
		failures = append(failures, s.bookUnknown(ctx, instance))
	}
	return errors.Join(failures...)
}

// bookUnknown asks for the whole record first, as a recalled one may lack the container's times.
func (s *Sweeper) bookUnknown(ctx context.Context, recalled providers.Instance) error {
	whole, err := s.Cloud.Get(ctx, recalled.Ref)
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		return err
	}
	if whole.State == providers.Ended && !whole.StartedAt.IsZero() {
		recalled = whole
	}
	if err := s.book(ctx, recalled); err != nil {
		return err
	}
	s.Cloud.NoteBooked(recalled.Claim)
	return nil
}

func (s *Sweeper) refOf(run accrual.Run) providers.Ref {
	return providers.Ref{Install: s.Cloud.Install(), Claim: run.Claim, Pod: run.Pod.UID, ID: run.InstanceID, Region: run.Region}
}

func hasClaim(owners lifecycle.Owners, instance providers.Instance) bool {
	return owners.Has(instance.Claim)
}
