package claims

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// ledgerTimeout bounds how long a slow ledger can hold up a launch or a termination.
const ledgerTimeout = 2 * time.Second

// recall asks the ledger about a claim that this process meets for the first time, as a restore of etcd may have brought back
// one whose run is long over. If the ledger cannot be read, the claim goes on by its provider alone, but launches nothing.
func (c *Controller) recall(ctx context.Context, facts *machine.Facts, claim *v1alpha1.NodeClaim) {
	if facts.History.Recalled {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	run, err := c.Ledger.RunOfClaim(ctx, claim.Key())
	facts.Booking = bookingOf(run)
	// A result counts as taken in only once the claim has ended with it, as that write may fail.
	lacksInstance := facts.Booking.InstanceID != "" && claim.Status.InstanceID == ""
	lacksResult := facts.Booking.ExitCode != nil && claim.Status.FinishedAt == nil
	behind := facts.Booking.Outcome != "" || lacksInstance || lacksResult
	facts.History.Recalled = err == nil && !behind
}

// bookResult comes before a termination, with which the provider may drop the exit code. The claim
// alone would then have it, and after a restore of etcd the Pod would run again. A ledger at fault keeps no machine running.
func (c *Controller) bookResult(ctx context.Context, claim *v1alpha1.NodeClaim) {
	if claim.Status.ExitCode == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	_, _ = c.Ledger.Book(ctx, c.Clock.Now(), *claim)
}

func bookingOf(run accrual.Run) machine.Booking {
	booking := machine.Booking{
		InstanceID: run.InstanceID,
		Price:      run.Price(),
		Workload:   run.WorkloadState(),
		Through:    run.Through,
		Latest:     run.Latest,
		Outcome:    run.Result(),
		ExitCode:   run.ExitCode,
		FinishedAt: run.IdleFrom,
	}
	if run.Started {
		booking.StartedAt = run.Start
	}
	return booking
}
