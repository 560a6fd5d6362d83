package machine_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// simulation plays one claim against a cloud that does all that its contract allows, an API server that
// loses writes and replies, and a manager that crashes. After a while the faults stop, and the Pod is deleted.
type simulation struct {
	dice   *rand.Rand
	now    time.Time
	faulty bool
	trace  []string

	// stored is the claim's status at the API server, and stop the Pod's or the budget's wish.
	stored status
	stop   machine.Stop

	// volumeAt is when the claim's volume is made. It is zero if the claim has none.
	volumeAt time.Time

	// account is the one that the credentials are for. It may change with the manager.
	account    string
	idempotent bool
	instances  []*simInstance
	// calls are the launches that the cloud has yet to act on. They outlive the manager that sent them.
	calls []simCall

	process *process
	// lastAnswer is when the cloud last told any manager about the instance, or was last sent a launch that could be the first to work.
	// longestSilence is the longest time between two of these.
	lastAnswer     time.Time
	longestSilence time.Duration
	// states has those that were stored.
	states map[v1alpha1.ClaimState]bool
}

// process is what one manager has in memory.
type process struct {
	ours     bool
	call     machine.Call
	history  machine.History
	lastSeen time.Time
}

// simCall is a launch on its way.
type simCall struct {
	from    *process
	account string
	landsAt time.Time
}

// simInstance is the cloud's own truth. It is billed from startsAt to endsAt, and its workload runs from pulledAt up to exitsAt.
type simInstance struct {
	id        string
	account   string
	createdAt time.Time
	// visibleAt is when Get and List first show it.
	visibleAt time.Time
	startsAt  time.Time
	pulledAt  time.Time
	exitsAt   time.Time
	endsAt    time.Time
	// terminated means that Nebula ended it, and dropped that the cloud then kept no record.
	terminated bool
	dropped    bool
}

// firstAccount is the one that the claim was made under.
const firstAccount = "first"

var never = created.Add(1000 * time.Hour)

func (i *simInstance) billed() bool { return i.startsAt.Before(i.endsAt) }
func (i *simInstance) ran() bool    { return i.pulledAt.Before(i.endsAt) }

func (i *simInstance) shown(now time.Time) bool {
	forgotten := i.dropped || now.Sub(i.endsAt) > retention
	return !now.Before(i.visibleAt) && !forgotten
}

func (i *simInstance) record(now time.Time) providers.Instance {
	record := providers.Instance{Ref: providers.Ref{ID: i.id, Account: i.account}, State: providers.Queued, CreatedAt: i.createdAt}
	if i.billed() && !now.Before(i.startsAt) {
		record.Starting = !i.ran() || now.Before(i.pulledAt)
		record.State = providers.Running
		record.StartedAt = i.startsAt
	}
	if !now.Before(i.exitsAt) && !i.exitsAt.After(i.endsAt) {
		record.State = providers.Exited
		record.Cause = providers.CauseExit
		record.ExitCode = new(int32(0))
		record.FinishedAt = i.exitsAt
	}
	if !now.Before(i.endsAt) {
		record.State = providers.Ended
		record.Cause = cmp.Or(record.Cause, providers.CauseTerminated)
		record.EndedAt = i.endsAt
	}
	return record
}

func (s *simulation) logf(format string, args ...any) {
	s.trace = append(s.trace, s.now.Sub(created).String()+" "+fmt.Sprintf(format, args...))
}

// fault happens in one of n tries, while there are faults.
func (s *simulation) fault(n int) bool { return s.faulty && s.dice.IntN(n) == 0 }

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.dice.Int64N(d.Milliseconds())) * time.Millisecond
}

// advance moves the clock, and lets each launch land at its time.
func (s *simulation) advance(d time.Duration) {
	until := s.now.Add(d)
	slices.SortFunc(s.calls, func(a, b simCall) int { return a.landsAt.Compare(b.landsAt) })
	for len(s.calls) > 0 && !s.calls[0].landsAt.After(until) {
		call := s.calls[0]
		s.calls = s.calls[1:]
		s.now = call.landsAt
		s.land(call.from, call.account)
	}
	s.now = until
}

func (s *simulation) land(from *process, account string) {
	from.call.RepliedAt = s.now
	from.call.Jitter = s.dice.Float64()
	switch {
	case s.fault(4):
		from.call.Err = &providers.Refusal{Kind: providers.Throttled, RetryAfter: s.upTo(3 * time.Minute)}
	case s.fault(12):
		from.call.Err = &providers.Refusal{Kind: providers.NoCapacity}
	case s.fault(5):
		from.call.Err = errors.New("the request was lost")
	case s.fault(3):
		s.create(account)
		from.call.Err = errors.New("the reply was lost")
	default:
		from.call.Record = recordOf(s.create(account).record(s.now))
	}
	s.logf("a launch lands: %v", from.call.Err)
}

func (s *simulation) create(account string) *simInstance {
	for _, instance := range s.instances {
		if s.idempotent && instance.account == account && (instance.shown(s.now) || s.now.Before(instance.visibleAt)) {
			return instance
		}
	}
	instance := &simInstance{id: fmt.Sprint("i-", len(s.instances)), account: account, createdAt: s.now, visibleAt: s.now.Add(s.upTo(lag)), endsAt: never}
	instance.startsAt = s.now.Add(s.upTo([]time.Duration{time.Second, time.Minute, 2 * launchTimeout}[s.dice.IntN(3)]))
	instance.pulledAt = instance.startsAt.Add(s.upTo([]time.Duration{time.Millisecond, time.Minute, 40 * time.Minute}[s.dice.IntN(3)]))
	instance.exitsAt = instance.pulledAt.Add(time.Millisecond + s.upTo([]time.Duration{10 * time.Second, 20 * time.Minute}[s.dice.IntN(2)]))
	if s.dice.IntN(2) == 0 {
		// This machine ends with its container. Any other is billed until it is terminated.
		instance.endsAt = instance.exitsAt
	}
	if s.fault(8) {
		// Its pull fails.
		instance.endsAt = instance.pulledAt
	}
	s.instances = append(s.instances, instance)
	s.logf("the cloud makes %s: shown at %s, starts at %s, has pulled at %s, exits at %s, ends at %s", instance.id,
		instance.visibleAt.Sub(created), instance.startsAt.Sub(created), instance.pulledAt.Sub(created),
		instance.exitsAt.Sub(created), instance.endsAt.Sub(created))
	return instance
}

func (s *simulation) find() (machine.Record, error) {
	for _, instance := range s.instances {
		if instance.account == s.account && instance.shown(s.now) {
			record := instance.record(s.now)
			if record.State == providers.Running || record.State == providers.Exited {
				s.process.lastSeen = s.now
			}
			return recordOf(record), nil
		}
	}
	return machine.Record{}, providers.ErrNotFound
}

func (s *simulation) heard() {
	s.longestSilence = max(s.longestSilence, s.now.Sub(s.lastAnswer))
	s.lastAnswer = s.now
}

// isElsewhere reports whether an adapter would refuse to speak of the claim's instance.
func (s *simulation) isElsewhere(claim status) bool {
	return claim.Account != "" && claim.Account != s.account
}

func (s *simulation) get(claim status) machine.Answer {
	if s.fault(6) || s.isElsewhere(claim) {
		return machine.AnswerOf(machine.Record{}, errors.New("504"))
	}
	s.heard()
	return machine.AnswerOf(s.find())
}

// terminate may drop the record with the instance, as RunPod does. That provider is not idempotent,
// and its adapter terminates only an instance that it could read.
func (s *simulation) terminate(claim status, readable bool) error {
	if s.fault(6) || s.isElsewhere(claim) {
		return errors.New("503")
	}
	for _, instance := range s.instances {
		if instance.account == s.account && s.now.Before(instance.endsAt) && !s.fault(6) {
			instance.endsAt = s.now
			instance.terminated = true
			instance.dropped = readable && !s.idempotent && s.dice.IntN(3) == 0
			s.logf("%s is terminated", instance.id)
		}
	}
	return nil
}

// crash replaces the manager, after a short or a long time.
func (s *simulation) crash() {
	s.process = &process{}
	s.advance(s.upTo([]time.Duration{10 * time.Second, 10 * time.Minute}[s.dice.IntN(2)]))
	if s.fault(8) {
		s.account = fmt.Sprint("other-", s.dice.IntN(2))
	}
	s.logf("a new manager, in the account %s", s.account)
}

// store reports whether the manager has heard that the write worked.
func (s *simulation) store(t *testing.T, next status) bool {
	if s.fault(10) {
		return false
	}
	phases := []v1alpha1.ClaimPhase{v1alpha1.Provisioning, v1alpha1.Bound, v1alpha1.Terminating, v1alpha1.Terminated}
	if slices.Index(phases, next.Phase) < slices.Index(phases, s.stored.Phase) {
		s.fail(t, "the phase goes back from %s to %s", s.stored.Phase, next.Phase)
	}
	if next.State != s.stored.State || next.Workload.State != s.stored.Workload.State {
		s.logf("stored %s %s %s", next.State, next.Workload.State, next.Reason)
	}
	s.stored = next
	s.states[next.State] = true
	return !s.fault(10)
}

// pass does what each action asks of a controller. It may crash before any of them.
func (s *simulation) pass(t *testing.T, shuttingDown bool) time.Duration {
	manager := s.process
	facts := baseFacts()
	facts.Provider.Idempotent = s.idempotent
	facts.Spec.Account = firstAccount
	facts.Account = s.account
	if !s.volumeAt.IsZero() {
		volume(machine.Volumes{Pending: s.now.Before(s.volumeAt)})(&facts, s.now)
	}
	facts.CreatedHere = manager.ours
	facts.ShuttingDown = shuttingDown
	facts.Stop = s.stop
	facts.Call = manager.call
	facts.History = manager.history
	defer func() { manager.history = facts.History }()
	if record, err := s.find(); err == nil && record.Instance.State != providers.Ended && !s.fault(4) {
		s.heard()
		facts.AddAnswer(machine.Answer{Kind: machine.Listed, Record: record}, s.now)
	}

	current := s.stored
	for range 10 {
		facts.LastSeen = manager.lastSeen
		next, action, wait := machine.Next(current, facts, s.now)
		current = next
		if s.fault(40) {
			s.crash()
			return poll
		}
		switch action {
		case machine.PrepareStart:
			panic("a claim with no agent has no start to prepare")
		case machine.Prepare:
			facts.Preparation.Done = true
			if s.fault(15) {
				facts.Preparation.Obstacle = "the pool was paused"
			}
		case machine.Get:
			facts.AddAnswer(s.get(next), s.now)
		case machine.Terminate:
			facts.AddTermination(s.terminate(next, facts.Answer.Kind == machine.Listed || facts.Answer.Kind == machine.Found))
		case machine.Launch:
			s.launch(t, next)
			return poll
		case machine.Wait:
			if !facts.Call.InFlight() {
				s.store(t, next)
			}
			return wait
		}
	}
	s.fail(t, "the pass does not end")
	return 0
}

func (s *simulation) launch(t *testing.T, next status) {
	if s.now.Before(s.volumeAt) {
		s.fail(t, "a machine is bought before its volume exists")
	}
	if next.State != "" && !s.store(t, next) {
		return
	}
	if s.fault(15) {
		s.crash()
		return
	}
	if s.stored.Launch.Unanswered == 0 && s.stored.State != "" {
		s.lastAnswer = s.now
	}
	s.process.call = machine.Call{Number: max(next.Launch.Sent, 1), SentAt: s.now}
	delay := s.upTo([]time.Duration{time.Second, callTimeout}[s.dice.IntN(2)])
	s.calls = append(s.calls, simCall{from: s.process, account: s.account, landsAt: s.now.Add(delay)})
}

func (s *simulation) run(t *testing.T) {
	const faultsEnd, podDeleted, limit = 20 * time.Minute, 40 * time.Minute, 2 * time.Hour
	for s.stored.State != v1alpha1.StateEnded {
		age := s.now.Sub(created)
		s.faulty = age < faultsEnd
		if !s.faulty {
			// Someone puts back the credentials that the claim asks for.
			s.account = cmp.Or(s.stored.Account, firstAccount)
		}
		if age > limit {
			s.fail(t, "the claim does not end")
		}
		switch {
		case age > podDeleted || s.fault(150):
			s.stop = machine.Stop{Reason: v1alpha1.ReasonPodDeleted}
		case s.stop.Reason == "" && s.fault(150):
			s.stop = machine.Stop{Reason: v1alpha1.ReasonBudgetExhausted}
		case s.fault(50):
			s.pass(t, true)
			s.crash()
		}
		// The poller starts a pass when the record changes, so no wait is longer than a poll.
		s.advance(min(cmp.Or(s.pass(t, false), poll), poll))
	}
	ended := s.now
	// A launch that is still on its way would leak.
	s.advance(callTimeout)
	s.audit(t, ended)
}

func (s *simulation) audit(t *testing.T, ended time.Time) {
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}, Spec: baseFacts().Spec, Status: s.stored}
	run, err := accrual.RunOf(claim, ended)
	if err != nil {
		t.Fatal(err)
	}
	if len(s.instances) > 1 {
		s.fail(t, "doubled: the claim has %d instances", len(s.instances))
	}
	if len(s.instances) == 0 && machine.Ran(s.stored) && s.longestSilence < retention/4 {
		s.fail(t, "killed: nothing was launched and the cloud was watched, yet the Pod would fail as Lost")
	}
	if len(s.instances) == 0 || !s.instances[0].billed() {
		if cost := run.CostIn(accrual.AllTime()); cost != 0 || s.stored.StartedAt != nil {
			s.fail(t, "overbooked: nothing ran, and $%s is booked", cost)
		}
	}
	for _, instance := range s.instances {
		s.auditInstance(t, instance, run, ended)
	}
}

func (s *simulation) auditInstance(t *testing.T, instance *simInstance, run accrual.Run, ended time.Time) {
	if instance.endsAt.After(ended) {
		s.fail(t, "leaked: %s outlives its claim", instance.id)
	}
	if !instance.billed() {
		return
	}
	if instance.ran() && !machine.Ran(s.stored) {
		s.fail(t, "doubled: %s ran, and its Pod would fail over", instance.id)
	}
	cutShort := instance.terminated && instance.endsAt.Before(instance.exitsAt)
	if cutShort && s.stop.Reason == "" && instance.endsAt.Sub(instance.createdAt) < launchTimeout {
		s.fail(t, "killed: nobody wanted %s ended", instance.id)
	}
	if !cutShort && s.stored.Workload.State == finished && s.stored.Reason == v1alpha1.ReasonLost {
		s.fail(t, "doubled: %s succeeded, and an OnFailure Pod would restart", instance.id)
	}

	// The ledger keeps whole milliseconds.
	bill := run.Rate.For(instance.endsAt.Truncate(time.Millisecond).Sub(instance.startsAt.Truncate(time.Millisecond)))
	charge := run.Charge(accrual.AllTime())
	if bill < charge.Cost || bill > charge.Cost+charge.Doubt {
		s.fail(t, "misbooked: %s cost $%s, and the ledger would have $%s, and at most $%s more", instance.id, bill, charge.Cost, charge.Doubt)
	}
}

func (s *simulation) fail(t *testing.T, format string, args ...any) {
	t.Helper()
	t.Fatalf("%s\n%s\nthe claim: %+v", fmt.Sprintf(format, args...), strings.Join(s.trace, "\n"), s.stored)
}

var histories = flag.Uint64("histories", 5000, "how many histories to draw, each from its number")

func TestNothingLeaksRunsTwiceOrGoesUnbooked(t *testing.T) {
	states := map[v1alpha1.ClaimState]bool{}
	outcomes := map[v1alpha1.Reason]bool{}
	for seed := range *histories {
		s := simulation{
			dice:       rand.New(rand.NewPCG(seed, 0)),
			now:        created,
			lastAnswer: created,
			trace:      []string{fmt.Sprint("seed ", seed)},
			stored:     fresh(),
			account:    firstAccount,
			idempotent: seed%2 == 0,
			process:    &process{ours: true},
			states:     states,
		}
		if seed%3 == 0 {
			s.volumeAt = created.Add(s.upTo(launchTimeout + time.Minute))
		}
		s.run(t)
		outcomes[s.stored.Reason] = true
	}
	// Draws that never reach a state would prove nothing about it.
	if len(states) < 9 || len(outcomes) < 9 {
		t.Errorf("the draws reached only the states %v and the outcomes %v", states, outcomes)
	}
}
