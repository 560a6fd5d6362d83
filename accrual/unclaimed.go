package accrual

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Unclaimed returns a provider's runs that have not ended, and whose claim is known to be missing.
func (l *Ledger) Unclaimed(ctx context.Context, provider string) ([]Run, error) {
	const where = "outcome = '' AND kind = 'machine' AND provider = ? AND (orphan != '' OR through < missed_at)"
	return l.runsWhere(ctx, where, provider)
}

// BookRemoved books the last version of a claim that is gone. If its run has not ended, that is unclaimed from now on.
func (l *Ledger) BookRemoved(ctx context.Context, now time.Time, claim *v1alpha1.NodeClaim) error {
	if _, err := l.Book(ctx, now, *claim); err != nil {
		return err
	}
	return l.write(ctx, func(v View) error {
		return v.exec("UPDATE runs SET missed_at = through + 1 WHERE claim_uid = ? AND orphan = '' AND outcome = ''", claim.Key())
	})
}

// BookVanished ends an unclaimed run whose machine is gone, or out of reach. If the provider gave no time for that, endedAt is zero.
func (l *Ledger) BookVanished(ctx context.Context, run Run, endedAt, now time.Time) error {
	run.Outcome = v1alpha1.ReasonVanished
	if endedAt.IsZero() {
		run.Latest = now
	} else {
		run.Through = later(run.Start, endedAt)
	}
	return l.write(ctx, func(v View) error {
		return v.upsert(run)
	})
}
