package relay

import (
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/internal/splice"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// MaxConnections keeps a relay within its memory. One more is reset.
const MaxConnections = 4096

// carrier has the connections of one link.
type carrier struct {
	link   ssh.Conn
	linger time.Duration
	budget splice.Budget

	mu   sync.Mutex
	open int
	// closer is nil until the carrier is retired. It then runs for as long as no connection is open.
	closer *time.Timer
}

// carry resets a client that nothing answers, which is the nearest to a refusal once it is connected.
func (c *carrier) carry(client *net.TCPConn) {
	defer c.count(-1)
	if c.count(+1) > MaxConnections {
		splice.Reset(client)
		return
	}

	called := client.LocalAddr().(*net.TCPAddr)
	request := protocol.RelayRequest{Port: uint32(called.Port), IPv6: called.IP.To4() == nil}
	channel, requests, err := c.link.OpenChannel(protocol.RelayChannel, ssh.Marshal(request))
	if err != nil {
		splice.Reset(client)
		return
	}
	c.budget.Join(client, channel, requests)
}

// count returns how many connections are open after a change.
func (c *carrier) count(change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open += change
	switch {
	case c.closer == nil:
	case c.open > 0:
		c.closer.Stop()
	default:
		c.closer.Reset(c.linger)
	}
	return c.open
}

// retire closes the link once it has had no connection for a while.
func (c *carrier) retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closer = time.AfterFunc(c.linger, func() { _ = c.link.Close() })
	if c.open > 0 {
		c.closer.Stop()
	}
}
