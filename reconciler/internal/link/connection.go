package link

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// errBrokenOff means that a stream ended without the agent's word that it was complete.
var errBrokenOff = errors.New("the stream from the Pod's agent broke off")

// connection is one SSH connection. An agent that leaves anything unanswered for too long loses it, which frees all that waits.
type connection struct {
	ssh.Conn
	meter    *meter
	clock    clock.WithDelayedExecution
	patience time.Duration
}

// expectAnswer closes the connection unless the returned function is called in time.
func (c *connection) expectAnswer() (answered func() bool) {
	return c.clock.AfterFunc(c.patience, func() { _ = c.Close() }).Stop
}

// refuseAll gives the machine no way into the cluster: an agent that asks for anything is cut off. It also sends the keep-alives.
func (c *connection) refuseAll(offers <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	for alive := true; alive; {
		select {
		case <-offers:
			alive = false
		case <-requests:
			alive = false
		case <-c.clock.After(c.patience):
			answered := c.expectAnswer()
			_, _, err := c.SendRequest("keepalive", true, nil)
			alive = answered() && err == nil
		}
	}
	_ = c.Close()
	// The library's reader ends only once it has handed over what it has.
	go ssh.DiscardRequests(requests)
	for range offers {
	}
}

// stream is a channel to the agent.
type stream struct {
	ssh.Channel
	connection *connection
	// closed is closed when the agent has closed the channel. The exit status is set by then, if it has sent one.
	closed chan struct{}
	exit   *protocol.ExitStatus
}

// open returns a stream that is closed when the context ends.
func (c *connection) open(ctx context.Context, kind string, extra []byte) (*stream, error) {
	answered := c.expectAnswer()
	channel, requests, err := c.OpenChannel(kind, extra)
	answered()
	if err != nil {
		return nil, errors.New(inert.Message(err.Error()))
	}

	s := &stream{Channel: channel, connection: c, closed: make(chan struct{})}
	stop := context.AfterFunc(ctx, func() { _ = s.Close() })
	if kind != protocol.SessionChannel {
		go s.refuseStderr()
	}
	restore := c.meter.liftFor(kind)
	go func() {
		defer restore()
		defer stop()
		defer close(s.closed)
		for request := range requests {
			var exit protocol.ExitStatus
			if request.Type == protocol.ExitRequest && ssh.Unmarshal(request.Payload, &exit) == nil {
				s.exit = &exit
			}
			_ = request.Reply(false, nil)
		}
	}()
	return s, nil
}

// refuseStderr is for a stream that has no second half. What came there would stay in memory, as nobody reads it.
func (s *stream) refuseStderr() {
	if n, _ := s.Stderr().Read(make([]byte, 1)); n > 0 {
		_ = s.connection.Close()
	}
}

// Close never waits. The agent must confirm it in time.
func (s *stream) Close() error {
	answered := s.connection.expectAnswer()
	go func() {
		_ = s.Channel.Close()
		<-s.closed
		answered()
	}()
	return nil
}

// ask opens a stream with a request, and returns it if the agent's answer is no refusal.
func (c *connection) ask(ctx context.Context, kind string, request any) (*stream, error) {
	s, err := c.open(ctx, kind, nil)
	if err != nil {
		return nil, err
	}
	err = protocol.Write(s, request)
	if err == nil {
		err = readAnswer(s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func readAnswer(from io.Reader) error {
	answer, err := protocol.Read[protocol.Answer](from, protocol.MaxReply)
	switch {
	case err != nil:
		return errBrokenOff
	case answer.Error != "":
		return errors.New(inert.Message(answer.Error))
	default:
		return nil
	}
}

// exitCode waits for the end of a stream whose output has been read.
func (s *stream) exitCode() (int, error) {
	<-s.closed
	if s.exit == nil {
		return 0, errBrokenOff
	}
	return int(uint8(s.exit.Code)), nil
}
