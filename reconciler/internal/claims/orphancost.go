package claims

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// book writes an orphan to the ledger as the provider shows it now.
func (s *Sweeper) book(ctx context.Context, orphan providers.Instance) error {
	prices, err := s.Catalog.Get(ctx)
	if err != nil || !isBilled(orphan) {
		return err
	}
	_, err = s.write(ctx, s.runOf(orphan, prices))
	return err
}

// bookFound books a sweep's orphans, and those that an earlier sweep could not. A ledger
// that is at fault keeps no orphan running, and the provider may never list an ended one again.
func (s *Sweeper) bookFound(ctx context.Context, orphans []providers.Instance) error {
	prices, err := s.Catalog.Get(ctx)
	if err != nil {
		return err
	}
	if s.unbooked == nil {
		s.unbooked = map[string]accrual.Run{}
	}
	for _, orphan := range orphans {
		if isBilled(orphan) {
			s.unbooked[orphan.ID] = s.runOf(orphan, prices)
		}
	}

	var failures []error
	for id, run := range s.unbooked {
		timedOut, err := s.write(ctx, run)
		if err == nil {
			delete(s.unbooked, id)
			continue
		}
		failures = append(failures, err)
		if timedOut {
			// Each further booking might wait out its deadline too.
			break
		}
	}
	return errors.Join(failures...)
}

// write gives each run a deadline of its own, or the last of thousands would never be booked.
func (s *Sweeper) write(ctx context.Context, run accrual.Run) (timedOut bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	err = s.Ledger.BookOrphan(ctx, run)
	return ctx.Err() != nil, err
}

func isBilled(orphan providers.Instance) bool {
	return orphan.State == providers.Running || !orphan.StartedAt.IsZero()
}

func (s *Sweeper) runOf(orphan providers.Instance, prices *catalog.Catalog) accrual.Run {
	run := accrual.Run{
		Claim:      orphan.Claim,
		Provider:   s.Cloud.Name(),
		Region:     orphan.Region,
		InstanceID: orphan.ID,
		Billing:    accrual.Billing{Start: cmp.Or(orphan.StartedAt, orphan.CreatedAt), Through: s.Clock.Now()},
	}
	run.Minimum = s.Cloud.Capabilities().MinimumBilled
	// A record that has lost its quote may still say which machine it was.
	bought := catalog.Machine{Provider: run.Provider, Region: orphan.Region, CapacityType: orphan.CapacityType, AcceleratorID: orphan.AcceleratorID}
	rate := cmp.Or(orphan.Rate, orphan.Quote, prices.RateOfWhole(bought))
	run.SetPrice(prices.PriceOf(run.Provider, orphan.Region, rate, orphan.Extras))
	if orphan.Unsure {
		// It was found turned off, so it may not have been billed since its container ended.
		run.Through = orphan.FinishedAt
	}
	if orphan.State != providers.Ended {
		return run
	}
	run.Outcome = v1alpha1.ReasonOrphan
	run.Through = billedUntil(orphan)
	if run.Through.IsZero() {
		run.Through = orphan.FinishedAt
		run.Latest = s.Clock.Now()
	}
	return run
}

// billedUntil is zero unless the provider says when an ended instance's bill stopped.
func billedUntil(ended providers.Instance) time.Time {
	if ended.Unsure {
		return time.Time{}
	}
	return ended.EndedAt
}

// bookEnds asks about each orphan that the ledger has as running, but for those that are known to be.
func (s *Sweeper) bookEnds(ctx context.Context, running []providers.Instance) error {
	open, err := s.Ledger.OpenOrphans(ctx, s.Cloud.Name())
	failures := []error{err}
	live := liveIDs(running)
	missingSince := s.missingSince
	s.missingSince = map[string]time.Time{}
	for _, run := range open {
		if !live.Has(run.InstanceID) {
			failures = append(failures, s.bookEnd(ctx, run, missingSince[run.InstanceID]))
		}
	}
	return errors.Join(failures...)
}

// bookEnd takes the time since which each sweep has failed to find the orphan, or zero.
func (s *Sweeper) bookEnd(ctx context.Context, run accrual.Run, missingSince time.Time) error {
	instance, err := s.Cloud.Get(ctx, s.refOf(run))
	now := s.Clock.Now()
	gone := errors.Is(err, providers.ErrNotFound)
	if err != nil && !gone {
		return err
	}
	missingSince = cmp.Or(missingSince, now)
	if gone && now.Sub(missingSince) < s.Cloud.Capabilities().Lag {
		// The provider may only overlook it, and a row that has ended cannot grow again.
		s.missingSince[run.InstanceID] = missingSince
		return nil
	}
	if gone || instance.State == providers.Ended && billedUntil(instance).IsZero() {
		// The provider gives no time, so the run ended between its last booking and now.
		run.Outcome = v1alpha1.ReasonOrphan
		run.Latest = now
		return s.Ledger.BookOrphan(ctx, run)
	}
	instance.StartedAt = cmp.Or(instance.StartedAt, run.Start)
	return s.book(ctx, instance)
}
