package tunnel_test

import (
	"io"
	"net"
	"testing"

	"github.com/nebula-gitops/nebula/agent/tunnel"
)

func TestAConnectionEndsAsItsServerDoes(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		connection, err := listener.Accept()
		_ = listener.Close()
		if err != nil {
			return
		}
		_, _ = io.CopyN(connection, connection, int64(len("hello")))
		_ = connection.Close()
	}()
	host, sandbox, err := tunnel.New()
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = tunnel.Serve(sandbox, listener.Addr().String()) }()

	if answer := ask(t, host, "hello"); answer != "hello" {
		t.Errorf("the server's answer is %q", answer)
	}
	if answer := ask(t, host, ""); answer != "" {
		t.Errorf("with no server, the answer is %q", answer)
	}
}

// ask returns once the connection has ended.
func ask(t *testing.T, host *tunnel.Tunnel, question string) string {
	t.Helper()
	connection, err := host.Dial()
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	// With no server, the connection may have ended already.
	_, _ = io.WriteString(connection, question)
	answer, err := io.ReadAll(connection)
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}
