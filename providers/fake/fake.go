// Package fake is a provider for benchmarks. It runs nothing, starts at once,
// and keeps its instances in memory.
package fake

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

// Name is the provider's name in a NodePool.
const Name = "fake"

// provider keeps one instance in memory for each claim.
type provider struct {
	clock clock.PassiveClock

	mu        sync.Mutex
	instances map[types.UID]providers.Instance
}

// New returns a provider with no instances.
func New(clock clock.PassiveClock) providers.Provider {
	return &provider{clock: clock, instances: map[types.UID]providers.Instance{}}
}

func (*provider) Name() string { return Name }

func (*provider) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features:     []providers.Feature{providers.ImageEntrypoint},
		Idempotent:   true,
		CallTimeout:  time.Second,
		PollInterval: 5 * time.Second,
	}
}

func (p *provider) Launch(_ context.Context, ref providers.Ref, _ providers.Workload) (providers.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if instance, exists := p.instances[ref.Claim]; exists {
		return instance, nil
	}

	ref.ID = "fake-" + string(ref.Claim)
	now := p.clock.Now()
	instance := providers.Instance{Ref: ref, State: providers.Running, CreatedAt: now, StartedAt: now}
	p.instances[ref.Claim] = instance
	return instance, nil
}

func (p *provider) Get(_ context.Context, ref providers.Ref) (providers.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	instance, exists := p.instances[ref.Claim]
	if !exists {
		return instance, providers.ErrNotFound
	}
	return instance, nil
}

func (p *provider) List(_ context.Context, install string) ([]providers.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	list := make([]providers.Instance, 0, len(p.instances))
	for _, instance := range p.instances {
		if install == "" || instance.Install == install {
			list = append(list, instance)
		}
	}
	return list, nil
}

func (p *provider) Terminate(_ context.Context, ref providers.Ref, _ time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()

	if instance := p.instances[ref.Claim]; instance.State == providers.Running {
		instance.State = providers.Ended
		instance.Cause = providers.CauseTerminated
		instance.EndedAt = p.clock.Now()
		p.instances[ref.Claim] = instance
	}
	return nil
}

func (p *provider) Forget(_ context.Context, ref providers.Ref) error {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.instances[ref.Claim].State == providers.Ended {
		delete(p.instances, ref.Claim)
	}
	return nil
}
