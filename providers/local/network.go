package local

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/door"
)

// network is an instance's own, and has loopback only.
type network struct {
	// path is that of its namespace. It is empty if the runtime makes the network.
	path string
	// door is the standard input of a sandbox's init.
	door      *os.File
	dialAgent func() (net.Conn, error)
}

// newNetwork leaves a sandbox to gVisor's own stack. On the host's, Debian 12's gVisor fails a read that should block.
func (c Containers) newNetwork() (network, error) {
	if !c.isSandbox() {
		return newNamespace()
	}
	ours, theirs, err := door.New()
	return network{door: theirs, dialAgent: ours.Dial}, err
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
		// To dial before the next accept keeps a flood from taking more here than the agent lets it.
		inside, err := n.dialAgent()
		if err != nil {
			_ = outside.Close()
			continue
		}
		batch.Join(inside, outside)
	}
}
