package relay

import (
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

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
	log    *slog.Logger
	// logPace keeps a flood of failures from flooding the log.
	logPace rate.Sometimes

	mu   sync.Mutex
	open int
	// closer is nil until the carrier is retired. It then runs for as long as no connection is open.
	closer *time.Timer
}

func newCarrier(link ssh.Conn, linger time.Duration, log *slog.Logger) *carrier {
	return &carrier{link: link, linger: linger, log: log, logPace: rate.Sometimes{Interval: 10 * time.Second}}
}

func (c *carrier) carry(client *net.TCPConn) {
	if !c.enter() {
		c.turnAway(client, "the relay has as many connections as it takes")
		return
	}
	defer c.leave()

	called := client.LocalAddr().(*net.TCPAddr)
	request := protocol.RelayRequest{Port: uint32(called.Port), IPv6: called.IP.To4() == nil}
	channel, requests, err := c.link.OpenChannel(protocol.RelayChannel, ssh.Marshal(request))
	if err != nil {
		c.turnAway(client, err.Error())
		return
	}
	c.budget.Join(client, channel, requests)
}

// turnAway resets a client, which is the nearest to a refusal once it is connected.
func (c *carrier) turnAway(client *net.TCPConn, cause string) {
	// The cause may be the agent's own words, of any length.
	c.logPace.Do(func() { c.log.Info("A client was reset", "cause", fmt.Sprintf("%.300s", cause)) })
	splice.Reset(client)
}

// enter reports false if there is no room for another connection.
func (c *carrier) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open >= MaxConnections {
		return false
	}
	c.open++
	if c.closer != nil {
		c.closer.Stop()
	}
	return true
}

func (c *carrier) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	if c.closer != nil && c.open == 0 {
		c.closer.Reset(c.linger)
	}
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
