package claims

import (
	"cmp"
	"context"
	"errors"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// book writes orphans to the ledger as the provider shows them now.
func (s *Sweeper) book(ctx context.Context, orphans ...providers.Instance) error {
	prices, err := s.Catalog.Get(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, orphan := range orphans {
		if billed := orphan.State == providers.Running || !orphan.StartedAt.IsZero(); !billed {
			continue
		}
		// Each has a deadline of its own, or the last of thousands would never be booked.
		callCtx, cancel := context.WithTimeout(ctx, ledgerTimeout)
		failures = append(failures, s.Ledger.BookOrphan(callCtx, s.runOf(orphan, prices)))
		hangs := callCtx.Err() != nil
		cancel()
		if hangs {
			// Each further booking would wait out its deadline too.
			break
		}
	}
	return errors.Join(failures...)
}

func (s *Sweeper) runOf(orphan providers.Instance, prices *catalog.Catalog) accrual.Run {
	run := accrual.Run{
		Claim:      orphan.Claim,
		Provider:   s.Cloud.Name(),
		Region:     orphan.Region,
		InstanceID: orphan.ID,
		Billing:    accrual.Billing{Start: cmp.Or(orphan.StartedAt, orphan.CreatedAt), Through: s.Clock.Now()},
	}
	run.SetPrice(prices.PriceOf(run.Provider, orphan.Region, orphan.Rate, orphan.Extras))
	if orphan.State != providers.Ended {
		return run
	}
	run.Outcome = v1alpha1.ReasonOrphan
	run.Through = orphan.EndedAt
	if orphan.EndedAt.IsZero() {
		run.Latest = s.Clock.Now()
	}
	return run
}

// bookEnds asks about each orphan that the ledger has as running, but for those that are known to be.
func (s *Sweeper) bookEnds(ctx context.Context, running []providers.Instance) error {
	open, err := s.Ledger.OpenOrphans(ctx, s.Cloud.Name())
	failures := []error{err}
	live := liveIDs(running)
	for _, run := range open {
		if !live.Has(run.InstanceID) {
			failures = append(failures, s.bookEnd(ctx, run))
		}
	}
	return errors.Join(failures...)
}

func (s *Sweeper) bookEnd(ctx context.Context, run accrual.Run) error {
	instance, err := s.Cloud.Get(ctx, s.refOf(run))
	gone := errors.Is(err, providers.ErrNotFound)
	if err != nil && !gone {
		return err
	}
	if gone || instance.State == providers.Ended && instance.EndedAt.IsZero() {
		// The provider gives no time, so the run ended between its last booking and now.
		run.Outcome = v1alpha1.ReasonOrphan
		run.Latest = s.Clock.Now()
		return s.Ledger.BookOrphan(ctx, run)
	}
	instance.StartedAt = cmp.Or(instance.StartedAt, run.Start)
	return s.book(ctx, instance)
}
