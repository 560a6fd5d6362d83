package machine_test

import (
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

const handshakeTimeout = 2 * time.Minute

func connected() status {
	s := pulling()
	s.Phase = v1alpha1.Bound
	s.Agent.BootID = "first"
	return s
}

func underAgent(state v1alpha1.WorkloadState) status {
	return with(connected(), func(s *status) { s.Workload.State = state })
}

// agent is a machine with the agent, whose provider shows a boot.
func agent(kind machine.AnswerKind, instance providers.Instance, boot string) fact {
	return func(f *machine.Facts, now time.Time) {
		f.Spec.Agent = &v1alpha1.AgentSpec{}
		f.HandshakeTimeout = handshakeTimeout
		instance.Agent.Boot = boot
		f.AddAnswer(machine.Answer{Kind: kind, Record: machine.Record{Instance: instance}}, now)
	}
}

func booted(boot string) fact { return agent(machine.Listed, started, boot) }

func linked(boot string) fact {
	return func(f *machine.Facts, _ time.Time) { f.Link = machine.Link{Boot: boot, Up: true} }
}

func linkedAt(d time.Duration) fact {
	return func(f *machine.Facts, _ time.Time) { f.Link = machine.Link{Boot: "first", Up: true, UpSince: at(d)} }
}

func linkDownSince(d time.Duration) fact {
	return func(f *machine.Facts, _ time.Time) {
		f.Link = machine.Link{Boot: "first", DownSince: at(d), Error: "timeout"}
	}
}

func stopBy(d time.Duration) fact {
	return func(f *machine.Facts, _ time.Time) { f.Link.StopBy = at(d) }
}

func idle(f *machine.Facts, _ time.Time)     { f.Link.Finished = true }
func bound(f *machine.Facts, _ time.Time)    { f.Pod.Bound = true }
func graceful(f *machine.Facts, _ time.Time) { f.Provider.Graceful = true }
func unfit(f *machine.Facts, _ time.Time)    { f.Link.Unfit = "too small" }

func listsNotices(f *machine.Facts, _ time.Time) { f.Provider.ListsNotices = true }

func reports(report machine.Report) fact {
	return func(f *machine.Facts, _ time.Time) { f.Report = report }
}

func result(reason v1alpha1.Reason) fact {
	return reports(machine.Report{Boot: "first", Finished: true, Reason: reason, ExitCode: new(int32(0))})
}

const (
	isRunning  = v1alpha1.StateRunning
	isStopping = v1alpha1.StateStopping
)

func TestAnAgentsWayToItsStart(t *testing.T) {
	check(t, []transition{
		{"a billed machine has not started its workload", pulling(), time.Minute, given(booted("")), waits(isRunning, notStarted, poll)},
		{"a pull may take longer than a handshake", pulling(), 20 * time.Minute, given(booted("")), waits(isRunning, notStarted, poll)},
		{"a linked agent waits for the binding", pulling(), time.Minute, given(booted("first"), linked("first")), waits(isRunning, notStarted, poll)},
		{"a bound Pod is checked first", connected(), time.Minute, given(booted("first"), linked("first"), bound),
			does(machine.PrepareStart, isRunning, notStarted)},
		{"and then its start is stored", connected(), time.Minute, given(booted("first"), linked("first"), bound, prepared),
			waits(isRunning, startSent, recheck)},
		{"unless it cannot start", connected(), time.Minute, given(booted("first"), linked("first"), bound, obstructed),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonSuperseded)},
		{"nothing starts with the link down", connected(), time.Minute, given(booted("first"), linkDownSince(0), bound, prepared),
			waits(isRunning, notStarted, poll)},
		{"no handshake in time", pulling(), 3 * time.Minute, given(booted("first"), linkDownSince(time.Minute)),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonAgentUnreachable)},
		{"a container that runs, and shows no agent", pulling(), 8 * time.Minute, given(earlier(time.Minute, booted("")), booted("")),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonAgentUnreachable)},
		{"a failed download counts against the provider's agent", pulling(), time.Minute,
			given(agent(machine.Listed, over(started, providers.Exited, providers.CauseAgentNotFetched), "")),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonAgentUnreachable)},
		{"an image with no downloader does not", pulling(), time.Minute,
			given(agent(machine.Listed, over(started, providers.Exited, providers.CauseUnfitImage), "")),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonUnfitImage)},
		{"a machine that does not fit", pulling(), time.Minute, given(booted("first"), linked("first"), unfit),
			waits(isStopping, notStarted, poll).because(v1alpha1.ReasonBadWorkload)},
		{"an agent that exits before its start has run nothing", connected(), 2 * time.Minute,
			given(agent(machine.Found, over(started, providers.Ended, providers.CauseExit, 0), "first")), ends(v1alpha1.ReasonNeverStarted, notStarted)},
		{"nor has one that vanishes", connected(), 3 * time.Minute, given(earlier(time.Minute, booted("first")), goneSince(time.Minute)),
			ends(v1alpha1.ReasonNeverStarted, notStarted).estimated()},
		{"a claim that is behind learns of a start, and sends none", connected(), time.Minute,
			given(booted("second"), linked("second"), bound, prepared, reports(machine.Report{Boot: "first"})), does(machine.Get, isRunning, isStarted)},
	})

	s, _, _ := next(connected(), time.Minute, booted("second"), linked("second"), bound, prepared)
	if s.Agent.BootID != "second" || s.Phase != v1alpha1.Bound {
		t.Errorf("a new boot before the start gives %+v", s)
	}
}

func TestAnAgentsRun(t *testing.T) {
	lost, _, _ := next(underAgent(isStarted), time.Minute, booted("first"), result(""))
	exited := over(started, providers.Ended, providers.CauseExit, 0)
	check(t, []transition{
		{"a lost link ends nothing, however long", underAgent(isStarted), 100 * time.Hour, given(booted("first"), linkDownSince(time.Minute), listsNotices),
			waits(isRunning, isStarted, 0)},
		{"nor does it while the start is in doubt", underAgent(startSent), 100 * time.Hour, given(booted("first"), linkDownSince(time.Minute), listsNotices),
			waits(isRunning, startSent, 0)},
		{"where a list lacks the notices, a lost link makes the claim ask for them", underAgent(isStarted), time.Hour,
			given(booted("first"), linkDownSince(time.Minute)), does(machine.Get, isRunning, isStarted)},
		{"at first on each poll", underAgent(isStarted), time.Minute, given(agent(machine.Found, started, "first"), linkDownSince(time.Minute)),
			waits(isRunning, isStarted, poll)},
		{"and later seldom", underAgent(isStarted), time.Hour,
			given(earlier(time.Hour-recheck, agent(machine.Found, started, "first")), booted("first"), linkDownSince(time.Minute)),
			waits(isRunning, isStarted, 2*recheck)},
		{"a claim with no address asks any provider", underAgent(isStarted), time.Minute, given(booted("first"), listsNotices),
			does(machine.Get, isRunning, isStarted)},
		{"no record ends a boot that still answers", underAgent(isStarted), time.Minute, given(agent(machine.Found, started, "earlier"), linked("first")),
			waits(isRunning, isStarted, 0)},
		{"a list does not prove a new boot", underAgent(isStarted), time.Minute, given(booted("second")), does(machine.Get, isRunning, isStarted)},
		{"a Get does", underAgent(startSent), time.Minute, given(agent(machine.Found, started, "second")),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonPreempted)},
		{"unless the record has the result", underAgent(isStarted), time.Minute, given(agent(machine.Found, started, "second"), result(v1alpha1.ReasonCompleted)),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonCompleted)},
		{"another boot's word counts for nothing", underAgent(isStarted), time.Minute,
			given(booted("first"), linked("first"), reports(machine.Report{Boot: "second", Finished: true, Reason: v1alpha1.ReasonCompleted})), waits(isRunning, isStarted, 0)},
		{"the agent's own exit is no success", underAgent(isStarted), 2 * time.Minute, given(agent(machine.Found, exited, "first")),
			ends(v1alpha1.ReasonLost, finished)},
		{"a result needs no answer from the provider", underAgent(isStarted), time.Minute, given(booted("first"), getFailed, result(v1alpha1.ReasonError)),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonError)},
		{"a stop from outside is no success", underAgent(isStarted), time.Minute, given(booted("first"), result("")),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonLost)},
		{"the provider is asked for its cause", lost, time.Minute, given(booted("first")), does(machine.Get, isStopping, finished).because(v1alpha1.ReasonLost)},
		{"and is given time to have one", lost, 2 * time.Minute, given(agent(machine.Found, started, "first")),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonLost)},
		{"though not for long", lost, 3 * time.Minute, given(agent(machine.Found, started, "first")),
			does(machine.Terminate, isStopping, finished).because(v1alpha1.ReasonLost)},
		{"which may be a preemption", lost, 2 * time.Minute, given(agent(machine.Found, over(started, providers.Ended, providers.CausePreempted, 0), "first")),
			ends(v1alpha1.ReasonPreempted, finished)},
		{"a Spot notice makes it one while the machine runs, whatever the code", lost, time.Minute,
			given(agent(machine.Found, over(started, providers.Running, providers.CausePreempted), "first")),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonPreempted)},
		{"a machine that vanishes while its sidecars stop has its result", underAgent(isStarted), 3 * time.Minute,
			given(earlier(time.Minute, booted("first")), goneSince(time.Minute), reports(machine.Report{Boot: "first", Reason: v1alpha1.ReasonError})),
			ends(v1alpha1.ReasonError, finished).estimated()},
		{"a new link has time to bring the start", underAgent(startSent), time.Hour, given(booted("first"), linkedAt(59*time.Minute)),
			waits(isRunning, startSent, poll)},
		{"but not for ever", underAgent(startSent), time.Hour, given(agent(machine.Found, started, "first"), linkedAt(57*time.Minute)),
			waits(isStopping, startSent, poll).because(v1alpha1.ReasonLaunchTimeout)},
		{"the agent may be the first at a deadline", underAgent(isStarted), time.Minute,
			given(booted("first"), result(v1alpha1.ReasonProviderTimeout), stop(v1alpha1.ReasonMaxLifetime)),
			waits(isStopping, finished, poll).because(v1alpha1.ReasonMaxLifetime)},
	})
}

func TestAnAgentsGracePeriod(t *testing.T) {
	const deleted = v1alpha1.ReasonPodDeleted
	told := stopping(underAgent(isStarted), deleted)
	check(t, []transition{
		{"the machine stays while the containers stop", told, time.Minute, given(booted("first"), linked("first"), stopBy(90*time.Second)),
			waits(isStopping, isStarted, poll).because(deleted)},
		{"and ends once they have", told, time.Minute, given(booted("first"), linked("first"), stopBy(90*time.Second), result("")),
			waits(isStopping, finished, poll).because(deleted)},
		{"or at once if the start never arrived", stopping(underAgent(startSent), deleted), time.Minute, given(booted("first"), linked("first"), stopBy(90*time.Second), idle),
			does(machine.Terminate, isStopping, startSent).because(deleted)},
		{"an agent cannot put the end off", told, 2 * time.Minute, given(booted("first"), linked("first"), stopBy(90*time.Second)),
			does(machine.Terminate, isStopping, isStarted).because(deleted)},
		{"but may take two minutes to flush a volume", told, 2 * time.Minute, given(booted("first"), linked("first"), stopBy(90*time.Second), volume(machine.Volumes{})),
			waits(isStopping, isStarted, poll).because(deleted)},
		{"a lost link does not cut it short", told, time.Minute, given(booted("first"), linkDownSince(0), stopBy(90*time.Second)),
			waits(isStopping, isStarted, poll).because(deleted)},
		{"a provider with a grace period then passes the signal on", told, time.Minute, given(booted("first"), linkDownSince(0), stopBy(90*time.Second), graceful),
			does(machine.Terminate, isStopping, isStarted).because(deleted)},
	})

	_, facts, _ := next(told, time.Minute, booted("first"), linkDownSince(0), stopBy(70*time.Second))
	if got := machine.ProviderGrace(told, facts, at(time.Minute)); got != 10*time.Second {
		t.Errorf("the provider gets %s of the grace period", got)
	}
}
