package container

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/tunnel"
)

// TunnelFlag makes `nebula-agent init` take its standard input for a tunnel.
const TunnelFlag = "--tunnel"

// Network is one container's own, and has loopback only.
type Network struct {
	// Tunnel must be the standard input of a sandbox's init, which then needs TunnelFlag. It is nil unless the network has one.
	Tunnel *os.File

	// namespace is nil if the runtime makes the network.
	namespace *os.File
	tunnel    *tunnel.Tunnel
}

// NewNetwork leaves a sandbox to gVisor's own stack. With --network=host, gVisor 20221219 returns EAGAIN
// from a read on a blocking socket. Its own stack on a veth pair would not start on a recent kernel.
func NewNetwork(runtime Runtime, hasAgent bool) (*Network, error) {
	n := &Network{}
	var err error
	switch {
	case !runtime.IsSandbox():
		n.namespace, err = newNamespace()
	case hasAgent:
		n.tunnel, n.Tunnel, err = tunnel.New()
	}
	return n, err
}

// path is that of the namespace, or empty if there is none.
func (n *Network) path() string {
	if n.namespace == nil {
		return ""
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.namespace.Fd())
}

// DialAgent connects to the agent's port.
func (n *Network) DialAgent() (net.Conn, error) {
	if n.tunnel != nil {
		return n.tunnel.Dial()
	}

	var connection net.Conn
	err := n.Inside(func() (err error) {
		connection, err = (&net.Dialer{Timeout: time.Second}).Dial("tcp4", protocol.LoopbackAddress())
		return err
	})
	return connection, err
}

// Inside makes a call whose sockets belong to the network. That is not possible in a sandbox.
func (n *Network) Inside(call func() error) error {
	if n.namespace == nil {
		return errors.New("the host cannot enter a sandbox's network")
	}
	return inNamespace(n.namespace, call)
}

// Close lets go of the network, which lasts for as long as a container or a socket uses it.
func (n *Network) Close() {
	// A nil file refuses to close.
	_ = n.namespace.Close()
	_ = n.Tunnel.Close()
}
