package traffic_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

var streamLength = flag.Duration("stream", 2*patience, "how long the test of long streams keeps them open")

func noise(seed byte, count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestConnectionsSideBySidePassUnchanged(t *testing.T) {
	f := newFixture(t)
	port := f.serve(echo)
	f.relay(port)

	var clients errgroup.Group
	for i, size := range []int{0, 1, 16<<10 - 2, 16 << 10, 32<<10 - 18, 32 << 10, 1 << 20, 9 << 20} {
		connection := f.dial(f.address(port))
		sent := noise(byte(i), size)
		clients.Go(func() error {
			_, err := connection.Write(sent)
			return errors.Join(err, connection.CloseWrite())
		})
		clients.Go(func() error {
			got, err := io.ReadAll(connection)
			return errors.Join(err, check.Want(bytes.Equal(got, sent), []int{len(got), size}))
		})
	}
	f.OK(clients.Wait())
}

func TestEitherSideMayCloseItsHalfAndGoOnReading(t *testing.T) {
	f := newFixture(t)
	late := noise(0, 3<<20)
	answersLast := f.serve(func(client *net.TCPConn) {
		_, _ = io.Copy(io.Discard, client)
		_, _ = client.Write(late)
	})
	received := make(chan []byte, 1)
	listensLast := f.serve(func(client *net.TCPConn) {
		_ = client.CloseWrite()
		got, _ := io.ReadAll(client)
		received <- got
	})
	f.relay(answersLast, listensLast)

	connection := f.dial(f.address(answersLast))
	f.OK(connection.CloseWrite())
	got, err := io.ReadAll(connection)
	f.OK(err)
	check.Equal(f.T, "the answer is whole", bytes.Equal(got, late), true)

	connection = f.dial(f.address(listensLast))
	_, err = io.ReadAll(connection)
	f.OK(err)
	_, err = connection.Write(late)
	f.OK(errors.Join(err, connection.Close()))
	check.Equal(f.T, "the upload is whole", bytes.Equal(<-received, late), true)
}

func TestAResetIsNotTakenForAnEnd(t *testing.T) {
	f := newFixture(t)
	breaksOff := f.serve(func(client *net.TCPConn) {
		_, _ = io.CopyN(client, client, 4)
		_, _ = client.Read(make([]byte, 1))
		_ = client.SetLinger(0)
	})
	ends := make(chan error, 1)
	listens := f.serve(func(client *net.TCPConn) {
		_, _ = io.CopyN(client, client, 4)
		_, err := io.ReadAll(client)
		ends <- err
	})
	closed, nobody := f.listen(serverHost)
	f.OK(closed.Close())
	f.relay(breaksOff, listens, nobody)

	connection := f.dial(f.address(breaksOff))
	f.OK(exchange(connection, "half"))
	check.Equal(f.T, "the server's reset arrives", errors.Is(exchange(connection, "x"), syscall.ECONNRESET), true)

	connection = f.dial(f.address(listens))
	f.OK(exchange(connection, "half"))
	f.OK(errors.Join(connection.SetLinger(0), connection.Close()))
	check.Equal(f.T, "the client's reset arrives", errors.Is(<-ends, syscall.ECONNRESET), true)

	check.Equal(f.T, "a port with no server resets", f.isReset(nobody), true)
}

func TestAServerLearnsThatItsClientHasGone(t *testing.T) {
	f := newFixture(t)
	stopped := make(chan struct{})
	port := f.serve(func(client *net.TCPConn) {
		flood(client)
		close(stopped)
	})
	f.relay(port)

	// After its half is closed, nothing more comes from the client that could tell of its end.
	connection := f.dial(f.address(port))
	f.OK(connection.CloseWrite())
	_, err := io.CopyN(io.Discard, connection, 1<<20)
	f.OK(errors.Join(err, connection.Close()))
	select {
	case <-stopped:
	case <-time.After(time.Minute):
		t.Fatal("the server still sends")
	}
}

func TestClientsThatStallHoldUpNoOther(t *testing.T) {
	f := newFixture(t)
	port := f.serve(flood)
	f.relay(port)
	var stalled []*net.TCPConn
	for range 50 {
		connection := f.dial(f.address(port))
		_, err := io.CopyN(io.Discard, connection, 1)
		f.OK(err)
		stalled = append(stalled, connection)
	}

	_, err := io.CopyN(io.Discard, f.dial(f.address(port)), 32<<20)
	f.OK(err)
	for _, connection := range []*net.TCPConn{stalled[0], stalled[49]} {
		_, err := io.CopyN(io.Discard, connection, 16<<20)
		f.OK(err)
	}
}

// TestLongStreams outlasts the relay's only timer. With -stream 1h, it is the real thing.
func TestLongStreams(t *testing.T) {
	f := newFixture(t)
	port := f.serve(echo)
	f.relay(port)
	silent := f.dial(f.address(port))
	steady := f.dial(f.address(port))
	f.OK(errors.Join(silent.SetDeadline(time.Time{}), steady.SetDeadline(time.Time{})))
	f.OK(exchange(silent, "first"))

	// Between two pieces, only its keep-alives show that the link is up.
	for end := time.Now().Add(*streamLength); time.Now().Before(end); <-time.After(patience + time.Second) {
		f.OK(exchange(steady, time.Now().String()))
	}
	f.OK(exchange(steady, "last"))
	f.OK(exchange(silent, "last"))
}

func TestARelayRefusesWhileItsLinkIsDownAndDialsAgain(t *testing.T) {
	for name, fault := range map[string]host.Fault{"cut": host.Refusing, "silent": host.Silent} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			port := f.serve(echo)
			f.relay(port)
			connection := f.dial(f.address(port))
			f.OK(exchange(connection, "before"))

			f.machine.Fail(fault)
			_, err := io.ReadAll(connection)
			check.Equal(f.T, "an open connection is reset", errors.Is(err, syscall.ECONNRESET), true)
			f.awaitRefusal(port)
			f.awaitRefusal(relay.ReadyPort)

			f.machine.Fail(host.None)
			f.awaitReady()
			f.OK(exchange(f.dial(f.address(port)), "after"))
		})
	}
}

func TestARelayThatIsToldToStopServesOn(t *testing.T) {
	for name, end := range map[string]func(*fixture, net.Conn){
		"until its last client has gone": func(f *fixture, last net.Conn) { f.OK(last.Close()) },
		"until its link ends":            func(f *fixture, _ net.Conn) { f.machine.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			port := f.serve(echo)
			f.writeKey(port)
			ctx, stop := context.WithCancel(f.Context())
			ended := f.run(ctx, io.Discard)
			f.awaitRefusal(port)
			f.writeTarget(f.machine.Address(), f.machine.Record().Boot)
			f.awaitReady()

			stop()
			connection := f.dial(f.address(port))
			f.OK(exchange(connection, "a new client"))
			select {
			case <-ended:
				t.Fatal("the relay has stopped under an open connection")
			case <-time.After(linger + time.Second):
			}
			f.OK(exchange(connection, "still here"))
			end(f, connection)
			<-ended
		})
	}
}

func TestOneConnectionTooManyIsReset(t *testing.T) {
	f := newFixture(t)
	port := f.serve(echo)
	f.relay(port)
	var last *net.TCPConn
	for range relay.MaxConnections {
		last = f.dial(f.address(port))
		f.OK(exchange(last, "x"))
	}
	check.Equal(f.T, "the next is reset", f.isReset(port), true)

	f.OK(last.Close())
	f.Until("room for another", func() error {
		connection, err := new(net.Dialer).DialContext(f.Context(), "tcp", f.address(port))
		if err != nil {
			return err
		}
		defer connection.Close()
		return exchange(connection, "x")
	})
}
