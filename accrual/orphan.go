package accrual

import (
	"cmp"
	"context"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// BookOrphan writes the time that an instance ran with no claim.
//
// The observed run needs only what a provider knows: its claim, provider, instance, times and
// any price, and an Outcome if it has ended. If the ledger has the claim's own run, the orphan
// takes its owner from that, and what the provider does not say of its price. If that run
// had the same instance, the orphan goes on from its end, at its price.
func (l *Ledger) BookOrphan(ctx context.Context, observed Run) error {
	return l.write(ctx, func(v View) error {
		return v.bookOrphan(observed)
	})
}

func (v View) bookOrphan(observed Run) error {
	var claimRun Run
	alreadyBooked := false
	err := v.eachRun(func(run Run) {
		if run.Orphan {
			alreadyBooked = true
		} else {
			claimRun = run
		}
	}, "claim_uid = ? AND orphan IN ('', ?)", observed.Claim, observed.InstanceID)
	if err != nil {
		return err
	}

	orphan := newOrphanRun(claimRun, observed)
	sameInstance := claimRun.Started && claimRun.InstanceID == observed.InstanceID
	if !sameInstance || !claimRun.Rate.Priced() {
		orphan.reprice(overlay(claimRun.Price(), observed.Price()), 0)
	}
	if sameInstance {
		// The claim's run has paid for the time so far, and for the billing minimum.
		orphan.Start = claimRun.Through
		orphan.Minimum = 0
		orphan.Prepaid = max(claimRun.Minimum-claimRun.Through.Sub(claimRun.Start), 0)
		if !alreadyBooked && orphan.Through.UnixMilli() <= orphan.Start.UnixMilli() {
			return nil
		}
	}
	orphan.Through = later(orphan.Start, orphan.Through)

	if sameInstance && !claimRun.final() {
		// The claim's run ends here, so that it cannot grow into the orphan's.
		claimRun.Outcome = v1alpha1.ReasonClaimDeleted
		claimRun.Latest = time.Time{}
		return v.upsert(claimRun, orphan)
	}
	return v.upsert(orphan)
}

// newOrphanRun lays what the provider reported over the claim's own run, which may be the zero Run.
func newOrphanRun(claimRun, observed Run) Run {
	orphan := claimRun
	orphan.Orphan = true
	orphan.Minimum = max(claimRun.Minimum, observed.Minimum)
	orphan.Claim = observed.Claim
	orphan.Provider = observed.Provider
	orphan.Region = cmp.Or(claimRun.Region, observed.Region)
	orphan.InstanceID = observed.InstanceID

	orphan.Started = true
	orphan.Start = observed.Start
	orphan.Through = observed.Through
	orphan.Latest = observed.Latest
	orphan.IdleFrom = time.Time{}
	orphan.GPUTime = GPUTime{}
	orphan.Outcome = observed.Outcome
	orphan.ExitCode = nil
	return orphan
}

// overlay returns the price that was observed, with the quote's parts for those that it lacks.
func overlay(quoted, observed catalog.Price) catalog.Price {
	price := quoted
	if observed.Disk.Quantity > 0 {
		price = observed
	}
	price.Machine = cmp.Or(observed.Machine, quoted.Machine)
	return price
}

// OpenOrphans returns a provider's orphans whose end the ledger does not have.
func (l *Ledger) OpenOrphans(ctx context.Context, provider string) ([]Run, error) {
	var orphans []Run
	collect := func(run Run) { orphans = append(orphans, run) }
	err := l.Read(ctx, func(v View) error {
		return v.eachRun(collect, "outcome = '' AND kind = 'machine' AND orphan != '' AND provider = ?", provider)
	})
	return orphans, err
}
