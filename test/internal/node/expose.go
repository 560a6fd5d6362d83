package node

import (
	"context"
	"io"
	"net"
)

// Expose lets Pods reach a server that listens only on loopback, such as a cloud's stand-in.
// It returns the host and port for them to use, and forwards until the context ends.
func (n *Node) Expose(ctx context.Context, target string) (string, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", net.JoinHostPort(n.Address.String(), "0"))
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(ctx, caller, target)
		}
	}()
	return listener.Addr().String(), nil
}

// forward copies both ways, until either side closes its connection.
func forward(ctx context.Context, caller net.Conn, target string) {
	defer caller.Close()

	var dialer net.Dialer
	server, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, caller)
	}()
	_, _ = io.Copy(caller, server)
}
