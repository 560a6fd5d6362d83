package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	firstRedial = 20 * time.Millisecond
	lastRedial  = 5 * time.Second

	// Each status may cost writes to the API server, so an agent gets a burst of them, and then one a second.
	statusBurst = 30
	statusRate  = 1
)

// View is what a link knows now.
type View struct {
	Target
	Up      bool
	UpSince time.Time
	// DownSince is when the link was lost, or first dialled. Error is empty until a dial has failed since.
	DownSince time.Time
	Error     string
	// Status is the latest from the agent. It is nil before the first handshake, and must not be changed.
	Status *protocol.Status
	// StopBy is when the workload's grace period ends. It is zero unless this process has ordered the stop.
	StopBy time.Time
}

// Link is the link to one boot of one agent.
type Link struct {
	links *Links
	drop  context.CancelFunc
	pace  *rate.Limiter

	mu   sync.Mutex
	view View
	// connection is nil while the link is down.
	connection *connection
	// relinked is closed, and replaced, each time that a dial has an outcome.
	relinked chan struct{}
	// eventsTaken is the revision up to which the agent's Events have been passed on.
	eventsTaken int64
	mailbox     mailbox
	// readers counts the clients that are getting a container's output.
	readers readers
}

func newLink(ctx context.Context, links *Links, target Target) *Link {
	link := &Link{
		links:    links,
		pace:     rate.NewLimiter(statusRate, statusBurst),
		view:     View{Target: target, DownSince: links.clock.Now()},
		relinked: make(chan struct{}),
	}
	ctx, link.drop = context.WithCancel(ctx)
	go link.keepUp(ctx)
	return link
}

// moveTo takes a new address for the next dial. It reports false for another boot.
func (l *Link) moveTo(target Target) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view.Boot != target.Boot {
		return false
	}
	l.view.Address = target.Address
	return true
}

// View returns what the link knows. A nil link knows nothing.
func (l *Link) View() View {
	if l == nil {
		return View{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view
}

// TakeEvents returns each of the agent's Events once. It leaves out those from before this process linked up.
func (l *Link) TakeEvents() []protocol.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view.Status == nil {
		return nil
	}
	var events []protocol.Event
	for _, event := range l.view.Status.Events {
		if event.Revision > l.eventsTaken && event.Revision <= l.view.Status.Revision {
			events = append(events, event)
		}
	}
	l.eventsTaken = max(l.eventsTaken, l.view.Status.Revision)
	return events
}

func (l *Link) keepUp(ctx context.Context) {
	clock := l.links.clock
	pause := firstRedial
	for ctx.Err() == nil {
		began := clock.Now()
		l.markDown(l.serve(ctx))
		l.announce(ctx)

		if clock.Since(began) > lastRedial+l.links.patience {
			pause = firstRedial
		}
		select {
		case <-ctx.Done():
		case <-clock.After(wait.Jitter(pause, 1)):
		}
		pause = min(2*pause, lastRedial, l.links.patience)
	}
	// No dial will follow, so no client may wait for one.
	l.markDown(errors.New("the manager has closed it"))
}

// serve dials, and then takes in one status after another until the link fails.
func (l *Link) serve(ctx context.Context) error {
	target := l.View().Target
	signer, err := l.links.keys.Signer(ctx, target.KeyGeneration, target.Claim)
	if err != nil {
		return err
	}
	socket, err := (&net.Dialer{Timeout: l.links.patience}).DialContext(ctx, "tcp", target.Address)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	handshake := l.links.clock.AfterFunc(l.links.patience, func() { _ = socket.Close() })
	defer handshake.Stop()
	connection, err := l.secure(newMeter(ctx, socket), signer, target.Boot)
	if err != nil {
		return err
	}
	watch, err := connection.open(ctx, protocol.WatchChannel, nil)
	if err != nil {
		return err
	}

	for {
		status, err := l.nextStatus(watch, target.Boot)
		if err != nil {
			return err
		}
		handshake.Stop()
		l.markUp(connection, status)
		l.announce(ctx)
	}
}

// nextStatus asks when the pace allows. It reads meanwhile, as what an agent sent unasked would pile up.
func (l *Link) nextStatus(watch *stream, boot string) (protocol.Status, error) {
	ask := time.AfterFunc(l.pace.Reserve().Delay(), func() { _, _ = watch.Write([]byte{0}) })
	status, err := ReadStatus(watch, boot)
	if unasked := ask.Stop(); unasked && err == nil {
		return protocol.Status{}, errors.New("the agent has sent a status that was not asked for")
	}
	return status, err
}

// secure makes the SSH handshake.
func (l *Link) secure(socket *meter, signer ssh.Signer, boot string) (*connection, error) {
	client, offers, requests, err := ssh.NewClientConn(socket, "", protocol.ClientConfig("manager", signer, boot))
	if err != nil {
		return nil, err
	}
	connection := &connection{Conn: client, meter: socket, clock: l.links.clock, patience: l.links.patience}
	go connection.refuseAll(offers, requests)
	return connection, nil
}

func (l *Link) markUp(connection *connection, status protocol.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view.Status == nil {
		l.eventsTaken = status.Revision
	}
	l.view.Status = &status
	if l.view.Up {
		return
	}
	l.view.Up = true
	l.view.UpSince = l.links.clock.Now()
	l.view.DownSince = time.Time{}
	l.view.Error = ""
	l.setConnection(connection)
	l.deliverLocked()
}

func (l *Link) markDown(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view.Up {
		l.view.Up = false
		l.view.DownSince = l.links.clock.Now()
	} else {
		l.view.Error = inert.Message(cause.Error())
	}
	l.setConnection(nil)
}

func (l *Link) setConnection(connection *connection) {
	l.connection = connection
	close(l.relinked)
	l.relinked = make(chan struct{})
}

func (l *Link) announce(ctx context.Context) {
	select {
	case l.links.changes <- event.TypedGenericEvent[types.UID]{Object: l.View().Claim}:
	case <-ctx.Done():
	}
}

// await returns the connection. If a dial is under way, and none has failed yet, it waits for that one.
func (l *Link) await(ctx context.Context) (*connection, error) {
	if l == nil {
		return nil, errors.New("the manager has no link to the Pod's agent")
	}
	for {
		l.mu.Lock()
		connection := l.connection
		view := l.view
		relinked := l.relinked
		l.mu.Unlock()
		if connection != nil {
			return connection, nil
		}
		if view.Error != "" {
			return nil, fmt.Errorf("the link to the Pod's agent is down since %s: %s", view.DownSince.UTC().Format(time.RFC3339), view.Error)
		}
		select {
		case <-relinked:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
