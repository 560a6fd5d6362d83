package agent

import (
	"context"
	"io"
	"net"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

func (s *server) watch(ctx context.Context, c *channel) error {
	var sent int64
	for {
		if _, err := io.ReadFull(c, make([]byte, 1)); err != nil {
			return err
		}
		status, err := s.board.After(ctx, sent)
		if err != nil {
			return err
		}
		if err := protocol.Write(c, status); err != nil {
			return err
		}
		sent = status.Revision
	}
}

func (s *server) order(_ context.Context, c *channel) error {
	order, err := protocol.Read[protocol.Order](c, protocol.MaxRequest)
	if err != nil {
		return err
	}
	s.pod.Obey(order)
	return answer(c, nil)
}

func (s *server) usage(_ context.Context, c *channel) error {
	return protocol.Write(c, s.pod.Usage())
}

func (s *server) logs(ctx context.Context, c *channel) error {
	request, err := protocol.Read[protocol.LogRequest](c, protocol.MaxRequest)
	if err != nil {
		return err
	}
	log, err := s.pod.Log(request.Container, request.RestartCount)
	if err := answer(c, err); err != nil {
		return err
	}
	if err := log.Print(ctx, c, request); err != nil {
		return err
	}
	return finish(c, 0)
}

func (s *server) session(ctx context.Context, c *channel) error {
	request, err := protocol.Read[protocol.Session](c, protocol.MaxRequest)
	if err != nil {
		return err
	}
	// The command's output must not overtake the answer.
	answered := make(chan struct{})
	session, err := s.pod.Open(request, gated{c, answered}, gated{c.Stderr(), answered})
	answerErr := answer(c, err)
	close(answered)
	if err != nil {
		return answerErr
	}

	go session.Feed(c)
	go func() {
		for size := range c.sizes {
			session.Resize(size)
		}
	}()
	code, err := session.Wait(ctx)
	if err != nil {
		return err
	}
	return finish(c, code)
}

// gated is a writer that waits for its gate to open.
type gated struct {
	io.Writer
	open <-chan struct{}
}

func (g gated) Write(text []byte) (int, error) {
	<-g.open
	return g.Writer.Write(text)
}

// answer tells the manager of a refusal, or that there is none. It returns the refusal.
func answer(c *channel, refusal error) error {
	if refusal == nil {
		return protocol.Write(c, protocol.Answer{})
	}
	_ = protocol.Write(c, protocol.Answer{Error: refusal.Error()})
	return refusal
}

// finish lets the manager tell a stream that is complete from one that broke off.
func finish(c *channel, code int32) error {
	_, err := c.SendRequest(protocol.ExitRequest, false, ssh.Marshal(protocol.ExitStatus{Code: uint32(code)}))
	return err
}

// forward connects a channel to one of the Pod's own ports. It never dials another host.
func forward(offer ssh.NewChannel) {
	var target protocol.Forward
	if err := ssh.Unmarshal(offer.ExtraData(), &target); err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	server, err := dialLoopback(strconv.Itoa(int(target.Port)))
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer server.Close()
	ctx, client, err := accept(offer)
	if err != nil {
		return
	}
	defer client.Close()

	// Either side may close its half, and go on reading.
	received := make(chan struct{})
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.CloseWrite()
		close(received)
		<-ctx.Done()
		_ = server.Close()
	}()
	if batch.Copy(client, server) == nil {
		_ = client.CloseWrite()
		<-received
	}
}

func dialLoopback(port string) (*net.TCPConn, error) {
	// A server whose backlog is full must not hold up the answer, or the manager would drop the whole link.
	dialer := net.Dialer{Timeout: 5 * time.Second}
	connection, err := dialer.Dial("tcp", "127.0.0.1:"+port)
	if err == nil {
		return connection.(*net.TCPConn), nil
	}
	if connection, otherErr := dialer.Dial("tcp", "[::1]:"+port); otherErr == nil {
		return connection.(*net.TCPConn), nil
	}
	return nil, err
}
