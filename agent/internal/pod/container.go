package pod

import (
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// container is one of the Pod's containers, through all its runs.
type container struct {
	pod   *Pod
	index int
	name  string
	role  protocol.Role
	// begun means that its turn to start has come. The Pod's lock guards it.
	begun bool

	// up is closed when the next container may start, and done when this one will not run again.
	up     chan struct{}
	markUp func()
	done   chan struct{}
	// turn is closed when a sidecar may be sent its stop signal.
	turn chan struct{}

	mu sync.Mutex
	// latest and previous are nil until there has been such a run.
	latest   *run
	previous *run
}

func newContainer(pod *Pod, index int, spec protocol.Container) *container {
	c := &container{
		pod:   pod,
		index: index,
		name:  spec.Name,
		role:  spec.Role,
		up:    make(chan struct{}),
		done:  make(chan struct{}),
		turn:  make(chan struct{}),
	}
	c.markUp = sync.OnceFunc(func() { close(c.up) })
	return c
}

func firstStatus(spec protocol.Container) protocol.ContainerStatus {
	status := protocol.ContainerStatus{Name: spec.Name, State: protocol.Waiting, RestartCount: spec.RestartCount}
	if spec.Done {
		status.State = protocol.Terminated
	}
	return status
}

func (c *container) status() protocol.ContainerStatus {
	status, _ := c.pod.board.read()
	return status.Containers[c.index]
}

func (c *container) edit(change func(*protocol.ContainerStatus)) {
	c.pod.board.edit(func(status *protocol.Status) { change(&status.Containers[c.index]) })
}

// awaitStart returns once the next container's turn has come, or false if it never will.
func (c *container) awaitStart() bool {
	select {
	case <-c.up:
		return true
	case <-c.pod.stopping.Done():
		return false
	case <-c.done:
		exit := c.status().Exit
		succeeded := exit != nil && exit.Code == 0
		return c.role == protocol.Main || (c.role == protocol.Init && succeeded)
	}
}

// keepRunning runs the container again and again, for as long as its restart policy says.
func (c *container) keepRunning() {
	defer close(c.done)
	var backoff time.Duration
	var last *protocol.Exit
	for restartCount := c.status().RestartCount; ; restartCount++ {
		spec := c.pod.current()
		exit := c.newRun(spec, restartCount, last).execute()
		if exit.FinishedAt.Sub(exit.StartedAt) >= spec.Backoff.Stable {
			backoff = 0
		}
		if !c.restarts(spec.RestartPolicy, exit) || !c.awaitRestart(&exit, backoff) {
			c.terminate(&exit, last)
			return
		}
		last = &exit
		backoff = min(max(2*backoff, spec.Backoff.First), spec.Backoff.Max)
	}
}

func (c *container) restarts(policy protocol.RestartPolicy, exit protocol.Exit) bool {
	switch {
	case c.role == protocol.Sidecar:
		return true
	case policy == protocol.Never:
		return false
	case policy == protocol.Always && c.role == protocol.Main:
		return true
	default:
		return exit.Code != 0 || exit.Interrupted
	}
}

// awaitRestart reports false if the Pod stops first.
func (c *container) awaitRestart(exit *protocol.Exit, backoff time.Duration) bool {
	if c.role == protocol.Main {
		c.markUp()
	}
	if backoff > 0 && c.pod.stopping.Err() == nil {
		c.edit(func(status *protocol.ContainerStatus) {
			*status = c.waiting(status.RestartCount, exit)
			status.Backoff = backoff
		})
		c.pod.board.warn(protocol.BackOff, "Back-off restarting failed container %s", c.name)
		c.pod.releaseIfIdle()
	}
	return sleep(c.pod.stopping, backoff) == nil
}

func (c *container) waiting(restartCount int32, last *protocol.Exit) protocol.ContainerStatus {
	return protocol.ContainerStatus{Name: c.name, State: protocol.Waiting, RestartCount: restartCount, LastExit: last}
}

// terminate gives the container its final state.
func (c *container) terminate(exit, last *protocol.Exit) {
	c.pod.board.announce(func(pod *protocol.Status) {
		status := &pod.Containers[c.index]
		*status = protocol.ContainerStatus{
			Name:         c.name,
			State:        protocol.Terminated,
			RestartCount: status.RestartCount,
			Exit:         exit,
			LastExit:     last,
		}
	})
	if c.role == protocol.Main {
		c.pod.releaseIfIdle()
	}
}
