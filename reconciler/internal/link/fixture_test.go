package link

import (
	"context"
	"crypto/ed25519"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent"
	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// TestMain makes the test binary the agent too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(agent.Main(os.Args[1:]))
	}
	m.Run()
}

// oneKey has the same key for every claim.
type oneKey struct{ signer ssh.Signer }

func (k oneKey) Signer(context.Context, string, types.UID) (ssh.Signer, error) { return k.signer, nil }

// fixture is a manager's links, with a key of its own.
type fixture struct {
	*testing.T
	key   ssh.Signer
	links *Links
}

func newFixture(t *testing.T, clock clock.WithDelayedExecution, patience time.Duration) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	f.key = f.newKey()
	f.links = NewLinks(oneKey{f.key}, clock, patience)
	go func() {
		for {
			select {
			case <-f.links.Changes():
			case <-t.Context().Done():
				return
			}
		}
	}()
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) newKey() ssh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	f.ok(err)
	signer, err := ssh.NewSignerFromKey(private)
	f.ok(err)
	return signer
}

func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	err := wait.PollUntilContextTimeout(f.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		f.Fatal("gave up waiting for", what)
	}
}

// boot starts a real agent that takes the fixture's key.
func (f *fixture) boot(flags ...string) *host.Host {
	self, err := os.Executable()
	f.ok(err)
	launch := providers.AgentLaunch{PublicKey: string(ssh.MarshalAuthorizedKey(f.key.PublicKey())), StartBy: time.Now().Add(time.Hour)}
	machine, err := host.Start(self, f.TempDir(), launch, flags...)
	f.ok(err)
	f.Cleanup(machine.Close)
	return machine
}

// dial returns a new link.
func (f *fixture) dial(boot, address string) *Link {
	return f.links.Keep(f.Context(), Target{Claim: uuid.NewUUID(), Boot: boot, Address: address})
}

func (f *fixture) linkTo(machine *host.Host) *Link {
	link := f.dial(machine.Record().Boot, machine.Address())
	f.until("the link", func() bool { return link.View().Up })
	return link
}

func podWith(script string) *protocol.Pod {
	return &protocol.Pod{
		Hostname:      "train",
		RestartPolicy: protocol.Never,
		Grace:         time.Minute,
		Containers:    []protocol.Container{{Name: "main", Role: protocol.Main, Command: []string{"sh", "-c", script}}},
	}
}

// run starts a script, and waits until it runs or has ended.
func (f *fixture) run(link *Link, script string) {
	link.Send(Wish{Pod: podWith(script)})
	f.until("the container", func() bool {
		status := link.View().Status
		return status.Started && status.Containers[0].State != protocol.Waiting
	})
}

func (f *fixture) logs(link *Link, request protocol.LogRequest) (string, error) {
	request.Container = "main"
	output, err := link.Logs(f.Context(), request)
	if err != nil {
		return "", err
	}
	defer output.Close()
	text, err := io.ReadAll(output)
	return string(text), err
}
