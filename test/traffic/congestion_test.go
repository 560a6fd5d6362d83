package traffic_test

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// fill writes until the connection has taken nothing more for a while.
func fill(connection net.Conn) {
	for piece := make([]byte, 64<<10); ; {
		_ = connection.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err := connection.Write(piece); err != nil {
			return
		}
	}
}

// valve passes nothing on while it is locked.
type valve struct {
	sync.Mutex
	to io.Writer
}

func (v *valve) Write(data []byte) (int, error) {
	v.Lock()
	defer v.Unlock()
	return v.to.Write(data)
}

// relayThroughValve returns the valve on all that the relay sends to the agent.
func (f *fixture) relayThroughValve(ports ...int32) *valve {
	listener, _ := f.listen("127.0.0.1")
	f.writeKey(ports...)
	f.writeTarget(listener.Addr().String(), f.machine.Record().Boot)
	f.run(f.Context(), io.Discard)

	relaysEnd, err := listener.Accept()
	f.OK(err)
	f.Cleanup(func() { _ = relaysEnd.Close() })
	f.OK(relaysEnd.(*net.TCPConn).SetReadBuffer(64 << 10))
	agentsEnd := f.dial(f.machine.Inside())
	uploads := &valve{to: agentsEnd}
	go func() { _, _ = io.Copy(uploads, relaysEnd) }()
	go func() { _, _ = io.Copy(relaysEnd, agentsEnd) }()
	f.awaitReady()
	return uploads
}

// An agent stops reading while it waits to answer a close. If the relay did so too, a busy link would hang for good.
func TestARelayGoesOnReadingWhileItCannotWrite(t *testing.T) {
	f := newFixture(t)
	breakOff := make(chan struct{})
	breaks := f.serve(func(client *net.TCPConn) {
		_, _ = io.CopyN(client, client, 1)
		<-breakOff
		_ = client.SetLinger(0)
	})
	// These ticks keep the link from falling silent.
	ticks := f.serve(func(client *net.TCPConn) {
		for range time.Tick(100 * time.Millisecond) {
			if _, err := client.Write([]byte{0}); err != nil {
				return
			}
		}
	})
	echoes := f.serve(echo)
	uploads := f.relayThroughValve(breaks, ticks, echoes)
	f.dial(f.address(ticks))
	broken := f.dial(f.address(breaks))
	f.OK(exchange(broken, "x"))
	var others []net.Conn
	for range 20 {
		other := f.dial(f.address(echoes))
		f.OK(exchange(other, "x"))
		others = append(others, other)
	}

	uploads.Lock()
	var filling sync.WaitGroup
	for _, other := range others[1:] {
		filling.Go(func() { fill(other) })
	}
	filling.Wait()
	close(breakOff)
	_, err := io.ReadAll(broken)
	uploads.Unlock()
	check.Equal(f.T, "the reset arrives", errors.Is(err, syscall.ECONNRESET), true)
	f.OK(exchange(others[0], "the link has survived"))
}

func TestAResetThatAWriteHasMetStillCutsTheAnswerOff(t *testing.T) {
	f := newFixture(t)
	brokeOff := make(chan struct{})
	port := f.serve(func(client *net.TCPConn) {
		fill(client)
		_ = client.SetLinger(0)
		_ = client.Close()
		close(brokeOff)
	})
	f.relay(port)
	connection := f.dial(f.address(port))
	<-brokeOff

	// The agent has much of the answer still to read when these writes meet the reset.
	fill(connection)
	_, err := io.Copy(io.Discard, connection)
	check.Equal(f.T, "the answer ends in a reset", errors.Is(err, syscall.ECONNRESET), true)
}
