package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/utils/clock"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These tests have the real agent at the other end.

func withAgent(t *testing.T, flags ...string) (*fixture, *host.Host) {
	f := newFixture(t, clock.RealClock{}, 30*time.Second)
	return f, f.boot(flags...)
}

func TestAStartThatIsSentAgainRunsNothingAgain(t *testing.T) {
	f, machine := withAgent(t)
	for range 3 {
		link := f.linkTo(machine)
		link.Send(Wish{Pod: podWith("echo ran >>journal")})
		f.until("the order and the end", func() bool {
			link.mu.Lock()
			defer link.mu.Unlock()
			return link.mailbox.delivered == 1 && link.view.Status.Finished
		})
		if link.mailbox.wish.Pod != nil {
			t.Error("the manager keeps the Pod's Secrets after their delivery")
		}
	}
	if journal, _ := os.ReadFile(filepath.Join(machine.Root, "journal")); string(journal) != "ran\n" {
		t.Errorf("the journal is %q", journal)
	}
}

func TestAStartThatComesAfterAStopRunsNothing(t *testing.T) {
	f, machine := withAgent(t)
	stopper := f.linkTo(machine)
	stopper.Stop(time.Minute)
	f.until("the stop", func() bool { return stopper.View().Status.Finished })

	starter := f.linkTo(machine)
	connection, err := starter.await(t.Context())
	f.ok(err)
	_, err = connection.ask(t.Context(), protocol.OrderChannel, protocol.Order{Pod: podWith("true")})
	f.ok(err)
	if status := f.linkTo(machine).View().Status; status.Started {
		t.Errorf("got %+v", status)
	}
}

func TestBytesThatAreNoTextReachTheContainer(t *testing.T) {
	f, machine := withAgent(t)
	link := f.linkTo(machine)
	pod := podWith(`printf %s "$KEY$1"`)
	pod.Containers[0].Env = []string{"KEY=\xff\xfe"}
	pod.Containers[0].Args = []string{"sh", "\xc3"}
	link.Send(Wish{Pod: pod})
	f.until("the end", func() bool { return link.View().Status.Finished })
	if got, err := f.logs(link, protocol.LogRequest{}); got != "\xff\xfe\xc3" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAgentEndsItsMachineByItself(t *testing.T) {
	t.Run("if it is never given a Pod", func(t *testing.T) {
		_, machine := withAgent(t, "--start-by", time.Now().Add(time.Second).Format(time.RFC3339))
		<-machine.Exited()
		if !strings.Contains(machine.Output(), "no manager has sent a Pod in time") || machine.Record().Run != nil {
			t.Error(machine.Output())
		}
	})
	t.Run("if its result is not collected, which is then in the provider's log", func(t *testing.T) {
		f, machine := withAgent(t, "--linger", "10ms")
		f.linkTo(machine).Send(Wish{Pod: podWith("echo result; exit 4")})
		<-machine.Exited()
		if run := machine.Record().Run; !run.Finished || *run.Code != 4 || !strings.Contains(machine.Output(), "[main#0] result\n") {
			t.Error(machine.Output())
		}
	})
	t.Run("at SIGTERM, once the container has had its own", func(t *testing.T) {
		f, machine := withAgent(t)
		f.run(f.linkTo(machine), "trap 'exit 0' TERM; echo trapped; while :; do sleep 0.05; done")
		f.until("the trap", func() bool { return strings.Contains(machine.Output(), "trapped") })
		machine.Signal(syscall.SIGTERM)
		<-machine.Exited()
		if run := machine.Record().Run; run.End != protocol.Stopped || *run.Code != 0 || !run.Containers[0].Exit.Interrupted {
			t.Error(machine.Output())
		}
	})
}

func TestOnlyTheClaimsKeyOpensTheAgent(t *testing.T) {
	f, machine := withAgent(t)
	for name, auth := range map[string]ssh.AuthMethod{"another key": ssh.PublicKeys(f.newKey()), "a password": ssh.Password("root")} {
		_, err := ssh.Dial("tcp", machine.Address(), &ssh.ClientConfig{Auth: []ssh.AuthMethod{auth}, HostKeyCallback: ssh.InsecureIgnoreHostKey()})
		if err == nil || !strings.Contains(err.Error(), "unable to authenticate") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestThousandsOfStrangersNeitherDropALinkNorKeepANewOneOut(t *testing.T) {
	f, machine := withAgent(t)
	live := f.linkTo(machine)
	f.run(live, "echo up; exec sleep 600")
	upSince := live.View().UpSince

	var last net.Conn
	for i := range 3000 {
		stranger, err := new(net.Dialer).DialContext(t.Context(), "tcp", machine.Inside())
		f.ok(err)
		defer stranger.Close()
		if i%2 == 0 {
			_, _ = io.WriteString(stranger, "SSH-2.0-stranger\r\n")
		}
		last = stranger
	}
	late := f.linkTo(machine)
	for _, link := range []*Link{live, late} {
		_, err := f.logs(link, protocol.LogRequest{})
		f.ok(err)
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", machine.PID()))
	f.ok(err)
	if len(descriptors) > 100 || !live.View().UpSince.Equal(upSince) {
		t.Errorf("the agent has %d descriptors, and the link is %+v", len(descriptors), live.View())
	}

	// The deadline of the handshake ends even the strangers who are within the cap.
	f.ok(last.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(last); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a silent stranger keeps its connection")
	}
}

func TestALinkThatIsDownForMinutesComesBackAndDeliversWhatWaited(t *testing.T) {
	const patience = 30 * time.Second
	clock := testingclock.NewFakeClock(time.Now())
	f := newFixture(t, clock, patience)
	machine := f.boot()
	link := f.linkTo(machine)
	f.run(link, "trap 'exit 9' TERM; echo trapped; while :; do sleep 0.05; done")
	f.until("the trap", func() bool { return strings.Contains(machine.Output(), "trapped") })

	machine.Fail(host.Silent)
	f.until("ten minutes with no link", func() bool {
		clock.Step(patience / 2)
		view := link.View()
		return view.Error != "" && clock.Since(view.DownSince) > 10*time.Minute
	})
	link.Stop(time.Hour)
	if view := link.View(); view.Status.Containers[0].State != protocol.Running || machine.Record().Run.End != "" {
		t.Errorf("got %+v, and %s", view.Status, machine.Output())
	}

	machine.Fail(host.None)
	f.until("the stop to arrive", func() bool {
		clock.Step(100 * time.Millisecond)
		return link.View().Status.Finished
	})
	if code := *link.View().Status.Code; code != 9 {
		t.Errorf("the exit code is %d", code)
	}
}

func TestACommandOutlivesItsLinkAndItsClientLearnsOfTheBreak(t *testing.T) {
	f, machine := withAgent(t)
	link := f.linkTo(machine)
	f.run(link, "exec sleep 600")
	output, printed := io.Pipe()
	failed := make(chan error)
	go func() {
		script := "echo up; until test -f go-on; do sleep 0.05; done; seq 100000; touch survived"
		_, err := link.Run(t.Context(), protocol.Session{Container: "main", Command: []string{"sh", "-c", script}}, Streams{Stdout: printed})
		failed <- err
	}()
	_, err := io.ReadFull(output, make([]byte, len("up\n")))
	f.ok(err)

	machine.Redirect(machine.Inside())
	if err := <-failed; !errors.Is(err, errBrokenOff) {
		t.Errorf("got %v", err)
	}
	f.ok(os.WriteFile(filepath.Join(machine.Root, "go-on"), nil, 0o600))
	f.until("the command to go on", func() bool {
		_, err := os.Stat(filepath.Join(machine.Root, "survived"))
		return err == nil
	})
}

func TestNobodyWaitsForALinkThatWasDropped(t *testing.T) {
	f := newFixture(t, clock.RealClock{}, time.Minute)
	link := f.linkTo(f.boot())
	f.links.Drop(link.View().Claim)
	f.until("the link to be down", func() bool { return !link.View().Up })

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := link.Logs(ctx, protocol.LogRequest{Container: "main"}); err == nil || ctx.Err() != nil {
		t.Errorf("a request for output got %v", err)
	}
}
