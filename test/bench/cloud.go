package main

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// startRig starts this program as a manager, whose one provider is the cloud at a URL.
func (c *cluster) startRig(ctx context.Context, cloudURL string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if _, err := clusters.InstallStandalone(ctx, c.Client, c.Config); err != nil {
		return err
	}
	c.manager, err = c.StartManager(ctx, self, rig.Command, "--data-dir="+c.DataDir(), "--clouds="+cloudURL)
	return err
}

// processCloud answers a rig's calls. It takes the name fake, which has prices, and never ends a machine.
type processCloud struct {
	agent string
	dir   string

	mu        sync.Mutex
	instances map[types.UID]providers.Instance
	hosts     []*host.Host
	// firstGet is when the manager first asked about one machine.
	firstGet time.Time
}

func (p *processCloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call rig.Call
	if json.NewDecoder(r.Body).Decode(&call) != nil {
		return
	}
	reply := rig.Reply{Name: "fake"}
	reply.Capabilities = providers.Capabilities{Features: []providers.Feature{providers.Agent}, CallTimeout: time.Minute, PollInterval: 5 * time.Second}
	if call.Method == rig.Launch {
		if err := p.launch(call); err != nil {
			reply.Error = err.Error()
		}
	}

	p.mu.Lock()
	instance, found := p.instances[call.Ref.Claim]
	reply.Instance = instance
	reply.NotFound = call.Method == rig.Get && !found
	if call.Method == rig.Get && p.firstGet.IsZero() {
		p.firstGet = time.Now()
	}
	if call.Method == rig.List {
		reply.Instances = slices.Collect(maps.Values(p.instances))
	}
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(reply)
}

func (p *processCloud) launch(call rig.Call) error {
	instance := providers.Instance{Ref: call.Ref, State: providers.Running, CreatedAt: time.Now(), StartedAt: time.Now()}
	instance.ID = "fake-" + string(call.Ref.Claim)
	var hosts []*host.Host
	if launch := call.Workload.Agent; launch != nil {
		root, err := os.MkdirTemp(p.dir, "machine-")
		if err != nil {
			return err
		}
		machine, err := host.Start(p.agent, root, *launch)
		if err != nil {
			return err
		}
		hosts = append(hosts, machine)
		instance.Agent = machine.Record()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.instances[call.Ref.Claim] = instance
	p.hosts = append(p.hosts, hosts...)
	return nil
}

func (p *processCloud) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, machine := range p.hosts {
		machine.Close()
	}
}

func (p *processCloud) firstAsked() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.firstGet
}
