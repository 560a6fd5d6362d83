// Package pod is a kubelet for one Pod: it starts the containers in order, probes them, restarts them and stops them.
// It needs no word from the manager once it has the Pod.
package pod

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/internal/volumes"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Pod is the machine's one Pod. It runs at most once.
type Pod struct {
	// root is the machine's root folder.
	root    string
	board   *Board
	console *output.Console

	// stopping ends when the Pod must stop, and overdue when its grace period has run out.
	stopping  context.Context
	beginStop context.CancelFunc
	overdue   context.Context
	endGrace  context.CancelFunc
	finished  chan struct{}

	mu sync.Mutex
	// spec is nil until the Pod has been started. The fields below it are set along with it.
	spec       *protocol.Pod
	image      protocol.Image
	volumes    *volumes.Set
	containers []*container
	// mounts are those of the containers that may run now.
	mounts   []protocol.Mount
	end      protocol.End
	deadline *time.Timer
}

// New returns a Pod that waits for its spec.
func New(root string, board *Board, console *output.Console) *Pod {
	p := &Pod{root: root, board: board, console: console, finished: make(chan struct{})}
	p.stopping, p.beginStop = context.WithCancel(context.Background())
	p.overdue, p.endGrace = context.WithCancel(context.Background())
	return p
}

// Finished is closed once no container runs, or ever will.
func (p *Pod) Finished() <-chan struct{} { return p.finished }

// Obey takes an order from the manager.
func (p *Pod) Obey(order protocol.Order) {
	if order.StopWithin != nil {
		p.Stop(protocol.Stopped, *order.StopWithin)
		return
	}
	p.setDeadline(order)
	if order.Pod != nil && !p.start(order.Pod) {
		p.update(order.Pod)
	}
}

func (p *Pod) setDeadline(order protocol.Order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deadline != nil {
		p.deadline.Stop()
	}
	if order.TimeLeft > 0 {
		p.deadline = time.AfterFunc(order.TimeLeft, func() { p.Stop(protocol.TimedOut, order.TimeoutGrace) })
	}
}

// start reports false if the Pod has been started before, or has been stopped.
func (p *Pod) start(spec *protocol.Pod) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spec != nil || p.end != "" {
		return false
	}
	p.spec = spec
	p.image = p.imageOf(spec)
	p.volumes = volumes.New(p.root, spec)
	var statuses []protocol.ContainerStatus
	for i := range spec.Containers {
		c := newContainer(p, i, spec.Containers[i])
		p.containers = append(p.containers, c)
		statuses = append(statuses, firstStatus(spec.Containers[i]))
	}

	// The provider's record has the start before anything runs.
	p.board.announce(func(status *protocol.Status) {
		status.Started = true
		status.Containers = statuses
	})
	go p.run(spec)
	if spec.GPUSample > 0 {
		go p.watchGPUs(spec)
	}
	return true
}

// update keeps the old files if it cannot write the new ones, as on a full disk, and tries again later.
func (p *Pod) update(news *protocol.Pod) {
	const retry = time.Minute
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.end != "" {
		return
	}
	spec := new(*news)
	spec.Containers = slices.Clone(p.spec.Containers)
	for _, container := range news.Containers {
		if at := slices.IndexFunc(spec.Containers, func(old protocol.Container) bool { return old.Name == container.Name }); at >= 0 {
			spec.Containers[at] = container
		}
	}
	p.spec = spec
	if err := p.volumes.Update(spec.Volumes); err != nil {
		p.board.warn(protocol.FailedMount, "A volume was not updated: %v", err)
		time.AfterFunc(retry, func() {
			if p.current() == spec {
				p.update(spec)
			}
		})
	}
}

// current returns the latest spec, or nil before the start.
func (p *Pod) current() *protocol.Pod {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spec
}

// Stop ends the containers within a grace period. The first cause stays, and so does the earliest deadline.
func (p *Pod) Stop(cause protocol.End, grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopLocked(cause, grace)
}

func (p *Pod) stopLocked(cause protocol.End, grace time.Duration) {
	time.AfterFunc(grace, p.endGrace)
	if p.end != "" {
		return
	}
	p.end = cause
	p.beginStop()
	if p.spec == nil {
		p.finish()
	}
}

// Shutdown is Stop with the Pod's own grace period. It leaves a stop that has begun as it is.
func (p *Pod) Shutdown() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.spec == nil:
		p.stopLocked(protocol.Stopped, 0)
	case p.end == "":
		p.stopLocked(protocol.Stopped, p.spec.Grace)
	}
}

// GiveUp stops a Pod that has not been started, and reports whether it did.
func (p *Pod) GiveUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spec == nil {
		p.stopLocked(protocol.TimedOut, 0)
	}
	return p.spec == nil
}

func (p *Pod) finish() {
	p.board.announce(func(status *protocol.Status) { status.Finished = true })
	close(p.finished)
}

// run is the Pod's whole life.
func (p *Pod) run(spec *protocol.Pod) {
	if err := p.writeHosts(spec); err != nil {
		p.board.warn(protocol.FailedMount, "The Pod's names were not written to /etc: %v", err)
	}
	if err := p.volumes.GiveToGroup(func() bool { return p.stopping.Err() != nil }); err != nil {
		p.board.warn(protocol.FailedMount, "The fsGroup did not get every file of the Pod's volumes: %v", err)
	}
	begun := p.startInOrder(spec)
	for _, c := range begun {
		if c.role != protocol.Sidecar {
			<-c.done
		}
	}

	p.mu.Lock()
	if p.end == "" {
		p.stopLocked(protocol.Exited, spec.Grace)
	}
	cause := p.end
	p.mu.Unlock()
	p.board.announce(func(status *protocol.Status) {
		status.End = cause
		status.Code = codeOf(spec, status.Containers)
	})
	// A sidecar serves the containers that started after it, so it stops after them.
	for _, c := range slices.Backward(begun) {
		close(c.turn)
		<-c.done
	}
	p.finish()
}

// codeOf is the Pod's exit code, as Status.Code describes it.
func codeOf(spec *protocol.Pod, statuses []protocol.ContainerStatus) *int32 {
	code := new(int32(0))
	for i, c := range spec.Containers {
		exit := statuses[i].Exit
		switch {
		case c.Role == protocol.Sidecar || c.Done:
		case exit == nil:
			code = nil
		case exit.Code != 0:
			return &exit.Code
		}
	}
	return code
}

// startInOrder returns the containers that it has begun. It stops at an init container that fails for good.
func (p *Pod) startInOrder(spec *protocol.Pod) []*container {
	var begun []*container
	for i, c := range p.containers {
		if spec.Containers[i].Done {
			continue
		}
		if !p.begin(c) {
			break
		}
		begun = append(begun, c)
		go c.keepRunning()
		if !c.awaitStart() {
			break
		}
	}
	return begun
}

// begin makes it a container's turn to start, unless the Pod is stopping.
func (p *Pod) begin(next *container) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mounts = nil
	for i, c := range p.spec.Containers {
		earlierSidecar := c.Role == protocol.Sidecar && i < next.index
		fellowMain := c.Role == protocol.Main && next.role == protocol.Main
		if i == next.index || earlierSidecar || fellowMain {
			p.mounts = append(p.mounts, c.Mounts...)
		}
	}
	next.begun = p.end == ""
	return next.begun
}
