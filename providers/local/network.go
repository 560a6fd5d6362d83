package local

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/tunnel"
)

// network is an instance's own, and has loopback only.
type network struct {
	// path is that of its namespace. It is empty if the runtime makes the network.
	path string
	// tunnel is the standard input of a sandbox's init. It is nil unless the container uses one.
	tunnel    *os.File
	dialAgent func() (net.Conn, error)
}

// newNetwork leaves a sandbox to gVisor's own stack. With --network=host, gVisor 20221219 returns EAGAIN
// from a read on a blocking socket. Its own stack on a veth pair would not start on a recent kernel.
func (c container) newNetwork() (network, error) {
	if !c.isSandbox() {
		return newNamespace()
	}
	if !c.usesTunnel() {
		return network{}, nil
	}
	ours, theirs, err := tunnel.New()
	return network{tunnel: theirs, dialAgent: ours.Dial}, err
}

// publish passes each connection on to the agent's port, until the listener is closed.
func (n network) publish(listener net.Listener) {
	for {
		outside, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// The process is out of descriptors, until some connections end.
			time.Sleep(followInterval)
			continue
		}
		// To dial before the next accept makes a flood wait for the machine, and not pile up here.
		inside, err := n.dialAgent()
		if err != nil {
			_ = outside.Close()
			continue
		}
		batch.Join(inside, outside)
	}
}
