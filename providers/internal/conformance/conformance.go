// Package conformance is the test suite that every provider must pass, against its
// stand-in or a real account. It also has the helpers that the adapters' own tests share.
package conformance

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// Subject is a provider under test.
type Subject struct {
	Provider providers.Provider
	// Reopen returns the provider as a restarted manager would have it. It is nil
	// if instances do not outlive the manager.
	Reopen func() providers.Provider
	// Base has the image and the machine of each workload. The image needs a shell.
	Base providers.Workload
	// Inert means that the provider runs no command.
	Inert bool
	// DropsTags means that the cloud may show an ended instance without its tags.
	DropsTags bool
	// Agent means that the provider is set up to run the agent.
	Agent bool
	// AgentImage replaces the base's image under the agent. Its user is not root.
	AgentImage string
	// Install marks the suite's instances. Empty means a new one for each case.
	Install string
	// Timeout bounds each wait. Zero means a minute.
	Timeout time.Duration

	// budget is nil unless launches cost money.
	budget *budget
	// real means that the machines are a real cloud's.
	real bool
}

// idle is a script that outlasts any case, and ends by itself if the test binary is killed.
const idle = "exec sleep 600"

// Run checks the contract of providers.Provider. It runs at most two instances at once.
func Run(t *testing.T, subject Subject) {
	run := func(name string, applies bool, test func(*suite)) {
		if applies {
			t.Run(name, func(t *testing.T) { test(newSuite(t, subject)) })
		}
	}
	_, hasLogs := subject.Provider.(providers.Logger)
	_, hasExec := subject.Provider.(providers.Executor)
	_, hasForget := subject.Provider.(providers.Forgetter)
	_, hasRecall := subject.Provider.(providers.Recaller)
	mounts := subject.Agent && has(subject.Provider, providers.Volumes)

	run("an unknown claim is not found", true, testUnknownClaim)
	run("an instance is found by its claim alone, and ends when told", true, testLifecycle)
	run("a list holds one install's instances, or everyone's", true, testListByInstall)
	run("a list says which Pod an instance is for", true, testListedPod)
	run("an instance that has ended is recalled, with its Pod and its quote if its tags last", hasRecall, testRecall)
	run("a command that reads stdin finds its end", !subject.Inert, testStdinIsClosed)
	run("a repeated launch makes no twin", subject.Provider.Capabilities().Idempotent, testRepeatedLaunch)
	run("an exit code is true", !subject.Inert, testExitCodes)
	run("a command that cannot start is no success", !subject.Inert, testStartError)
	run("a new manager finds an instance, even one that has ended", subject.Reopen != nil, testReopen)
	run("arguments and environment arrive as they are", hasLogs, testQuoting)
	run("logs can be tailed and followed", hasLogs, testLogs)
	run("exec has stdin, both outputs and an exit code", hasExec, testExec)
	run("the agent is reached at its address, runs a Pod, and is found by a new manager", subject.Agent, testAgent)
	run("the record has an agent's result, with no link", subject.Agent, testAgentsResult)
	run("the agent is reached where egress is blocked", subject.Agent && has(subject.Provider, providers.EgressBlocked), testAgentWithNoEgress)
	run("a volume is found by its handle or its id, listed by its install, and deleted when told", mounts, testVolumeRecords)
	run("a volume keeps what one machine wrote for the next", mounts, testVolumeKeepsData)
	run("a launch with a volume that is gone starts no agent, and makes none", mounts, testVolumeGone)
	run("a subPath is a folder of its volume", mounts && has(subject.Provider, providers.VolumeSubPath), testVolumeSubPath)
	run("forgetting can be repeated, and spares what runs", hasForget, testForget)
}

func testUnknownClaim(s *suite) {
	_, err := s.Provider.Get(s.ctx(), s.newRef())
	if !errors.Is(err, providers.ErrNotFound) {
		s.Errorf("Get returned %v", err)
	}
	err = s.Provider.Terminate(s.ctx(), s.newRef(), 0)
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		s.Errorf("Terminate returned %v", err)
	}
}

func testLifecycle(s *suite) {
	ref := s.launchScript(idle)
	running := s.await(ref, providers.Running)
	if running.CreatedAt.IsZero() || running.StartedAt.Before(running.CreatedAt) || !running.EndedAt.IsZero() {
		s.Errorf("a running instance has the times %+v", running)
	}

	if running.AcceleratorID != s.Base.AcceleratorID && s.budget != nil {
		s.Errorf("it was launched as %q, and shows as %q", s.Base.AcceleratorID, running.AcceleratorID)
	}

	s.terminate(ref)
	s.ok(s.Provider.Terminate(s.ctx(), running.Ref, 0))
	s.until("the list to drop it", func() bool { return s.countListed(s.Install, ref) == 0 })

	final, err := s.Provider.Get(s.ctx(), running.Ref)
	if errors.Is(err, providers.ErrNotFound) {
		// A provider need not keep a record of an instance that it was told to end.
		return
	}
	endedBeforeStart := !final.EndedAt.IsZero() && final.EndedAt.Before(running.StartedAt)
	if final.Cause != providers.CauseTerminated || endedBeforeStart {
		s.Errorf("the final record is %+v, %v", final, err)
	}
}

func testListByInstall(s *suite) {
	ours := s.launchScript(idle)
	theirs := s.newRef()
	theirs.Install += "-other"
	s.launch(theirs, s.script(idle))

	s.until("both to be listed", func() bool {
		return s.countListed("", ours) == 1 && s.countListed("", theirs) == 1 && s.countListed(s.Install, ours) == 1
	})
	if s.countListed(s.Install, theirs) > 0 {
		s.Error("another install's instance is listed")
	}
}

func testListedPod(s *suite) {
	ref := s.launchScript(idle)
	s.until("it to be listed", func() bool { return s.countListed(s.Install, ref) == 1 })
	list, err := s.Provider.List(s.ctx(), s.Install)
	s.ok(err)
	for _, instance := range list {
		if instance.Claim == ref.Claim && instance.Pod != ref.Pod {
			s.Errorf("the instance is listed for the Pod %q, not %q", instance.Pod, ref.Pod)
		}
	}
}

func testRecall(s *suite) {
	workload := s.script(idle)
	workload.Quote = catalog.Rate(3 * catalog.Dollar)
	ref := s.newRef()
	s.launch(ref, workload)
	s.terminate(s.await(ref, providers.Running).Ref)

	s.until("it to be recalled", func() bool {
		ended, err := s.Provider.(providers.Recaller).Recall(s.ctx(), s.Install)
		return err == nil && slices.ContainsFunc(ended, func(found providers.Instance) bool {
			isOurs := found.Install == ref.Install && found.Claim == ref.Claim && found.Pod == ref.Pod
			return isOurs && found.State == providers.Ended && (found.Quote == workload.Quote || s.DropsTags)
		})
	})
}

func testStdinIsClosed(s *suite) {
	instance := s.awaitFinish(s.launchScript("cat; exit 7"))
	if !hasExitCode(instance, 7) {
		s.Errorf("it ended as %+v", instance)
	}
}

func testRepeatedLaunch(s *suite) {
	ref := s.launchScript(idle)
	first := s.await(ref, providers.Running)
	for _, when := range []string{"while it runs", "after its end"} {
		again, err := s.tryLaunch(ref, s.script(idle))
		if err != nil || again.ID != first.ID {
			s.Errorf("a second launch %s returned %+v, %v; want %s", when, again, err, first.ID)
		}
		s.terminate(ref)
	}
}

func testExitCodes(s *suite) {
	// The timeout command also exits with 124, and a provider must not confuse the two.
	for script, code := range map[string]int32{"true": 0, "exit 124": 124} {
		instance := s.awaitFinish(s.launchScript(script))
		if instance.Cause != providers.CauseExit || !hasExitCode(instance, code) || instance.StartedAt.IsZero() {
			s.Errorf("%q ended as %+v", script, instance)
		}
	}
}

func hasExitCode(instance providers.Instance, code int32) bool {
	return instance.ExitCode != nil && *instance.ExitCode == code
}

func testStartError(s *suite) {
	workload := s.Base
	workload.Command = []string{"/no/such/program"}
	instance := s.awaitFinish(s.launch(s.newRef(), workload))
	if instance.Cause == providers.CauseExit && hasExitCode(instance, 0) {
		s.Errorf("it ended as %+v", instance)
	}
}

func testReopen(s *suite) {
	running := s.launchScript(idle)
	finished := s.launchScript("exit 3")
	s.awaitFinish(finished)

	s.Provider = s.Reopen()
	s.await(running, providers.Running)
	instance := s.awaitFinish(finished)
	if !hasExitCode(instance, 3) {
		s.Errorf("the record is %+v", instance)
	}
}

func testQuoting(s *suite) {
	const special = "a 'b' \"c\" $(echo d) `echo e` \\ ; * é\n#f"
	workload := s.script(`printf '%s|' "$1" "$2" "$VALUE" "$PWD"; echo`)
	workload.Args = append(workload.Args, "sh", special, "")
	workload.Env = []providers.EnvVar{{Name: "VALUE", Value: special}}
	workload.WorkingDir = "/tmp"
	ref := s.launch(s.newRef(), workload)
	s.awaitFinish(ref)

	got := s.output(ref, providers.LogOptions{})
	want := special + "||" + special + "|/tmp|\n"
	if got != want {
		s.Errorf("got %q, want %q", got, want)
	}
}

func testLogs(s *suite) {
	ref := s.launchScript("echo one; echo two; echo three; " + idle)
	s.await(ref, providers.Running)
	s.until("the output", func() bool { return s.output(ref, providers.LogOptions{}) == "one\ntwo\nthree\n" })

	for lines, want := range []string{"", "three\n", "two\nthree\n"} {
		if got := s.output(ref, providers.LogOptions{Tail: &lines}); got != want {
			s.Errorf("the last %d lines are %q", lines, got)
		}
	}

	stream, err := s.Provider.(providers.Logger).Logs(s.ctx(), ref, providers.LogOptions{Tail: new(1), Follow: true})
	s.ok(err)
	defer stream.Close()
	s.terminate(ref)
	rest, err := io.ReadAll(stream)
	if err != nil || string(rest) != "three\n" {
		s.Errorf("following gave %q, %v", rest, err)
	}
}

func testExec(s *suite) {
	workload := s.script(idle)
	workload.Env = []providers.EnvVar{{Name: "WHO", Value: "pod"}}
	ref := s.await(s.launch(s.newRef(), workload), providers.Running).Ref

	var stdout, stderr bytes.Buffer
	code, err := s.Provider.(providers.Executor).Exec(s.ctx(), ref, providers.Command{
		Args:   []string{"sh", "-c", "cat; echo $WHO >&2; exit 9"},
		Stdin:  strings.NewReader("in"),
		Stdout: &stdout,
		Stderr: &stderr,
	})
	if err != nil || code != 9 || stdout.String() != "in" || stderr.String() != "pod\n" {
		s.Errorf("got code %d, stdout %q, stderr %q, %v", code, &stdout, &stderr, err)
	}
}

func testForget(s *suite) {
	forgetter := s.Provider.(providers.Forgetter)
	ref := s.await(s.launchScript(idle), providers.Running).Ref

	// Forget may refuse while the instance runs, but must not end it.
	_ = forgetter.Forget(s.ctx(), ref)
	s.await(ref, providers.Running)

	s.terminate(ref)
	s.forget(ref)
	s.ok(forgetter.Forget(s.ctx(), ref))

	keeper, ok := forgetter.(providers.Keeper)
	if !ok {
		return
	}
	s.until("nothing to be kept", func() bool {
		kept, err := keeper.Kept(s.ctx(), ref.Install)
		return err == nil && !slices.ContainsFunc(kept, func(other providers.Ref) bool { return other.Claim == ref.Claim })
	})
}
