// Package runpod runs each instance as a pod in RunPod's Secure Cloud.
//
// RunPod has no tags and no exit codes, and it restarts a container that ends. So a
// pod's name says which claim owns it, and wrapper.sh runs the command once, prints
// how it ended, and waits to be deleted. The adapter reads that result from the pod's log.
// For the agent, bootstrap.sh takes the wrapper's place.
package runpod

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// Name is the provider's name in a NodePool.
const Name = "runpod"

// provider implements providers.Provider, Keeper, Pricer, Biller, Logger, AgentChecker and VolumeStore on RunPod.
type provider struct {
	api        settings.Session[*api]
	clock      clock.Clock
	reopenings reopenings
	program    providers.AgentProgram

	mu sync.Mutex
	// watches has the watch on each pod's log, by the pod's id.
	watches map[string]*watch
	// deleted has the last record of each pod that Terminate deleted, by claim, because RunPod keeps none.
	deleted map[types.UID]deletedPod
}

// New returns the provider. It signs in with RUNPOD_API_KEY, from the Secret or else the environment.
func New(secret providers.Secret, program providers.AgentProgram, clock clock.Clock) providers.Provider {
	p := &provider{
		clock:      clock,
		reopenings: newReopenings(),
		program:    program,
		watches:    map[string]*watch{},
		deleted:    map[types.UID]deletedPod{},
	}
	p.api.Secret = secret
	p.api.Open = p.signIn
	return p
}

func (*provider) Name() string { return Name }

func (*provider) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features: []providers.Feature{
			providers.PublicPorts, providers.MinCUDAVersion, providers.Agent, providers.Volumes, providers.ManyWriters,
		},
		PullsImages:  true,
		ListsNotices: true,
		CallTimeout:  time.Minute,
		Lag:          30 * time.Second,
		// Retention is short because nothing remains of a pod that someone else deletes.
		Retention: 2 * time.Minute,
		// This interval takes a fifth of an account's daily API calls.
		PollInterval: 5 * time.Second,
	}
}

func (p *provider) WhyNoAgent() (why string, sure bool) {
	if a, signedIn := p.api.Current(); signedIn {
		return a.download.Obstacle, true
	}
	return settings.Values{}.AgentDownload(p.program).Obstacle, false
}

// List makes one call for each page of pods, and a few for the addresses of new agents. It also picks up a new key.
func (p *provider) List(ctx context.Context, install string) ([]providers.Instance, error) {
	a, err := p.api.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := a.listPods(ctx, forListing)
	if err != nil {
		return nil, err
	}

	if install != "" {
		p.findAddresses(ctx, a, install)
	}

	var instances []providers.Instance
	for _, pod := range pods {
		ref := refOf(pod.Name)
		if ref.Claim == "" || pod.Status == statusTerminated {
			continue
		}
		if install == "" || ref.Install == install {
			instances = append(instances, p.instanceOf(a, ref, pod))
		}
	}
	return instances, nil
}

func (p *provider) Account() string {
	a, signedIn := p.api.Current()
	if !signedIn {
		return ""
	}
	return a.account.name
}
