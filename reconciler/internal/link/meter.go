package link

import (
	"context"
	"net"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// These are far above what statuses, usage and keep-alives take.
const (
	bytesPerSecond = 64 << 10
	burstBytes     = 1 << 20
)

// meter is a socket that reads slowly unless a client is waiting for data. So an agent alone cannot keep the manager busy.
type meter struct {
	net.Conn
	ahead batch.Reader
	wait  func(bytes int) error
	// clients counts the open streams that carry a container's output or a port's.
	clients atomic.Int32
}

func newMeter(ctx context.Context, socket net.Conn) *meter {
	limiter := rate.NewLimiter(bytesPerSecond, burstBytes)
	return &meter{Conn: socket, ahead: batch.Reader{From: socket}, wait: func(bytes int) error { return limiter.WaitN(ctx, bytes) }}
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.ahead.Read(buffer)
	if err == nil && m.clients.Load() == 0 {
		err = m.wait(n)
	}
	return n, err
}

// liftFor takes the limit away if a channel of that kind has a client.
func (m *meter) liftFor(kind string) (restore func()) {
	if kind != protocol.LogsChannel && kind != protocol.SessionChannel && kind != protocol.ForwardChannel {
		return func() {}
	}
	m.clients.Add(1)
	return func() { m.clients.Add(-1) }
}
