package local

import (
	"errors"
	"net"
	"time"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/internal/container"
)

// publish passes each connection on to the agent's port, until the listener is closed.
func publish(listener net.Listener, network *container.Network) {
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
		inside, err := network.DialAgent()
		if err != nil {
			_ = outside.Close()
			continue
		}
		batch.Join(inside, outside)
	}
}
