// Package relay stands in the cluster for a Pod that runs elsewhere. It listens on the Pod's ports,
// and carries each connection to the Pod's agent. It opens no connection for the machine.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

const (
	// ReadyPort takes connections for as long as the Pod's ports do. It is the agent's, so no Pod declares it.
	ReadyPort = protocol.Port

	firstRedial = 20 * time.Millisecond
	lastRedial  = 2 * time.Second
	// targetInterval is the time between looks for the machine.
	targetInterval = 100 * time.Millisecond
	// acceptPause is the wait after a failed accept, as when the process is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// Relay is the settings of one.
type Relay struct {
	// Dir has the files of NewKey, and TargetFile.
	Dir string
	// Host is the address to listen on, or empty for all.
	Host string
	// Patience is how long a link may be silent.
	Patience time.Duration
	// Linger is how long a relay that was told to stop must have had no connection, before it does.
	Linger time.Duration
	Log    *slog.Logger
}

// Run dials again and again. While it has no link it refuses connections.
//
// A relay that is evicted must serve on, as the Pod has its address until another is ready. So once the
// context has ended, Run returns only when clients have stopped coming, or the link fails.
func (r Relay) Run(ctx context.Context) {
	pause := firstRedial
	logged := ""
	for ctx.Err() == nil {
		began := time.Now()
		err := r.serve(ctx)
		linkedLong := time.Since(began) > r.Patience
		if err.Error() != logged || linkedLong {
			logged = err.Error()
			r.Log.Info("There is no link to the agent", "cause", logged)
		}

		switch {
		case errors.Is(err, errNoTarget):
			pause = targetInterval
		case linkedLong:
			pause = firstRedial
		default:
			pause = min(2*pause, lastRedial)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// serve dials, and carries connections until the link fails. It returns why.
func (r Relay) serve(ctx context.Context) error {
	target, err := readTarget(r.Dir)
	if err != nil {
		return err
	}
	key, err := readKey(r.Dir)
	if err != nil {
		return err
	}
	link, err := dial(ctx, target, key, r.Patience)
	if err != nil {
		return err
	}
	defer link.Close()

	carrier := newCarrier(link, r.Linger, r.Log)
	defer context.AfterFunc(ctx, carrier.retire)()
	for _, port := range key.ports {
		listener, err := r.listen(ctx, port)
		if err != nil {
			return err
		}
		defer listener.Close()
		go acceptAll(listener, carrier.carry)
	}
	probes, err := r.listen(ctx, strconv.Itoa(ReadyPort))
	if err != nil {
		return err
	}
	defer probes.Close()
	go acceptAll(probes, func(probe *net.TCPConn) { _ = probe.Close() })

	r.Log.Info("Linked to the agent", "address", target.Address, "ports", key.ports)
	return link.wait()
}

func (r Relay) listen(ctx context.Context, port string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(r.Host, port))
}

func acceptAll(listener net.Listener, handle func(*net.TCPConn)) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		default:
			go handle(client.(*net.TCPConn))
		}
	}
}
