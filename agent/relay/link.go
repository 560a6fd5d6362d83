package relay

import (
	"context"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// keepAlives is how many are sent within a link's patience.
const keepAlives = 4

// dial returns a link that refuses whatever the agent asks for, and that fails once the agent has been silent for too long.
func dial(ctx context.Context, target Target, key ssh.Signer, patience time.Duration) (ssh.Conn, error) {
	plain, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", target.Address)
	if err != nil {
		return nil, err
	}
	socket := batch.NewConn(readAhead{Conn: plain, ahead: &batch.Reader{From: impatient{Conn: plain, patience: patience}}})
	link, offers, requests, err := ssh.NewClientConn(socket, "", protocol.ClientConfig(protocol.RelayUser, key, target.Boot))
	if err != nil {
		return nil, err
	}
	socket.JoinWrites()

	go ssh.DiscardRequests(requests)
	go func() {
		for offer := range offers {
			_ = offer.Reject(ssh.Prohibited, "a relay carries traffic inwards only")
		}
	}()
	go keepAlive(link, patience/keepAlives)
	return link, nil
}

// keepAlive gives an idle link something to read. An answer may be late behind data, but that data counts as well.
func keepAlive(link ssh.Conn, interval time.Duration) {
	for {
		time.Sleep(interval)
		if _, _, err := link.SendRequest("keepalive", true, nil); err != nil {
			return
		}
	}
}

// impatient is a socket whose read fails if nothing comes in time.
type impatient struct {
	net.Conn
	patience time.Duration
}

func (i impatient) Read(buffer []byte) (int, error) {
	_ = i.SetReadDeadline(time.Now().Add(i.patience))
	return i.Conn.Read(buffer)
}

// readAhead is a socket that takes a fast stream in large pieces.
type readAhead struct {
	net.Conn
	ahead *batch.Reader
}

func (r readAhead) Read(buffer []byte) (int, error) { return r.ahead.Read(buffer) }
