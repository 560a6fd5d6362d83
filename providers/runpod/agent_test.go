package runpod_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/test/standin/host"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

// basics are what an image has that can run the bootstrap, but for a downloader.
var basics = strings.Fields("cat chmod date mkdir rm sh sha256sum sleep timeout touch")

func (f *fixture) withAgent() {
	f.program = providers.ReadAgentProgram(host.BuildAgent(f.T))
	f.secret[providers.AgentURLSetting] = []byte(host.Publish(f.T, f.program.Path).URL)
	f.Provider = f.open(clock.RealClock{})
}

func TestWithNoURLThereIsNoAgent(t *testing.T) {
	for url, want := range map[string]string{"": "NEBULA_AGENT_URL is not set", "example.com/agent": "NEBULA_AGENT_URL is not a URL"} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.secret[providers.AgentURLSetting] = []byte(url)
			_, workload := conformance.WithAgent(agentsMachine())

			_, err := f.Launch(t.Context(), conformance.NewRef(), workload)
			f.Refused(err, providers.Outdated, want)
			if why, sure := providers.WhyNoAgent(f.Provider); !sure || !strings.Contains(why, want) {
				t.Errorf("it says %q", why)
			}
			f.Await(f.Start(script("true")), providers.Exited)
		})
	}
}

func TestAnAgentThatCannotBeFetchedNeverRuns(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil   func(*fixture, *providers.Workload)
		cause   providers.Cause
		message string
	}{
		"no shell": {func(_ *fixture, w *providers.Workload) { w.Image = "distroless" }, providers.CauseUnfitImage, "no /bin/sh"},
		"no downloader": {func(f *fixture, _ *providers.Workload) {
			f.cloud.Set(func(s *standin.Settings) { s.Programs = basics })
		}, providers.CauseUnfitImage, "no downloader"},
		"a dead link": {func(f *fixture, _ *providers.Workload) {
			f.secret[providers.AgentURLSetting] = append(f.secret[providers.AgentURLSetting], "-absent"...)
		}, providers.CauseAgentNotFetched, "could not download the agent from NEBULA_AGENT_URL"},
		"another file": {func(f *fixture, _ *providers.Workload) {
			other := filepath.Join(f.TempDir(), "other")
			f.OK(os.WriteFile(other, []byte("#!/bin/sh\ntouch ran\n"), 0o600))
			f.secret[providers.AgentURLSetting] = []byte(host.Publish(f.T, other).URL)
		}, providers.CauseAgentNotFetched, "another SHA-256"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.withAgent()
			f.cloud.Set(func(s *standin.Settings) { s.Hurried = name != "no downloader" })
			_, workload := conformance.WithAgent(agentsMachine())
			tc.spoil(f, &workload)

			instance := f.Await(f.Start(workload), providers.Exited)
			_, err := os.Stat(filepath.Join(f.last().Dir, "ran"))
			if instance.Cause != tc.cause || !strings.Contains(instance.Message, tc.message) || instance.Agent.Boot != "" || err == nil {
				t.Errorf("its record is %+v", instance)
			}
		})
	}
}

func TestARestartBeforeTheStartIsANewBootAtANewPort(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	first, key := f.StartAgent(agentsMachine())

	f.cloud.Disturb(first.ID, "RUNNING")
	second := f.awaitListed(first.Ref, func(i providers.Instance) bool {
		return i.Agent.Boot != first.Agent.Boot && i.Agent.Address != first.Agent.Address
	})
	f.OK(key.Start(second.Agent, "true"))
	f.awaitListed(first.Ref, conformance.Finished)
}

func TestARestartAfterTheStartRunsNoAgentAndKeepsTheResult(t *testing.T) {
	for script, finishes := range map[string]bool{"echo ran >>journal; " + idle: false, "echo ran >>journal; exit 6": true} {
		t.Run(script, func(t *testing.T) {
			f := newFixture(t)
			f.withAgent()
			first, key := f.StartAgent(agentsMachine())
			f.OK(key.Start(first.Agent, script))
			f.awaitListed(first.Ref, func(i providers.Instance) bool { return f.file("journal") != "" && conformance.Finished(i) == finishes })

			f.cloud.Set(func(s *standin.Settings) { s.RestartWipesLog = true })
			f.cloud.Disturb(first.ID, "RUNNING")
			f.Until(func() bool { return f.last().Starts == 2 })
			f.Provider = f.open(clock.RealClock{})

			last := f.Await(first.Ref, providers.Exited)
			if last.Cause != providers.CausePreempted || last.Agent.Boot != first.Agent.Boot || conformance.Finished(last) != finishes {
				t.Errorf("its record is %+v", last)
			}
			if f.file("journal") != "ran\n" || f.cloud.KillAgent(first.ID) {
				t.Errorf("an agent ran again, and the journal has %q", f.file("journal"))
			}
		})
	}
}

func TestANewManagerFindsTheBootOfATalkativePodWhoseLogItCouldNotOpenAtFirst(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	first, key := f.StartAgent(agentsMachine())
	f.OK(key.Start(first.Agent, "seq 1000; "+idle))
	f.Until(func() bool { return f.cloud.Logged(first.ID, "] 1000") })

	// The container's uptime then shows its start, with no line of the log.
	f.cloud.Set(func(s *standin.Settings) { s.Now = func() time.Time { return time.Now().Add(time.Hour) } })
	f.cloud.Fail(logsRoute, standin.Fault{Status: http.StatusBadGateway})
	f.Provider = f.open(clock.RealClock{})
	f.AwaitRecord(first.Ref, func(i providers.Instance) bool { return i.Agent.Boot == first.Agent.Boot && i.Agent.Run != nil })
}

func agentsMachine() providers.Workload { return script("") }

func TestAPodWhoseAgentHasEndedStopsItselfByADeadlineThatNoRestartMoves(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	first, key := f.StartAgent(agentsMachine())
	f.OK(key.Start(first.Agent, idle))
	f.awaitListed(first.Ref, func(i providers.Instance) bool { return i.Agent.Run != nil })

	if !f.cloud.KillAgent(first.ID) {
		t.Fatal("there is no agent")
	}
	if last := f.Await(first.Ref, providers.Exited); last.Cause != providers.CauseExit || conformance.Finished(last) {
		t.Errorf("its record is %+v", last)
	}

	// From here on each wait of the script's is over at once, and only its clock can make it stop.
	f.OK(os.WriteFile(filepath.Join(f.last().Dir, "bin/sleep"), []byte("#!/bin/sh\necho >>rounds\n"), 0o700))
	f.cloud.Disturb(first.ID, "RUNNING")
	f.Until(func() bool { return len(f.file("rounds")) > 100 })
	if f.file("runpodctl") != "" {
		t.Error("it stopped before its deadline")
	}

	longAgo := fmt.Sprintln("exit=137", time.Now().Add(-31*time.Minute).Unix())
	f.OK(os.WriteFile(filepath.Join(f.last().Dir, "volume/state"), []byte(longAgo), 0o600))
	f.cloud.Disturb(first.ID, "RUNNING")
	f.Until(func() bool { return f.file("runpodctl") == "pod stop "+first.ID+"\n" })
}

func TestABootThatIsPastItsStartByFetchesNothing(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	_, workload := conformance.WithAgent(agentsMachine())
	workload.Agent.StartBy = time.Now().Add(-time.Second)

	if last := f.Await(f.Start(workload), providers.Exited); last.Cause != providers.CauseAgentNotFetched || f.last().Starts != 1 {
		t.Errorf("after %d starts its record is %+v", f.last().Starts, last)
	}
}

func TestFiveHundredAgentsStayWithinTheAccountsCalls(t *testing.T) {
	const pods = 500
	f := newFixture(t)
	f.secret[providers.AgentURLSetting] = []byte("https://example.invalid/agent")
	wall := f.limited(standin.RealLimits()...)
	poll := f.Capabilities().PollInterval

	// Each poll is as a manager's: launch until told to wait, list, and start each agent that can be dialled.
	var launched int
	started := map[string]bool{}
	began := wall.Now()
	f.Until(func() bool {
		wall.Step(poll)
		for launched < pods {
			_, workload := conformance.WithAgent(agentsMachine())
			if _, err := f.Launch(t.Context(), conformance.NewRef(), workload); err != nil {
				break
			}
			launched++
		}
		list, _ := f.List(t.Context(), "ours")
		for _, instance := range list {
			if conformance.Dialable(instance) && !started[instance.ID] {
				started[instance.ID] = true
				f.cloud.Print(instance.ID, string(protocol.Notice(protocol.Status{Boot: instance.Agent.Boot, Started: true})))
			}
		}
		return len(started) == pods
	})
	t.Logf("%d agents took %s and %d calls, %d of them for one pod", pods, wall.Since(began), f.cloud.Calls(""), f.cloud.Calls("GET /pods/{id}"))

	// A new manager finds them all started, and so needs no address.
	f.Provider = f.open(wall)
	before := f.cloud.Calls("GET /pods/{id}")
	f.Until(func() bool {
		wall.Step(poll)
		list, _ := f.List(t.Context(), "ours")
		return len(list) == pods && !slices.ContainsFunc(list, func(i providers.Instance) bool { return i.Agent.Run == nil })
	})
	t.Logf("a new manager asked for one pod %d times", f.cloud.Calls("GET /pods/{id}")-before)

	// Opening every log has used up this minute's calls.
	wall.Step(time.Minute)
	callsBefore := f.cloud.Calls("")
	for range time.Hour / poll {
		wall.Step(poll)
		_, err := f.List(t.Context(), "ours")
		f.OK(err)
	}
	perDay := 24 * (f.cloud.Calls("") - callsBefore)
	t.Log("calls in a day of running:", perDay)
	if over := f.cloud.Calls(standin.OverLimit); over > 0 || perDay > 86_400*6/10 {
		t.Errorf("%d calls were over a limit, and a day takes %d", over, perDay)
	}
}

func TestAPodsOwnDiskComesOnTopOfTheDefault(t *testing.T) {
	f := newFixture(t)
	workload := script(idle)
	workload.Shape.DiskBytes = 100 << 30
	var approved catalog.Extras
	workload.Approve = func(_ catalog.Rate, extras catalog.Extras) error {
		approved = extras
		return nil
	}

	instance := f.Record(f.Start(workload))
	if f.last().Request.Disk != 158 || instance.Extras.DiskGB != 168 || approved != instance.Extras {
		t.Errorf("it asked for %d GB, was approved for %+v, and has %+v", f.last().Request.Disk, approved, instance.Extras)
	}
}
