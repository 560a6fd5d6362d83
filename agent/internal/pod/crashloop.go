package pod

import (
	"slices"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// releaseIfIdle gives the machine up if a container waits long for its restart, and none that the machine is for can work meanwhile.
func (p *Pod) releaseIfIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	status, _ := p.board.read()
	looping := false
	for i, c := range status.Containers {
		if c.Backoff >= p.spec.Backoff.Release {
			looping = true
			continue
		}
		if p.justifiesMachine(p.spec.Containers[i]) && p.hasItsTurn(p.containers[i]) && c.State != protocol.Terminated {
			return
		}
	}
	if looping && p.end == "" {
		p.stopLocked(protocol.CrashLoop, p.spec.Grace)
	}
}

// justifiesMachine is true of a container with a GPU, of an init container, and of each main container in a Pod with no GPU.
func (p *Pod) justifiesMachine(c protocol.Container) bool {
	anyGPU := slices.ContainsFunc(p.spec.Containers, func(other protocol.Container) bool { return other.GPU })
	return c.GPU || c.Role == protocol.Init || c.Role == protocol.Main && !anyGPU
}

// hasItsTurn reports whether a container has begun, or is about to. The main ones begin one right after the other.
func (p *Pod) hasItsTurn(c *container) bool {
	mainsBegun := slices.ContainsFunc(p.containers, func(other *container) bool { return other.begun && other.role == protocol.Main })
	return c.begun || c.role == protocol.Main && mainsBegun
}
