package machine

import (
	"errors"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// Facts is all that Next goes by, beside the claim's status and the time.
type Facts struct {
	// Spec and CreatedAt are the claim's.
	Spec      v1alpha1.NodeClaimSpec
	CreatedAt time.Time
	// CreatedHere means that this manager process created the claim, and so knows whether its first launch was sent.
	CreatedHere bool
	// ShuttingDown means that this process will make no more provider calls.
	ShuttingDown bool

	// Enabled is false if the manager was started without the claim's provider.
	Enabled  bool
	Provider providers.Capabilities
	// Account is the one that the provider's credentials are for now. It may be unknown.
	Account string
	// ListingDown means that the provider's list fails, so a change to the instance would start no pass.
	ListingDown bool
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
	// HandshakeTimeout is how long an agent that is up may stay out of reach before its Pod has started.
	HandshakeTimeout time.Duration

	Pod Pod
	// Stop has a reason if the attempt must end.
	Stop Stop

	// Relay is zero unless the claim has one.
	Relay Relay
	// Volumes is zero unless the claim has one that is not ready.
	Volumes Volumes

	Preparation Preparation
	Call        Call
	Answer      Answer
	Termination Termination
	History     History
	// Link and Report are zero unless the machine runs the agent.
	Link   Link
	Report Report
	// Booking is what the ledger has of the claim's run. It is zero if that is nothing, or was taken in before.
	Booking Booking
	// LastSeen is when this process last saw the instance running. It may be zero.
	LastSeen time.Time
}

// Pod is what the claim's Pod allows. It is zero if the Pod is gone.
type Pod struct {
	// Bound means that the Pod is bound to the Node of the claim's provider.
	Bound bool
	// Grace is the time that the Pod's container may take to shut down.
	Grace time.Duration
	// DeleteBy is the Pod's deletionTimestamp, if it has one.
	DeleteBy time.Time
	// TimeLeft is the time until the Pod's deadline or its maximum lifetime. Zero means that it has neither.
	TimeLeft time.Duration
}

// Relay is where the claim's relay stands.
type Relay struct {
	Running bool
	// Since is when a node took the relay that runs.
	Since time.Time
	// Obstacle says why it does not run. It is empty while the relay is only starting.
	Obstacle string
}

// Volumes is where the making of a claim's new volumes stands.
type Volumes struct {
	Pending bool
	// Refusal has a reason if the provider will not make one.
	Refusal Stop
}

// Stop is a reason for Nebula to end an attempt.
type Stop struct {
	Reason  v1alpha1.Reason
	Message string
}

// Preparation is the outcome of the action Prepare or PrepareStart.
type Preparation struct {
	Done bool
	// Obstacle says why the Pod no longer wants the launch. It is empty if the Pod does.
	Obstacle string
	// Region and Zone are the place that the volumes tie the launch to. Only Prepare sets them.
	Region string
	Zone   string
	// Containers are the Pod's as they stand before the start. Only PrepareStart sets them.
	Containers []v1alpha1.ContainerStatus
}

// Call is the last launch that this process sent for the claim. It is zero if there was none.
type Call struct {
	// Number counts the claim's launches, from 1.
	Number int32
	SentAt time.Time

	// The rest is zero until the call has returned.
	RepliedAt time.Time
	Record    Record
	Err       error
	// Jitter is a draw from 0 up to 1, which keeps throttled claims from coming back together.
	Jitter float64
}

// InFlight reports whether the call has yet to return.
func (c Call) InFlight() bool { return c.Number > 0 && c.RepliedAt.IsZero() }

// Record has both tracks as they are reported: the machine by its provider, and the workload too unless an agent runs it.
type Record struct {
	Instance providers.Instance
	Workload v1alpha1.WorkloadStatus
	// Excess is the price of what an instance that has ended used above its request.
	Excess catalog.Rate
}

// AnswerKind says what the provider has said about the instance in this pass.
type AnswerKind int

// The kinds of answer.
const (
	// Unasked means that the provider's last list left the instance out, which proves nothing.
	Unasked AnswerKind = iota
	// Listed means that the record is from the provider's last list, and so a little old.
	Listed
	// Found means that Get has just returned the record.
	Found
	// NotFound means that Get has just said that there is no such instance.
	NotFound
	// Failed means that Get has just given no answer.
	Failed
)

// Answer is what the provider has said about the instance in this pass.
type Answer struct {
	Kind   AnswerKind
	Record Record
	Err    error
	// LostBefore may come with NotFound. The provider can no longer show what ran before that time.
	LostBefore time.Time
}

// AnswerOf classifies the result of a Get.
func AnswerOf(record Record, err error) Answer {
	switch {
	case err == nil:
		return Answer{Kind: Found, Record: record}
	case errors.Is(err, providers.ErrNotFound):
		lost, _ := errors.AsType[providers.RecordsLost](err)
		return Answer{Kind: NotFound, LostBefore: lost.Before}
	default:
		return Answer{Kind: Failed, Err: err}
	}
}

func (a Answer) hasRecord() bool { return a.Kind == Listed || a.Kind == Found }

// Termination is the outcome of the action Terminate in this pass.
type Termination struct {
	Sent bool
	Err  error
}

// AwaitsRelay reports whether the claim has a relay that does not run. Nothing may be bought then.
func (f *Facts) AwaitsRelay() bool { return f.Spec.HasRelay() && !f.Relay.Running }

// waitsFirst reports whether the claim may wait long before its first launch. Such a claim stores Launching before even that call.
func (f *Facts) waitsFirst() bool { return f.Spec.HasRelay() || f.Spec.HasVolumes() }

// AddAnswer takes in an answer about the instance, with the time at which the provider gave it.
func (f *Facts) AddAnswer(answer Answer, at time.Time) {
	f.Answer = answer
	f.History.note(answer, at)
}

// AddTermination takes in the outcome of a Terminate. Only a later Get can confirm the end.
func (f *Facts) AddTermination(err error) {
	f.Termination = Termination{Sent: true, Err: err}
	f.Answer = Answer{}
	if err != nil || !f.History.TerminateAccepted {
		// An instance that Get overlooks may have run up to now, so the settle window starts again.
		f.History.MissingSince = time.Time{}
	}
	f.History.TerminateSent = true
	f.History.TerminateAccepted = err == nil
}
