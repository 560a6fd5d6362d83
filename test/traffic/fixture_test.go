// Package traffic_test sends connections through a relay to the real agent, which runs as a process. It needs no cluster.
package traffic_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent"
	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

const (
	// serverHost is where the agent looks for a Pod's servers. They share this host with the relay, and so cannot listen on all addresses.
	serverHost = "127.0.0.6"
	// These are the relay's. They allow for a busy machine.
	patience = 4 * time.Second
	linger   = 3 * time.Second
)

// TestMain makes the test binary the agent too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(agent.Main(os.Args[1:]))
	}
	m.Run()
}

// fixture is a machine with its agent, and the folder of a relay.
type fixture struct {
	*check.T
	claimKey ssh.Signer
	machine  *host.Host
	dir      string
	// podIP is the relay's address.
	podIP string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return newFixtureOf(t, self)
}

func newFixtureOf(t *testing.T, program string) *fixture {
	f := &fixture{T: &check.T{T: t}, dir: t.TempDir(), podIP: host.LoopbackIP()}
	f.claimKey = f.newKey()
	launch := providers.AgentLaunch{PublicKey: string(ssh.MarshalAuthorizedKey(f.claimKey.PublicKey())), StartBy: time.Now().Add(time.Hour)}
	var err error
	f.machine, err = host.Start(program, t.TempDir(), launch)
	f.OK(err)
	t.Cleanup(f.machine.Close)
	f.startPod()
	return f
}

// startPod keeps the agent from giving up, as it does after a while with no Pod.
func (f *fixture) startPod() {
	link, err := ssh.Dial("tcp", f.machine.Inside(), protocol.ClientConfig("manager", f.claimKey, f.machine.Record().Boot))
	f.OK(err)
	defer link.Close()
	orders, _, err := link.OpenChannel(protocol.OrderChannel, nil)
	f.OK(err)
	// This ends when the agent does.
	container := protocol.Container{Name: "main", Role: protocol.Main, Command: []string{"cat"}, Stdin: true}
	f.OK(protocol.Write(orders, protocol.Order{Pod: &protocol.Pod{RestartPolicy: protocol.Never, Containers: []protocol.Container{container}}}))
	_, err = protocol.Read[protocol.Answer](orders, protocol.MaxReply)
	f.OK(err)
}

func (f *fixture) newKey() ssh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	f.OK(err)
	signer, err := ssh.NewSignerFromKey(private)
	f.OK(err)
	return signer
}

func (f *fixture) listen(host string) (net.Listener, int32) {
	listener, err := new(net.ListenConfig).Listen(f.Context(), "tcp", host+":0")
	f.OK(err)
	f.Cleanup(func() { _ = listener.Close() })
	return listener, int32(listener.Addr().(*net.TCPAddr).Port)
}

// serve starts one of the Pod's servers, and returns its port.
func (f *fixture) serve(handle func(client *net.TCPConn)) int32 {
	listener, port := f.listen(serverHost)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				handle(client.(*net.TCPConn))
			}()
		}
	}()
	return port
}

func echo(client *net.TCPConn) {
	// The wrappers keep the copy from taking a pipe for each connection.
	_, _ = io.CopyBuffer(struct{ io.Writer }{client}, struct{ io.Reader }{client}, make([]byte, 4096))
}

// flood sends for as long as the client reads.
func flood(client *net.TCPConn) {
	zeros := make([]byte, 64<<10)
	for {
		if _, err := client.Write(zeros); err != nil {
			return
		}
	}
}

func (f *fixture) writeKey(ports ...int32) {
	files, err := relay.NewKey(f.claimKey, ports)
	f.OK(err)
	for name, content := range files {
		f.OK(os.WriteFile(filepath.Join(f.dir, name), content, 0o600))
	}
}

func (f *fixture) writeTarget(address, boot string) {
	target := relay.Target{Address: address, Boot: boot}
	f.OK(os.WriteFile(filepath.Join(f.dir, relay.TargetFile), []byte(target.String()), 0o600))
}

// run starts the relay, and returns a channel that is closed when that has ended.
func (f *fixture) run(ctx context.Context, log io.Writer) <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		relay.Relay{Dir: f.dir, Host: f.podIP, Patience: patience, Linger: linger, Log: slog.New(slog.NewTextHandler(log, nil))}.Run(ctx)
	}()
	return ended
}

// relay returns once a relay carries those ports.
func (f *fixture) relay(ports ...int32) {
	f.writeKey(ports...)
	f.writeTarget(f.machine.Address(), f.machine.Record().Boot)
	f.run(f.Context(), io.Discard)
	f.awaitReady()
}

func (f *fixture) address(port int32) string {
	return net.JoinHostPort(f.podIP, strconv.Itoa(int(port)))
}

// probe is nil if the relay takes a connection on the port.
func (f *fixture) probe(port int32) error {
	connection, err := new(net.Dialer).DialContext(f.Context(), "tcp", f.address(port))
	if err != nil {
		return err
	}
	return connection.Close()
}

func (f *fixture) awaitReady() {
	f.Helper()
	f.Until("the relay's link", func() error { return f.probe(relay.ReadyPort) })
}

func (f *fixture) awaitRefusal(port int32) {
	f.Helper()
	f.Until("a refusal", func() error {
		err := f.probe(port)
		return check.Want(errors.Is(err, syscall.ECONNREFUSED), err)
	})
}

func (f *fixture) dial(address string) *net.TCPConn {
	f.Helper()
	connection, err := new(net.Dialer).DialContext(f.Context(), "tcp", address)
	f.OK(err)
	f.Cleanup(func() { _ = connection.Close() })
	f.OK(connection.SetDeadline(time.Now().Add(2 * time.Minute)))
	return connection.(*net.TCPConn)
}

// exchange is one request to a server that echoes.
func exchange(connection net.Conn, text string) error {
	if _, err := io.WriteString(connection, text); err != nil {
		return err
	}
	answer := make([]byte, len(text))
	if _, err := io.ReadFull(connection, answer); err != nil {
		return err
	}
	return check.Want(string(answer) == text, string(answer))
}

// isReset reports whether a new connection is reset, which may be before the dial has returned.
func (f *fixture) isReset(port int32) bool {
	connection, err := new(net.Dialer).DialContext(f.Context(), "tcp", f.address(port))
	if err == nil {
		defer connection.Close()
		_ = connection.SetDeadline(time.Now().Add(time.Minute))
		_, err = io.ReadAll(connection)
	}
	return errors.Is(err, syscall.ECONNRESET)
}
