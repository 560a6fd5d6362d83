package runpod

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// One List asks for this many addresses, which is more than the account's limit lets Nebula launch in the time.
	addressesPerList = 8
	addressesTimeout = 3 * time.Second
	// An agent that still has no Pod is asked for again, as a restart moves its port. The wait doubles up to this.
	firstAddressWait = 4 * time.Second
	maxAddressWait   = 2 * time.Minute
)

// publicPort is one of a pod's ports, as it is reached from outside.
type publicPort struct {
	Private int
	Public  int
	IP      string
	Type    string
}

// agentAddress is empty unless the record is from a Get of a pod whose container runs.
func (p pod) agentAddress() string {
	if p.Runtime == nil {
		return ""
	}
	for _, port := range p.Runtime.Ports {
		if port.Private == protocol.Port && port.Type == "tcp" && port.IP != "" && port.Public != 0 {
			return net.JoinHostPort(port.IP, strconv.Itoa(port.Public))
		}
	}
	return ""
}

// addressSearch paces the calls for the address of one boot.
type addressSearch struct {
	boot   string
	wait   time.Duration
	nextAt time.Time
}

// findAddresses asks for each pod whose agent waits for its Pod, as lists leave out the ports. An agent that has
// its Pod costs no call, even after a restart of the manager: its claim has the address, which no longer changes.
func (p *provider) findAddresses(ctx context.Context, a *api, install string) {
	ctx, cancel := context.WithTimeout(ctx, addressesTimeout)
	defer cancel()

	var calls sync.WaitGroup
	for _, w := range p.awaitingAddress(install) {
		calls.Go(func() {
			pod, err := a.podByID(ctx, forLogs, w.ref.ID)
			if !providers.Refused(err, providers.Throttled) {
				w.noteAddressCall(p.clock.Now())
			}
			if err == nil {
				w.observeRuntime(pod, p.clock.Now())
			}
		})
	}
	calls.Wait()
}

// awaitingAddress returns the watches that have waited longest for a call.
func (p *provider) awaitingAddress(install string) []*watch {
	p.mu.Lock()
	defer p.mu.Unlock()

	dueAt := map[*watch]time.Time{}
	for _, w := range p.watches {
		if at, needed := w.nextAddressCall(); needed && w.ref.Install == install && !at.After(p.clock.Now()) {
			dueAt[w] = at
		}
	}
	due := slices.SortedFunc(maps.Keys(dueAt), func(x, y *watch) int { return dueAt[x].Compare(dueAt[y]) })
	return due[:min(len(due), addressesPerList)]
}

func (w *watch) nextAddressCall() (at time.Time, needed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	agent := w.progress.agent
	if w.search.boot != agent.Boot {
		w.search = addressSearch{boot: agent.Boot}
	}
	return w.search.nextAt, agent.Boot != "" && agent.Run == nil && !w.progress.settled()
}

func (w *watch) noteAddressCall(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.search.wait = min(max(2*w.search.wait, firstAddressWait), maxAddressWait)
	w.search.nextAt = now.Add(w.search.wait)
}
