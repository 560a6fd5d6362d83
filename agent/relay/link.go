package relay

import (
	"context"
	"fmt"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

const (
	// keepAlives is how many are sent within a link's patience.
	keepAlives = 4
	// backlog is more than all connections together may have unconfirmed, so no write waits for the network.
	// The library's reader writes too, when a channel closes. If that could wait at both ends, neither would read again.
	backlog = 256 << 20
)

// link is an SSH connection that refuses whatever the agent asks for.
type link struct {
	ssh.Conn
	// ended is done once the link has failed, and has the cause.
	ended context.Context
}

// dial returns a link that fails once nothing has been read from it for as long as the patience.
func dial(ctx context.Context, target Target, key ssh.Signer, patience time.Duration) (link, error) {
	plain, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", target.Address)
	if err != nil {
		return link{}, err
	}
	ended, end := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ended, func() { _ = plain.Close() })
	watchdog := time.AfterFunc(patience, func() { end(fmt.Errorf("%s has been silent for %s", target.Address, patience)) })
	socket := batch.NewConn(&watched{Conn: plain, ahead: batch.Reader{From: plain}, heard: func() { watchdog.Reset(patience) }})

	config := protocol.ClientConfig(protocol.RelayUser, key, target.Boot)
	config.RekeyThreshold = protocol.RelayRekeyBytes
	connection, offers, requests, err := ssh.NewClientConn(socket, "", config)
	if err != nil {
		end(err)
		return link{}, context.Cause(ended)
	}
	socket.JoinWritesUpTo(backlog)

	go func() { end(connection.Wait()) }()
	go refuse(offers)
	go ssh.DiscardRequests(requests)
	go keepAlive(connection, patience/keepAlives)
	return link{Conn: connection, ended: ended}, nil
}

// wait returns why the link has failed.
func (l link) wait() error {
	<-l.ended.Done()
	return context.Cause(l.ended)
}

func refuse(offers <-chan ssh.NewChannel) {
	for offer := range offers {
		_ = offer.Reject(ssh.Prohibited, "a relay carries traffic inwards only")
	}
}

// keepAlive gives an idle link something to read. An answer may be late behind data, but that data counts as well.
func keepAlive(connection ssh.Conn, interval time.Duration) {
	for {
		time.Sleep(interval)
		if _, _, err := connection.SendRequest("keepalive", true, nil); err != nil {
			return
		}
	}
}

// watched is a socket that takes a fast stream in large pieces, and tells of each read.
type watched struct {
	net.Conn
	ahead batch.Reader
	heard func()
}

func (w *watched) Read(buffer []byte) (int, error) {
	count, err := w.ahead.Read(buffer)
	w.heard()
	return count, err
}
