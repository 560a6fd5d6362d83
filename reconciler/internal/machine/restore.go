package machine

import (
	"cmp"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

const fromLedger = "this result is from the ledger, as the cluster had lost it"

// Booking is a run as the ledger has it. A restore of etcd takes a claim back in time, but not the ledger.
type Booking struct {
	InstanceID string
	Price      catalog.Price
	Workload   v1alpha1.WorkloadState
	// StartedAt is zero if the machine was never seen to be billed.
	StartedAt time.Time
	// Through is how far the run is booked. If its end is unknown, it came between that and Latest.
	Through time.Time
	Latest  time.Time
	// Outcome is empty until the run has ended.
	Outcome v1alpha1.Reason
	// These come before the outcome if the workload has ended by itself, and its machine had yet to.
	ExitCode   *int32
	FinishedAt time.Time
}

// SurelyRanUntil returns a time at which the machine was still billed. A run that is open
// is booked up to each accrual pass, which may come a settle window after an end that the provider gives no time for.
func (b Booking) SurelyRanUntil(provider providers.Capabilities) time.Time {
	if b.Outcome != "" {
		return b.Through
	}
	return latest(b.StartedAt, b.Through.Add(-provider.Settle()-provider.PollInterval))
}

// catchUp takes in what has happened since the status was true, if the ledger or the provider is ahead of it.
func (t *transition) catchUp() {
	status := &t.status
	booking := t.facts.Booking
	notLaunched := status.State == v1alpha1.StatePending || status.State == v1alpha1.StateThrottled
	switch {
	case status.State == v1alpha1.StateEnded:
	case booking.Outcome != "":
		t.takeBookedStart(booking)
		t.takeBookedEnd(booking)
	case booking.ExitCode != nil && status.FinishedAt == nil:
		t.takeBookedResult(booking)
	case booking.InstanceID != "" && status.InstanceID == "":
		t.takeBookedStart(booking)
	case notLaunched && t.facts.Answer.hasRecord():
		t.record(t.facts.Answer.Record)
	}
}

func (t *transition) takeBookedStart(booking Booking) {
	status := &t.status
	status.InstanceID = cmp.Or(booking.InstanceID, status.InstanceID)
	if !booking.StartedAt.IsZero() {
		status.StartedAt = Stamp(booking.StartedAt)
		status.LastSeenAt = Stamp(booking.SurelyRanUntil(t.facts.Provider))
		t.setPrice(booking.Price)
		status.CostLabels = t.facts.Spec.CostLabels
	}
	if isAhead(booking.Workload, status.Workload.State) {
		status.Workload.State = booking.Workload
	}
	if status.State != v1alpha1.StateStopping {
		status.State = t.foundState()
	}
}

func (t *transition) takeBookedResult(booking Booking) {
	// A claim that knows of its start goes by its own last sighting, as an accrual pass may have booked it up to now.
	if t.status.StartedAt == nil {
		t.takeBookedStart(booking)
	}
	reason := v1alpha1.ReasonError
	if *booking.ExitCode == 0 {
		reason = v1alpha1.ReasonCompleted
	}
	t.status.Workload.State = v1alpha1.WorkloadStarted
	t.finish(reason, fromLedger, booking.ExitCode, cmp.Or(booking.FinishedAt, booking.Through))
}

func (t *transition) takeBookedEnd(booking Booking) {
	t.status.ExitCode = booking.ExitCode
	t.status.EndEstimated = !booking.Latest.IsZero()
	t.end(booking.Outcome, fromLedger, latest(booking.Through, booking.Latest))
}
