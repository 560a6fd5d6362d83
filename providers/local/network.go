package local

import (
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// network is an instance's network namespace.
type network struct {
	path string
	// calls are run inside it.
	calls chan func()
}

// publish passes each connection on to the agent's port, until the listener is closed.
func (n *network) publish(listener net.Listener) {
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
		go pipe(inside, outside)
		go pipe(outside, inside)
	}
}

func (n *network) dialAgent() (net.Conn, error) {
	var connection net.Conn
	dialled := make(chan error)
	n.calls <- func() {
		var err error
		connection, err = (&net.Dialer{Timeout: time.Second}).Dial("tcp4", "127.0.0.1:"+strconv.Itoa(protocol.Port))
		dialled <- err
	}
	err := <-dialled
	return connection, err
}

// pipe ends both directions when one ends, as SSH never closes only a half.
func pipe(to, from net.Conn) {
	_ = batch.Copy(to, from)
	_ = to.Close()
	_ = from.Close()
}
