package link

import (
	"cmp"
	"context"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Logs returns the output of one run of a container. A read fails if the output breaks off, or once the context has ended.
func (l *Link) Logs(ctx context.Context, request protocol.LogRequest) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	s, err := callAgent(ctx, l, func(c *connection) (*stream, error) { return c.ask(ctx, protocol.LogsChannel, request) })
	if err != nil {
		cancel()
		return nil, err
	}

	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	leave := l.readers.join()
	go func() {
		_, err := io.Copy(writer, s)
		if err == nil {
			_, err = s.exitCode()
		}
		writer.CloseWithError(err)
		cancel()
		leave()
		// What the agent sends until it confirms the close must not pile up.
		_, _ = io.Copy(io.Discard, s)
	}()
	return reader, nil
}

// callAgent makes a call over the link, and gives it up when the context ends, whatever the agent does.
func callAgent[Result any](ctx context.Context, l *Link, call func(*connection) (Result, error)) (Result, error) {
	type outcome struct {
		result Result
		err    error
	}
	var none Result
	connection, err := l.await(ctx)
	if err != nil {
		return none, err
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := call(connection)
		done <- outcome{result, err}
	}()
	select {
	case got := <-done:
		return got.result, got.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Streams are a client's. Any may be nil.
type Streams struct {
	Stdin  io.Reader
	Stdout io.Writer
	Stderr io.Writer
	Sizes  <-chan protocol.Size
}

// Run carries a session to its end, and returns its exit code.
func (l *Link) Run(ctx context.Context, session protocol.Session, client Streams) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := callAgent(ctx, l, func(c *connection) (*stream, error) { return c.ask(ctx, protocol.SessionChannel, session) })
	if err != nil {
		return 0, err
	}
	defer l.readers.join()()

	go s.sendSizes(ctx, client.Sizes)
	if client.Stdin != nil {
		go func() {
			_, _ = io.Copy(s, client.Stdin)
			_ = s.CloseWrite()
		}()
	}
	passOn := func(to io.Writer, from io.Reader) {
		if _, err := io.Copy(cmp.Or(to, io.Discard), from); err != nil {
			cancel()
		}
	}
	var copying sync.WaitGroup
	copying.Go(func() { passOn(client.Stderr, s.Stderr()) })
	passOn(client.Stdout, s)
	copying.Wait()
	return s.exitCode()
}

func (s *stream) sendSizes(ctx context.Context, sizes <-chan protocol.Size) {
	for {
		select {
		case size := <-sizes:
			_, _ = s.SendRequest(protocol.ResizeRequest, false, ssh.Marshal(size))
		case <-ctx.Done():
			return
		}
	}
}

// Forward connects a client to one of the Pod's ports, until the server has no more to say or the context ends.
func (l *Link) Forward(ctx context.Context, port int32, client io.ReadWriter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	target := ssh.Marshal(protocol.Forward{Host: "localhost", Port: uint32(port)})
	s, err := callAgent(ctx, l, func(c *connection) (*stream, error) { return c.open(ctx, protocol.ForwardChannel, target) })
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(s, client)
		_ = s.CloseWrite()
	}()
	return batch.Copy(client, s)
}

// Usage asks what the Pod's containers use. The names and numbers are the agent's own word.
func (l *Link) Usage(ctx context.Context) (protocol.Usage, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return callAgent(ctx, l, func(c *connection) (protocol.Usage, error) {
		s, err := c.open(ctx, protocol.UsageChannel, nil)
		if err != nil {
			return protocol.Usage{}, err
		}
		return protocol.Read[protocol.Usage](s, protocol.MaxReply)
	})
}
