// Package billing reads the providers' bills into the ledger, and shows the leaks that they reveal. A bill never ends a machine.
package billing

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/internal/billstatus"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	day = 24 * time.Hour
	// restatedFor is how long before the last read a cloud may since have changed its bill.
	restatedFor = 7 * day
	// longestWindow bounds a first read, and one after a long outage.
	longestWindow = 35 * day

	readTimeout = time.Hour
	// The wait after a read that failed doubles from the first of these to the second.
	firstRetry = time.Minute
	lastRetry  = time.Hour
)

// Reader reads one provider's bill on a schedule.
type Reader struct {
	Provider string
	Biller   providers.Biller
	Install  string
	Ledger   *accrual.Ledger
	Cluster  client.Writer
	// Schedule is in UTC.
	Schedule cron.Schedule
	// LastRead is labelled by provider.
	LastRead *prometheus.GaugeVec
	Clock    clock.Clock

	// status is the one that the cluster has, once this process has written it.
	status *billstatus.Status
}

// Start goes by the ledger's time of the last read, so a restart repeats no read, and a missed firing is made up for.
func (r *Reader) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("provider", r.Provider))
	retry := firstRetry
	for {
		wait, err := r.readIfDue(ctx)
		if err == nil {
			retry = firstRetry
		} else {
			now := r.Clock.Now().UTC()
			wait = min(retry, r.Schedule.Next(now).Sub(now))
			retry = min(2*retry, lastRetry)
		}

		select {
		case <-ctx.Done():
			return nil
		case <-r.Clock.After(min(wait, lastRetry)):
		}
	}
}

// readIfDue returns how long it is until the next read.
func (r *Reader) readIfDue(ctx context.Context) (time.Duration, error) {
	now := r.Clock.Now().UTC()
	last, from, err := r.window(ctx, now)
	if err != nil {
		return 0, err
	}
	if !last.IsZero() {
		r.LastRead.WithLabelValues(r.Provider).Set(float64(last.Unix()))
	}
	if due := r.Schedule.Next(last); due.After(now) && !last.After(now) {
		return due.Sub(now), nil
	}

	err = r.read(ctx, from, now)
	if err == nil {
		err = r.Ledger.MarkBillRead(ctx, r.Provider, now)
	}
	return 0, errors.Join(err, r.report(ctx, err))
}

// window returns the time of the last read, and the midnight from which to read now.
func (r *Reader) window(ctx context.Context, now time.Time) (last, from time.Time, err error) {
	oldest := now.Add(-longestWindow)
	var firstRun time.Time
	err = r.Ledger.Read(ctx, func(view accrual.View) error {
		last, err = view.LastBillRead(r.Provider)
		if err != nil || !last.IsZero() {
			return err
		}
		firstRun, err = view.FirstStart(r.Provider, oldest)
		return err
	})

	from = now.Add(-restatedFor)
	switch {
	case !last.IsZero() && last.Before(now):
		from = last.Add(-restatedFor)
	case !firstRun.IsZero() && firstRun.Before(from):
		from = firstRun
	}
	if from.Before(oldest) {
		from = oldest
	}
	return last, from.Truncate(day), err
}

// read stores each of the bill's parts as soon as that is complete.
func (r *Reader) read(ctx context.Context, from, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	parts, err := r.Biller.Bill(ctx, r.Install, from, now)
	if err != nil {
		return err
	}

	ours := 0
	for _, part := range parts {
		file := accrual.BillFile{Window: accrual.Span(part.BillWindow), Read: upTo(now, part.Read)}
		change, err := r.Ledger.ReplaceBill(ctx, r.Provider, now, file)
		if err != nil {
			return err
		}
		ours += change.OurRows
	}
	log.FromContext(ctx).Info("Read the bill", "from", from.Format(time.DateOnly), "ourRows", ours)
	return nil
}

// upTo ends the lines of the unfinished hour now, so that the rest of that hour does not count as billed.
func upTo(now time.Time, reading bills.Reading) bills.Reading {
	return func(ctx context.Context, visit func(bills.Line) error) error {
		return reading(ctx, func(line bills.Line) error {
			if line.Start.Before(now) && line.End.After(now) {
				line.End = now
			}
			return visit(line)
		})
	}
}

// report logs and stores the outcome of a read, if that has changed.
func (r *Reader) report(ctx context.Context, readErr error) error {
	status := billstatus.Of(readErr)
	if ctx.Err() != nil || (r.status != nil && *r.status == status) {
		return ctx.Err()
	}
	if readErr != nil {
		log.FromContext(ctx).Info("The bill cannot be read, which stops nothing else", "cause", status.Error)
	}
	if err := billstatus.Write(ctx, r.Cluster, r.Provider, status); err != nil {
		return err
	}
	r.status = &status
	return nil
}
