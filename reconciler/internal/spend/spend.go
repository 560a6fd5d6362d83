// Package spend runs the accrual pass on its schedule, and shows what the pass
// found: in the metrics, and on each NodeClaim.
package spend

import (
	"context"
	"errors"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// Accruer books the running instances and the volumes in the ledger.
type Accruer struct {
	Ledger *accrual.Ledger
	// Claims reads from the cache.
	Claims   client.Reader
	Schedule cron.Schedule
	Meter    *Meter
	Mirror   *Mirror
	// GPUTimes returns what the agents have said of their GPUs.
	GPUTimes func() map[types.UID]accrual.GPUTime
	Clock    clock.Clock
	// Recheck is the wait after a pass has failed.
	Recheck time.Duration

	// Passes gets an event after each pass. With a buffer of one, the passes that are not taken yet count as one.
	Passes chan<- event.TypedGenericEvent[struct{}]
}

// Start makes a pass at once, and then follows the schedule until the context ends.
func (a *Accruer) Start(ctx context.Context) error {
	last := a.Clock.Now()
	succeeded := a.pass(ctx, last)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.Clock.After(min(a.Schedule.Next(last).Sub(a.Clock.Now()), a.Recheck)):
		}
		now := a.Clock.Now()
		due := !now.Before(a.Schedule.Next(last))
		clockWentBack := now.Before(last)
		// Budgets hold while the ledger is at fault, so a fault does not wait for the schedule.
		if due || clockWentBack || !succeeded || a.Ledger.Probe(ctx) != nil {
			last = now
			succeeded = a.pass(ctx, now)
		}
	}
}

// pass reports whether it succeeded.
func (a *Accruer) pass(ctx context.Context, now time.Time) bool {
	_, accrueErr := a.Ledger.Accrue(ctx, a.Claims, now)
	watch.Signal(a.Passes)
	gpusErr := a.Ledger.BookGPUTimes(ctx, a.GPUTimes())
	open, readErr := a.Meter.catchUp(ctx)
	a.Mirror.offer(open)
	a.Meter.timePass(now, a.Clock.Since(now), accrueErr == nil)

	err := errors.Join(accrueErr, gpusErr, readErr)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Accrual failed; the next pass makes up for it")
	}
	return err == nil
}
