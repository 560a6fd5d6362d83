package machine_test

import (
	"testing"
	"time"

	. "github.com/nebula-gitops/nebula/api/v1alpha1" // The rows would be twice as long with the prefix.
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

func adopted(f *machine.Facts, _ time.Time) { f.Spec.AdoptedFrom = "lost" }

func booked(outcome Reason, workload WorkloadState) fact {
	return func(f *machine.Facts, _ time.Time) {
		f.Booking = machine.Booking{InstanceID: "i-1", StartedAt: at(10 * s), Through: at(m), Outcome: outcome, Workload: workload}
	}
}

func recordsLostBefore(d time.Duration) fact {
	return func(f *machine.Facts, now time.Time) {
		f.AddAnswer(machine.AnswerOf(machine.Record{}, providers.RecordsLost{Before: at(d)}), now)
	}
}

func TestAClaimThatIsBehind(t *testing.T) {
	completed := booked(ReasonCompleted, finished)
	check(t, []transition{
		{"a running one takes the ledger's result", running(), 9 * m, given(completed), ends(ReasonCompleted, finished)},
		{"a new one does not launch again", fresh(), 9 * m, given(ours, prepared, completed), ends(ReasonCompleted, finished)},
		{"an unconfirmed one is not sent again", unconfirmed(0), 9 * m, given(idempotent, notFound, prepared, completed),
			ends(ReasonCompleted, finished)},
		{"a throttled one follows its booked instance", throttled(m), 2 * m, given(prepared, booked("", notStarted)),
			does(machine.Get, StateRunning, notStarted)},
		{"or its listed one", throttled(m), 2 * m, given(prepared, listed(started)), waits(StateRunning, isStarted, 0)},
	})
}

func TestTheLastAccrualPassIsNoProofThatAMachineStillRan(t *testing.T) {
	facts := baseFacts()
	facts.Spec.AdoptedFrom = "lost"
	facts.Booking = machine.Booking{InstanceID: "i-1", StartedAt: at(10 * s), Through: at(10 * m)}
	next, _, _ := machine.Next(fresh(), facts, at(11*m))
	if want := at(10*m - settle - poll); !next.LastSeenAt.Time.Equal(want) {
		t.Errorf("it counts as seen until %s, and not %s", next.LastSeenAt, want)
	}
}

func TestAnAdoptedClaim(t *testing.T) {
	check(t, []transition{
		{"it looks for its instance", fresh(), s, given(adopted), does(machine.Get, StateUnconfirmed, notStarted)},
		{"it follows one that runs", fresh(), m, given(adopted, listed(started)), waits(StateRunning, isStarted, 0)},
		{"it takes the ledger's result", fresh(), s, given(adopted, booked(ReasonError, finished)), ends(ReasonError, finished)},
		{"it launches nothing", fresh(), s, given(adopted, idempotent, notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
		{"an instance that is gone may have run", fresh(), settle, given(adopted, goneSince(0)), ends(ReasonLost, startSent).estimated()},
	})
}

func TestAProviderThatHasLostItsRecords(t *testing.T) {
	check(t, []transition{
		{"an earlier launch is not sent again", unconfirmed(0), poll, given(idempotent, recordsLostBefore(s), prepared),
			waits(StateUnconfirmed, notStarted, poll)},
		{"and may have run", unconfirmed(0), settle, given(goneSince(0), recordsLostBefore(s)), ends(ReasonLost, startSent).estimated()},
		{"a later one fails over", unconfirmed(2 * s), settle, given(goneSince(0), recordsLostBefore(s)), ends(ReasonNeverStarted, notStarted)},
	})
}
