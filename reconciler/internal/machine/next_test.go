package machine_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/nebula-gitops/nebula/api/v1alpha1" // The rows would be twice as long with the prefix.
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

const (
	s = time.Second
	m = time.Minute
)

func TestFromANewClaim(t *testing.T) {
	// The first launch stores nothing, so the status has no state yet.
	check(t, []transition{
		{"ours is prepared", fresh(), 0, given(ours), does(machine.Prepare, "", "")},
		{"ours is launched", fresh(), 0, given(ours, prepared), does(machine.Launch, "", "")},
		{"a call in flight is waited for", fresh(), s, given(ours, inFlight(1)), waits("", "", 0)},
		{"even by a stop", fresh(), s, given(ours, inFlight(1), stop(ReasonPodDeleted)), waits("", "", 0)},
		{"an obstacle withdraws it", fresh(), 0, given(ours, obstructed), ends(ReasonSuperseded, notStarted)},
		{"a stop ends it with no call", fresh(), 0, given(ours, stop(ReasonPodDeleted)), ends(ReasonPodDeleted, notStarted)},
		{"a shutdown stores that it was not sent", fresh(), 0, given(ours, shuttingDown), waits(StatePending, notStarted, recheck)},
		{"another manager's may have been sent", fresh(), s, nil, does(machine.Get, StateUnconfirmed, notStarted)},
		{"so a stop must look for its instance", fresh(), s, given(stop(ReasonPodDeleted)),
			does(machine.Get, StateStopping, notStarted).because(ReasonPodDeleted)},

		{"the reply is a queued instance", fresh(), s, given(ours, replied(1, inQueue, nil), listed(inQueue)),
			waits(StateQueued, notStarted, poll)},
		{"the reply is a running instance", fresh(), 20 * s, given(ours, replied(1, started, nil), listed(started)),
			waits(StateRunning, isStarted, 0)},
		{"the reply is a whole run", fresh(), m, given(ours, replied(1, over(started, providers.Ended, providers.CauseExit, 0), nil)),
			ends(ReasonCompleted, finished)},
		{"the reply is a refusal", fresh(), s, given(ours, refused(1, providers.NoCapacity)), ends(ReasonNoCapacity, notStarted)},
		{"the reply is throttling", fresh(), s, given(ours, refused(1, providers.Throttled)), waits(StateThrottled, notStarted, poll)},
		{"the reply is an error", fresh(), s, given(ours, failed(1)), does(machine.Get, StateUnconfirmed, notStarted)},
		{"a reply during a shutdown is stored", fresh(), 20 * s, given(ours, shuttingDown, replied(1, started, nil)),
			waits(StateRunning, isStarted, recheck)},
	})
}

func TestFromPending(t *testing.T) {
	check(t, []transition{
		{"any manager prepares it", pending(), m, nil, does(machine.Prepare, StatePending, notStarted)},
		{"the launch is stored first", pending(), m, given(prepared), does(machine.Launch, StateLaunching, notStarted)},
		{"an obstacle", pending(), m, given(obstructed), ends(ReasonSuperseded, notStarted)},
		{"a stop", pending(), m, given(stop(ReasonBudgetExhausted)), ends(ReasonBudgetExhausted, notStarted)},
		{"a shutdown", pending(), m, given(prepared, shuttingDown), waits(StatePending, notStarted, recheck)},
		{"its provider is not enabled", pending(), m, given(notEnabled), ends(ReasonSuperseded, notStarted)},
	})
}

func TestFromLaunching(t *testing.T) {
	check(t, []transition{
		{"the call is out", launching(), 3 * m, given(inFlight(2)), waits(StateLaunching, notStarted, 0)},
		{"a new manager", launching(), 4 * m, nil, does(machine.Get, StateUnconfirmed, notStarted)},
		{"the reply to an earlier call says nothing", launching(), 3 * m, given(refused(1, providers.Throttled)),
			does(machine.Get, StateUnconfirmed, notStarted)},
		{"an instance", launching(), 3 * m, given(replied(2, started, nil), listed(started)), waits(StateRunning, isStarted, 0)},
		{"an error", launching(), 3 * m, given(failed(2)), does(machine.Get, StateUnconfirmed, notStarted)},
		{"a refusal", launching(), 3 * m, given(refused(2, providers.QuotaExceeded)), ends(ReasonQuotaExceeded, notStarted)},
		{"throttling doubles its wait", launching(), 3 * m, given(refused(2, providers.Throttled)), waits(StateThrottled, notStarted, 2*poll)},
		{"throttling past the timeout", launching(), launchTimeout - s, given(refused(2, providers.Throttled)), ends(ReasonThrottled, notStarted)},
		{"a refusal of a resend", resending(), 10 * s, given(refused(2, providers.NoCapacity)), does(machine.Get, StateUnconfirmed, notStarted)},
		{"throttling of a resend", resending(), 10 * s, given(refused(2, providers.Throttled)), does(machine.Get, StateUnconfirmed, notStarted)},
		{"a stop after a refusal", launching(), 3 * m, given(refused(2, providers.Throttled), stop(ReasonPodDeleted)),
			ends(ReasonPodDeleted, notStarted)},
		{"a stop after an instance", launching(), 3 * m, given(replied(2, started, nil), stop(ReasonPodDeleted)),
			waits(StateStopping, isStarted, poll).because(ReasonPodDeleted)},
	})
}

func TestFromThrottled(t *testing.T) {
	check(t, []transition{
		{"before retryAt", throttled(3 * m), m, nil, waits(StateThrottled, notStarted, 2*m)},
		{"at retryAt, under any manager", throttled(3 * m), 3 * m, nil, does(machine.Prepare, StateThrottled, notStarted)},
		{"the resend is stored first", throttled(3 * m), 3 * m, given(prepared), does(machine.Launch, StateLaunching, notStarted)},
		{"an obstacle", throttled(3 * m), 3 * m, given(obstructed), ends(ReasonSuperseded, notStarted)},
		{"past launchTimeout", throttled(3 * m), launchTimeout + s, nil, ends(ReasonThrottled, notStarted)},
		{"a stop", throttled(3 * m), m, given(stop(ReasonClaimDeleted)), ends(ReasonClaimDeleted, notStarted)},
		{"its provider is not enabled", throttled(3 * m), m, given(notEnabled), ends(ReasonSuperseded, notStarted)},
	})
}

func TestFromUnconfirmed(t *testing.T) {
	from := unconfirmed(0)
	checked := with(from, func(s *status) { s.Launch.CheckedAt = stamp(3 * m) })
	thrice := with(from, func(s *status) { s.Launch.Unanswered = 3 })
	refusedSince := with(from, func(s *status) { s.Launch.Refusal = ReasonNoCapacity })
	throttledSince := with(from, func(s *status) { s.Launch.Refusal = ReasonThrottled })
	throttledForGood := with(throttledSince, func(s *status) { s.Launch.RetryAt = stamp(launchTimeout + m) })
	check(t, []transition{
		{"not listed", from, s, nil, does(machine.Get, StateUnconfirmed, notStarted)},
		{"found in the queue", from, s, given(found(inQueue)), waits(StateQueued, notStarted, poll)},
		{"listed as running", from, 20 * s, given(listed(started)), waits(StateRunning, isStarted, 0)},
		{"found ended", from, m, given(found(over(started, providers.Ended, providers.CauseExit, 1))), ends(ReasonError, finished)},
		{"no answer", from, s, given(getFailed), waits(StateUnconfirmed, notStarted, recheck)},
		{"its provider is not enabled", from, s, given(notEnabled), waits(StateUnconfirmed, notStarted, recheck)},
		{"a stop looks for it first", from, s, given(stop(ReasonPodDeleted)), does(machine.Get, StateStopping, notStarted).because(ReasonPodDeleted)},

		{"inside the settle window", from, settle - s, given(goneSince(0)), waits(StateUnconfirmed, notStarted, s)},
		{"at its end", from, settle, given(goneSince(0)), ends(ReasonNeverStarted, notStarted)},
		{"an error starts it again", from, settle, given(earlier(0, notFound), earlier(m, getFailed), goneSince(m+s)),
			waits(StateUnconfirmed, notStarted, poll)},
		{"so does a reply", from, settle, given(goneSince(0), earlier(m, failed(1))), waits(StateUnconfirmed, notStarted, poll)},
		{"a later refusal is the reason", refusedSince, settle, given(goneSince(0)), ends(ReasonNoCapacity, notStarted)},

		{"first asked after the retention", from, 3*m + settle, given(goneSince(3 * m)), ends(ReasonLost, startSent).estimated()},
		{"unasked for the retention in between", from, 3*m + settle, given(earlier(s, notFound), earlier(m, getFailed), goneSince(3*m)),
			ends(ReasonLost, startSent).estimated()},
		{"a miss may have overlooked the lag before it", from, 100*s + settle, given(earlier(s, notFound), earlier(m, getFailed), goneSince(100*s)),
			ends(ReasonLost, startSent).estimated()},
		{"the retention counts from the call, not from the claim", unconfirmed(4 * m), 4*m + settle, given(goneSince(4 * m)),
			ends(ReasonNeverStarted, notStarted)},

		{"a run was found, and its write failed", from, m + settle, given(idempotent, prepared, earlier(m-s, found(started)), goneSince(m)),
			ends(ReasonLost, startSent).estimated()},
		{"the retention counts from the last manager's check", checked, 4*m + settle, given(goneSince(4 * m)), ends(ReasonNeverStarted, notStarted)},

		{"idempotent: before retryAt", from, s, given(idempotent, notFound), waits(StateUnconfirmed, notStarted, poll-s)},
		{"idempotent: at retryAt", from, poll, given(idempotent, notFound), does(machine.Prepare, StateUnconfirmed, notStarted)},
		{"idempotent: the resend is stored", from, poll, given(idempotent, notFound, prepared), does(machine.Launch, StateLaunching, notStarted)},
		{"idempotent: after throttling", throttledSince, poll, given(idempotent, notFound, prepared), does(machine.Launch, StateLaunching, notStarted)},
		{"no resend past an obstacle", from, poll, given(idempotent, notFound, obstructed), waits(StateUnconfirmed, notStarted, poll)},
		{"no fourth call", thrice, poll, given(idempotent, notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
		{"no resend after a refusal", refusedSince, poll, given(idempotent, notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
		{"no resend past launchTimeout", throttledForGood, poll, given(idempotent, notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
		{"no resend once it may be forgotten", from, 3 * m, given(idempotent, notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
		{"no resend to any other provider", from, poll, given(notFound, prepared), waits(StateUnconfirmed, notStarted, poll)},
	})
}

func TestFromQueued(t *testing.T) {
	late := inQueue
	late.CreatedAt = at(2 * m)
	perhapsBilled := over(inQueue, providers.Ended, providers.CauseTerminated)
	perhapsBilled.Unsure = true
	untimed := over(inQueue, providers.Ended, providers.CauseExit, 0)
	untimed.Ran = true
	untimed.EndedAt = time.Time{}
	check(t, []transition{
		{"still queued", queued(), launchTimeout - s, given(listed(inQueue)), waits(StateQueued, notStarted, s)},
		{"it starts", queued(), m, given(listed(started)), waits(StateRunning, isStarted, 0)},
		{"it is billed before its workload starts", queued(), m, given(foundPulling(started)), waits(StateRunning, notStarted, poll)},
		{"a list is not enough to give up", queued(), launchTimeout, given(listed(inQueue)), does(machine.Get, StateQueued, notStarted)},
		{"at launchTimeout, the reason is stored first", queued(), launchTimeout, given(found(inQueue)),
			waits(StateStopping, notStarted, poll).because(ReasonLaunchTimeout)},
		{"the timeout counts from the instance's creation", queued(), launchTimeout, given(found(late)), waits(StateQueued, notStarted, poll)},
		{"it ends in the queue", queued(), m, given(found(over(inQueue, providers.Ended, ""))), ends(ReasonNeverStarted, notStarted)},
		{"its image is bad", queued(), m, given(found(over(inQueue, providers.Ended, providers.CauseStartError))), ends(ReasonBadWorkload, notStarted)},
		{"it may have been billed", queued(), m, given(found(perhapsBilled)), ends(ReasonNeverStarted, notStarted).estimated()},
		{"it ran, and the times are lost", queued(), m, given(found(untimed)), ends(ReasonCompleted, finished).estimated()},
		{"not listed", queued(), m, nil, does(machine.Get, StateQueued, notStarted)},
		{"no answer", queued(), m, given(getFailed), waits(StateQueued, notStarted, recheck)},
		{"overlooked within the lag", queued(), lag - s, given(goneSince(0)), waits(StateQueued, notStarted, poll)},
		{"gone for the lag", queued(), lag, given(goneSince(0)), waits(StateMissing, notStarted, poll)},
		{"it is never launched again", queued(), lag, given(idempotent, prepared, goneSince(0)), waits(StateMissing, notStarted, poll)},
		{"a stop has a last look", queued(), m, given(listed(inQueue), stop(ReasonPodFinished)),
			does(machine.Get, StateStopping, notStarted).because(ReasonPodFinished)},
	})
}

func TestFromRunning(t *testing.T) {
	endedBy := func(cause providers.Cause, code ...int32) []fact {
		return given(found(over(started, providers.Ended, cause, code...)))
	}
	turnedOff := over(started, providers.Exited, providers.CauseExit, 0)
	turnedOff.Unsure = true
	untimed := over(started, providers.Ended, providers.CauseExit, 0)
	untimed.EndedAt = time.Time{}
	check(t, []transition{
		{"it runs, and needs no timer", running(), time.Hour, given(listed(started)), waits(StateRunning, isStarted, 0)},
		{"it runs to the Pod's deadline", running(), m, given(listed(started), timeLeft(time.Hour)), waits(StateRunning, isStarted, time.Hour)},
		{"it runs while the list is down", running(), m, given(found(started), listingDown), waits(StateRunning, isStarted, recheck)},
		{"an old record does not time it out", running(), time.Hour, given(found(inQueue)), waits(StateRunning, isStarted, 0)},
		{"not listed", running(), m, nil, does(machine.Get, StateRunning, isStarted)},
		{"no answer", running(), time.Hour, given(getFailed), waits(StateRunning, isStarted, recheck)},
		{"its provider is not enabled", running(), m, given(notEnabled), waits(StateRunning, isStarted, recheck)},
		{"gone for the lag", running(), m + lag, given(goneSince(m)), waits(StateMissing, isStarted, poll)},

		{"success", running(), m, endedBy(providers.CauseExit, 0), ends(ReasonCompleted, finished)},
		{"failure", running(), m, endedBy(providers.CauseExit, 2), ends(ReasonError, finished)},
		{"an unknown exit code", running(), m, endedBy(providers.CauseExit), ends(ReasonError, finished)},
		{"a start error", running(), m, endedBy(providers.CauseStartError), ends(ReasonStartError, finished)},
		{"preemption", running(), m, endedBy(providers.CausePreempted), ends(ReasonPreempted, finished)},
		{"an eviction for memory is a crash", running(), m, endedBy(providers.CauseEvicted), ends(ReasonError, finished)},
		{"the provider's time limit", running(), m, endedBy(providers.CauseTimeout), ends(ReasonProviderTimeout, finished)},
		{"ended by someone else", running(), m, endedBy(providers.CauseTerminated), ends(ReasonLost, finished)},
		{"a last record with no start", running(), m, given(found(over(inQueue, providers.Ended, ""))), ends(ReasonLost, finished)},
		{"an end with no time", running(), m, given(found(untimed)), ends(ReasonCompleted, finished).estimated()},
		{"the result is stored before the machine is ended", running(), m, given(listed(over(started, providers.Exited, providers.CauseExit, 0))),
			waits(StateStopping, finished, poll).because(ReasonCompleted)},
		{"found turned off", running(), m, given(listed(turnedOff)), waits(StateStopping, finished, poll).because(ReasonCompleted).estimated()},

		{"a stop that the Pod shows needs no write", running(), m, given(listed(started), stop(ReasonDeadlineExceeded)),
			does(machine.Terminate, StateStopping, isStarted).because(ReasonDeadlineExceeded)},
		{"any other is stored first", running(), m, given(listed(started), stop(ReasonBudgetExhausted)),
			waits(StateStopping, isStarted, poll).because(ReasonBudgetExhausted)},
		{"a stop with no provider", running(), m, given(notEnabled, stop(ReasonPodDeleted)), waits(StateStopping, isStarted, recheck).because(ReasonPodDeleted)},

		{"a pull may take 25 minutes", pulling(), 25 * m, given(foundPulling(started)), waits(StateRunning, notStarted, poll)},
		{"and no longer", pulling(), 25*m + 10*s, given(foundPulling(started)), waits(StateStopping, notStarted, poll).because(ReasonLaunchTimeout)},
		{"the workload starts", pulling(), 20 * m, given(found(started)), waits(StateRunning, isStarted, 0)},
		{"a failed pull is a failed launch", pulling(), m, given(foundPulling(over(started, providers.Ended, providers.CauseStartError))),
			ends(ReasonBadWorkload, notStarted)},
	})
}

func TestFromMissing(t *testing.T) {
	const hour = time.Hour
	check(t, []transition{
		{"back in the queue", missing(queued()), m, given(found(inQueue)), waits(StateQueued, notStarted, poll)},
		{"back to running", missing(running()), m, given(listed(started)), waits(StateRunning, isStarted, 0)},
		{"found ended", missing(running()), m, given(found(over(started, providers.Ended, providers.CauseExit, 0))), ends(ReasonCompleted, finished)},
		{"not listed", missing(running()), m, nil, does(machine.Get, StateMissing, isStarted)},
		{"no answer", missing(running()), hour, given(getFailed), waits(StateMissing, isStarted, recheck)},
		{"a new manager starts the window again", missing(running()), hour, given(notFound), waits(StateMissing, isStarted, poll)},
		{"a queued one stays gone", missing(queued()), m + settle, given(goneSince(m)), ends(ReasonNeverStarted, notStarted)},
		{"a queued one that was watched for long", missing(queued()), 4*m + settle, given(earlier(4*m-poll, listed(inQueue)), goneSince(4*m)),
			ends(ReasonNeverStarted, notStarted)},
		{"a queued one that was not", missing(queued()), 4*m + settle, given(goneSince(4 * m)), ends(ReasonLost, startSent).estimated()},
		{"a running one vanishes while watched", missing(running()), hour + settle, given(lastSeen(hour-poll), goneSince(hour)),
			ends(ReasonLost, finished).estimated()},
		{"one that was not watched may have succeeded", missing(running()), hour + settle, given(lastSeen(m), goneSince(hour)),
			ends(ReasonLost, isStarted).estimated()},
		{"a pulling one may have started since", missing(pulling()), m + settle, given(goneSince(m)), ends(ReasonLost, startSent).estimated()},
		{"a stop", missing(running()), m, given(stop(ReasonPodDeleted)), does(machine.Terminate, StateStopping, isStarted).because(ReasonPodDeleted)},
	})
}

func TestFromStopping(t *testing.T) {
	from := stopping(running(), ReasonPodDeleted)
	unknown := stopping(unconfirmed(0), ReasonPodDeleted)
	timedOut := stopping(queued(), ReasonLaunchTimeout)
	exited := with(stopping(running(), ReasonCompleted), func(s *status) {
		s.Workload.State = finished
		s.FinishedAt = stamp(m)
	})
	killed := over(started, providers.Ended, providers.CauseTerminated)
	offWithNoResult := started
	offWithNoResult.Unsure = true
	deletedWhileOff := killed
	deletedWhileOff.Unsure = true
	forgottenStart := deletedWhileOff
	forgottenStart.StartedAt = time.Time{}
	stays := func(wait time.Duration) outcome {
		return waits(StateStopping, isStarted, wait).because(ReasonPodDeleted)
	}
	check(t, []transition{
		{"every pass asks for the end", from, m, given(listed(started)), does(machine.Terminate, StateStopping, isStarted).because(ReasonPodDeleted)},
		{"the first reason stays", from, m, given(stop(ReasonClaimDeleted)), does(machine.Terminate, StateStopping, isStarted).because(ReasonPodDeleted)},
		{"only Get confirms it", from, m, given(listed(started), terminated), does(machine.Get, StateStopping, isStarted).because(ReasonPodDeleted)},
		{"it still runs", from, m, given(terminated, found(started)), stays(poll)},
		{"Terminate fails", from, m, given(terminateFailed, found(started)), stays(recheck)},
		{"Get fails", from, m, given(terminated, getFailed), stays(recheck)},
		{"its provider is not enabled", from, m, given(notEnabled), stays(recheck)},
		{"a shutdown", from, m, given(shuttingDown), stays(recheck)},
		{"it has ended", from, m, given(terminated, found(killed)), ends(ReasonPodDeleted, finished)},
		{"that it was found turned off is stored first", from, m, given(listed(offWithNoResult)), stays(poll).estimated()},
		{"the deletion of one that was off is not its end", from, m, given(terminated, found(deletedWhileOff)), ends(ReasonPodDeleted, finished).estimated()},
		{"a doubt about a start that was seen changes nothing", from, m, given(terminated, found(forgottenStart)), ends(ReasonPodDeleted, finished)},
		{"it has ended though Terminate fails", from, m, given(terminateFailed, found(killed)), ends(ReasonPodDeleted, finished)},
		{"the container's own exit wins", from, m, given(listed(over(started, providers.Ended, providers.CauseExit, 0))), ends(ReasonCompleted, finished)},
		{"a new result is stored first", from, m, given(listed(over(started, providers.Exited, providers.CauseExit, 3))),
			waits(StateStopping, finished, poll).because(ReasonError)},
		{"the machine's end leaves the result", exited, 2 * m, given(terminated, found(killed)), ends(ReasonCompleted, finished)},
		{"so does its absence", exited, time.Hour + lag, given(terminated, goneSince(time.Hour)), ends(ReasonCompleted, finished).estimated()},

		{"gone within the lag", from, m + lag - s, given(terminated, goneSince(m)), stays(s)},
		{"gone for the lag", from, m + lag, given(terminated, goneSince(m)), ends(ReasonPodDeleted, finished).estimated()},
		{"the window starts at the first Terminate", from, m + lag, given(goneSince(m), terminated, notFound), stays(poll)},
		{"and not at a later one", from, m + lag, given(terminated, goneSince(m), terminated, notFound), ends(ReasonPodDeleted, finished).estimated()},
		{"an unwatched run may have succeeded, whatever stopped it", stopping(running(), ReasonClaimDeleted), time.Hour + lag,
			given(terminated, goneSince(time.Hour)), ends(ReasonClaimDeleted, isStarted).estimated()},
		{"not while Terminate fails", from, m + lag, given(goneSince(m), terminateFailed, notFound), stays(recheck)},
		{"with no id, it is ended even if not found", unknown, s, given(notFound), does(machine.Terminate, StateStopping, notStarted).because(ReasonPodDeleted)},
		{"with no id, the lag is not enough", unknown, lag, given(terminated, goneSince(0)), waits(StateStopping, notStarted, poll).because(ReasonPodDeleted)},
		{"with no id, the whole window is", unknown, settle, given(terminated, goneSince(0)), ends(ReasonPodDeleted, notStarted)},
		{"a deleted Pod's unwatched run is booked", unknown, 3*m + settle, given(terminated, goneSince(3*m)), ends(ReasonLost, startSent).estimated()},

		{"still queued at the last look", timedOut, 6 * m, given(found(inQueue)),
			does(machine.Terminate, StateStopping, notStarted).because(ReasonLaunchTimeout)},
		{"no answer to the last look", timedOut, 6 * m, given(getFailed), does(machine.Terminate, StateStopping, notStarted).because(ReasonLaunchTimeout)},
		{"a start is stored first", timedOut, 6 * m, given(found(started)), waits(StateStopping, isStarted, poll).because(ReasonLaunchTimeout)},
		{"a queue that was given up", timedOut, 6 * m, given(terminated, found(over(inQueue, providers.Ended, providers.CauseTerminated))),
			ends(ReasonLaunchTimeout, notStarted)},
		{"it started as it was given up", timedOut, 6 * m, given(terminated, found(killed)), ends(ReasonLaunchTimeout, finished)},
	})
}

func TestFromEnded(t *testing.T) {
	ended, _, _ := next(running(), m, found(over(started, providers.Ended, providers.CauseExit, 0)))
	facts := []fact{ours, prepared, notEnabled, shuttingDown, stop(ReasonPodDeleted), failed(1), found(started), notFound, getFailed, terminated}
	for i, fact := range facts {
		after, _, got := next(ended, time.Hour, fact)
		if diff := cmp.Diff(ended, after); diff != "" || got.Action != machine.Wait || got.Wait != 0 {
			t.Errorf("fact %d led to %+v, and changed:\n%s", i, got, diff)
		}
	}
}

func TestFromAClaimThatStoresOnlyItsPhase(t *testing.T) {
	phaseOnly := func(s status) status {
		s.State = ""
		s.Workload = WorkloadStatus{}
		s.Launch = LaunchStatus{}
		return s
	}
	terminated := func(s status, reason Reason) status {
		s.Phase = Terminated
		s.Reason = reason
		return phaseOnly(s)
	}
	exited := with(stopping(running(), ReasonError), func(s *status) { s.FinishedAt = stamp(m) })
	check(t, []transition{
		{"Provisioning with no id", phaseOnly(throttled(m)), m, nil, does(machine.Get, StateUnconfirmed, notStarted)},
		{"Provisioning with an id", phaseOnly(queued()), m, given(listed(inQueue)), waits(StateQueued, notStarted, poll)},
		{"Bound", phaseOnly(running()), m, given(listed(started)), waits(StateRunning, isStarted, 0)},
		{"Bound during an outage", phaseOnly(running()), m, given(getFailed), waits(StateRunning, isStarted, recheck)},
		{"Terminating", phaseOnly(stopping(running(), ReasonBudgetExhausted)), m, nil,
			does(machine.Terminate, StateStopping, isStarted).because(ReasonBudgetExhausted)},
		{"Terminating with no id", phaseOnly(stopping(fresh(), ReasonPodDeleted)), m, nil,
			does(machine.Get, StateStopping, notStarted).because(ReasonPodDeleted)},
		{"Terminating with a result", phaseOnly(exited), m, nil, does(machine.Terminate, StateStopping, finished).because(ReasonError)},
		{"Terminated after a run", terminated(running(), ReasonCompleted), m, nil, ends(ReasonCompleted, finished)},
		{"Terminated by a refusal", terminated(fresh(), ReasonNoCapacity), m, nil, ends(ReasonNoCapacity, notStarted)},
		{"Terminated after an unwatched run", terminated(fresh(), ReasonLost), m, nil, ends(ReasonLost, startSent)},
	})
}

func TestPhasesAndConditions(t *testing.T) {
	warning := started
	warning.Message = "its log cannot be read"
	for _, row := range []struct {
		from  status
		facts []fact
		want  string
	}{
		{pending(), given(shuttingDown), "Provisioning Unknown Progressing: about to launch"},
		{pending(), given(prepared), "Provisioning Unknown Progressing: waiting for the provider to answer the launch"},
		{throttled(3 * m), nil, "Provisioning Unknown Progressing: the launch will be sent again: slow down"},
		{unconfirmed(0), given(notFound), "Provisioning Unknown Progressing: the outcome of the launch is unknown; looking for the instance"},
		{queued(), given(listed(inQueue)), "Provisioning Unknown Progressing: the instance is in the provider's queue"},
		{queued(), given(foundPulling(started)), "Provisioning Unknown Progressing: the instance is billed, and is getting ready to start the container"},
		{queued(), given(listed(warning)), "Bound True Succeeded: the instance is running; its log cannot be read"},
		{queued(), given(goneSince(0)), "Provisioning Unknown Progressing: the provider no longer shows the instance; looking for it"},
		{running(), given(goneSince(0)), "Bound True Succeeded: the provider no longer shows the instance; looking for it"},
		{running(), given(getFailed), "Bound False ProviderUnavailable: cannot ask cloud about the instance: 504"},
		{running(), given(stop(ReasonBudgetExhausted)), "Terminating False BudgetExhausted: waiting for the provider to confirm the end: BudgetExhausted"},
		{stopping(running(), ReasonPodDeleted), given(terminateFailed, getFailed), "Terminating False ProviderUnavailable: cannot end the instance at cloud: 503"},
		{pending(), given(obstructed), "Terminated False Superseded: the pool was paused"},
	} {
		to, facts, _ := next(row.from, m, row.facts...)
		ready := machine.Ready(to, facts)
		if got := string(to.Phase) + " " + string(ready.Status) + " " + ready.Reason + ": " + ready.Message; got != row.want {
			t.Errorf("got %q, want %q", got, row.want)
		}
	}
}

func TestTheStatusHasWhatTheLedgerNeeds(t *testing.T) {
	priced := started
	priced.Rate = 2_500_000_000
	priced.Account = "research"
	priced.Endpoint = "https://i-1.example"
	bought, _, _ := next(fresh(), 20*s, ours, replied(1, priced, nil), listed(priced))
	want := status{
		Phase:           Bound,
		State:           StateRunning,
		Workload:        WorkloadStatus{State: isStarted, Containers: []ContainerStatus{{Name: "main", State: ContainerRunning}}},
		Launch:          LaunchStatus{Sent: 1, SentAt: stamp(20 * s)},
		InstanceID:      "i-1",
		Account:         "research",
		CostLabels:      map[string]string{"team": "vision"},
		Endpoint:        "https://i-1.example",
		PriceUSDPerHour: "2.5",
		StartedAt:       stamp(10 * s),
	}
	if diff := cmp.Diff(want, bought); diff != "" {
		t.Fatalf("once bought (-want +got):\n%s", diff)
	}

	// The Pod is deleted at 2m, and the instance, last seen at 130s, is first missed at 135s.
	asked, _, _ := next(bought, 2*m, stop(ReasonPodDeleted), terminated, found(started))
	gone, _, _ := next(asked, 135*s+lag, lastSeen(130*s), terminated, goneSince(135*s))
	want.Phase = Terminated
	want.State = StateEnded
	want.Workload = WorkloadStatus{State: finished, Containers: []ContainerStatus{{Name: "main", State: ContainerTerminated}}}
	want.Reason = ReasonPodDeleted
	want.Endpoint = ""
	want.DueAt = stamp(2*m + 30*s)
	want.EndEstimated = true
	want.LastSeenAt = stamp(130 * s)
	want.EndedAt = stamp(135 * s)
	if diff := cmp.Diff(want, gone); diff != "" {
		t.Errorf("once gone (-want +got):\n%s", diff)
	}
}

func TestTheLaunchStatusTellsTheNextManagerWhatWasSent(t *testing.T) {
	slowDown := func(f *machine.Facts, now time.Time) {
		replied(2, providers.Instance{}, &providers.Refusal{Kind: providers.Throttled, Message: "no", RetryAfter: 40 * s})(f, now)
		f.Call.Jitter = 0.5
	}
	for name, row := range map[string]struct {
		from  status
		now   time.Duration
		facts []fact
		want  LaunchStatus
	}{
		"an error": {fresh(), 10 * s, given(ours, failed(1)),
			LaunchStatus{Sent: 1, Unanswered: 1, SentAt: stamp(10 * s), RetryAt: stamp(10*s + poll), Message: "502"}},
		"another manager's launch": {fresh(), m, nil, LaunchStatus{Unanswered: 1, SentAt: stamp(0)}},
		"a refused call can have made nothing": {launching(), 3 * m, given(slowDown),
			LaunchStatus{Sent: 2, RetryAt: stamp(4 * m), Refusal: ReasonThrottled, Message: "no"}},
		"so the next call is the earliest": {throttled(3 * m), 4 * m, given(prepared), LaunchStatus{Sent: 2, SentAt: stamp(4 * m)}},
		"a resend keeps the earliest": {unconfirmed(0), poll, given(idempotent, notFound, prepared),
			LaunchStatus{Sent: 2, Unanswered: 1, SentAt: stamp(0)}},
		"an instance clears the last error": {unconfirmed(0), s, given(found(inQueue)), LaunchStatus{Sent: 1, Unanswered: 1, SentAt: stamp(0)}},

		"a wait in the queue stores no check": {queued(), 4 * m, given(listed(inQueue)), LaunchStatus{}},
		"a shutdown stores the last":          {queued(), 4 * m, given(earlier(4*m-s, listed(inQueue)), shuttingDown), LaunchStatus{CheckedAt: stamp(4*m - s)}},
		"so does a stop":                      {queued(), launchTimeout, given(found(inQueue)), LaunchStatus{CheckedAt: stamp(launchTimeout)}},
		"a search stores none at first":       {missing(queued()), lag + retention/4, given(goneSince(0)), LaunchStatus{}},
		"and then does":                       {missing(queued()), lag + retention/4 + s, given(goneSince(0)), LaunchStatus{CheckedAt: stamp(retention/4 + s)}},
		"but never after a gap":               {missing(queued()), 4 * m, given(goneSince(3 * m)), LaunchStatus{}},
	} {
		to, _, _ := next(row.from, row.now, row.facts...)
		if diff := cmp.Diff(row.want, to.Launch); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTheTimesInTheStatus(t *testing.T) {
	unstamped := started
	unstamped.StartedAt = time.Time{}
	forgotten := over(inQueue, providers.Ended, providers.CauseExit, 0)
	forgotten.Ran = true
	reported := forgotten
	reported.ContainerStartedAt = at(-3 * time.Hour)
	adopts := func(f *machine.Facts, _ time.Time) { f.Spec.AdoptedFrom = "an-earlier-claim" }
	pulled := started
	pulled.ContainerStartedAt = at(40 * s)
	ready := started
	ready.ReadyAt = at(20 * s)
	untimedEnd := over(started, providers.Ended, providers.CauseExit, 0)
	untimedEnd.FinishedAt = at(50 * s)
	untimedEnd.EndedAt = time.Time{}
	deleteBy := func(f *machine.Facts, _ time.Time) { f.Pod = machine.Pod{DeleteBy: at(7 * m), Grace: time.Hour} }

	for name, row := range map[string]struct {
		from  status
		facts []fact
		field func(status) *metav1.MicroTime
		want  time.Duration
	}{
		"a running instance with no start time starts now": {queued(), given(found(unstamped)), func(s status) *metav1.MicroTime { return s.StartedAt }, m},
		"a run with no times starts as early as it can":    {queued(), given(found(forgotten)), func(s status) *metav1.MicroTime { return s.StartedAt }, 0},
		"an adopted run with no times starts with its container": {
			queued(), given(adopts, found(reported)), func(s status) *metav1.MicroTime { return s.StartedAt }, -3 * time.Hour},
		"readiness": {running(), given(found(ready)), func(s status) *metav1.MicroTime { return s.ReadyAt }, 20 * s},
		"a machine was billed as long as its container ran": {
			running(), given(lastSeen(45*s), found(untimedEnd)), func(s status) *metav1.MicroTime { return s.LastSeenAt }, 50 * s},
		"a deleted Pod sets when the instance is due": {
			running(), given(deleteBy, stop(ReasonPodDeleted)), func(s status) *metav1.MicroTime { return s.DueAt }, 7 * m},
		"a grace period that was cut brings that forward": {
			with(stopping(running(), ReasonPodDeleted), func(s *status) { s.DueAt = stamp(time.Hour) }), nil,
			func(s status) *metav1.MicroTime { return s.DueAt }, m + 30*s},
		"the end of a pull is the workload's start": {pulling(), given(found(started)), machine.WorkloadStartedAt, m},
		"unless the provider has the time":          {pulling(), given(found(pulled)), machine.WorkloadStartedAt, 40 * s},
		"billing began before the pull":             {queued(), given(found(pulled)), func(s status) *metav1.MicroTime { return s.StartedAt }, 10 * s},
	} {
		to, _, _ := next(row.from, m, row.facts...)
		if got := row.field(to); !got.Equal(stamp(row.want)) {
			t.Errorf("%s: got %v, want %v", name, got, at(row.want))
		}
	}
}

func TestGrace(t *testing.T) {
	pod := machine.Pod{Grace: time.Hour}
	for name, row := range map[string]struct {
		status status
		want   time.Duration
	}{
		"a running workload has the Pod's": {stopping(running(), ReasonPodDeleted), time.Hour},
		"a spent budget caps it":           {stopping(running(), ReasonBudgetExhausted), 5 * m},
		"one that has not started":         {stopping(pulling(), ReasonPodDeleted), 0},
		"one that has finished":            {with(running(), func(s *status) { s.Workload.State = finished }), 0},
	} {
		if got := machine.Grace(row.status, pod); got != row.want {
			t.Errorf("%s: got %s, want %s", name, got, row.want)
		}
	}
}

func TestALaunchThatMayHaveMadeAnInstanceKeepsItsAccount(t *testing.T) {
	accounts := func(f *machine.Facts, _ time.Time) {
		f.Spec.Account = "at placement"
		f.Account = "now"
	}
	sentTo := func(from status, account string) status {
		from.Account = account
		return from
	}
	refusal := replied(2, providers.Instance{}, &providers.Refusal{Kind: providers.NoCapacity})
	for name, row := range map[string]struct {
		from  status
		now   time.Duration
		facts []fact
		want  string
	}{
		"a first launch with no answer": {fresh(), 10 * s, given(ours, failed(1)), "at placement"},
		"another manager's launch":      {fresh(), m, nil, "at placement"},
		"a launch after a throttle":     {throttled(3 * m), 4 * m, given(prepared), "now"},
		"a resend":                      {sentTo(unconfirmed(0), "first"), poll, given(idempotent, notFound, prepared), "first"},
		"a refusal":                     {sentTo(launching(), "first"), 3 * m, given(refusal), ""},
	} {
		if to, _, _ := next(row.from, row.now, append(row.facts, accounts)...); to.Account != row.want {
			t.Errorf("%s: the account is %q, and should be %q", name, to.Account, row.want)
		}
	}
}
