package lifecycle_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

const (
	launch    = rig.Launch
	get       = rig.Get
	list      = rig.List
	terminate = rig.Terminate
)

type (
	call  = rig.Call
	reply = rig.Reply
)

// cloud is a provider in the test's process. Unscripted, it starts every instance
// at once, and makes a new one for every Launch.
type cloud struct {
	name         string
	capabilities providers.Capabilities
	// boot starts the agent of the machine that is made as the given one, from 0.
	boot func(launch providers.AgentLaunch, number int) *host.Host

	mu       sync.Mutex
	machines []*machine
	calls    []call
	scripts  map[string]script
	// noNotices keeps what agents say about their runs out of the records.
	noNotices bool
	// store is nil unless the cloud has volumes.
	store *store
}

// script answers a call. It may use next, which does what the cloud would unscripted.
type script func(c call, next func() reply) reply

// machine is the cloud's own record of an instance.
type machine struct {
	providers.Instance
	Workload providers.Workload
	// Hidden keeps it out of Get and List.
	Hidden bool
	// UntoldEnd is when it ended, if the cloud does not say so in EndedAt.
	UntoldEnd time.Time
	// host is nil unless the machine runs the agent.
	host *host.Host
}

// planted reports whether the test made the machine, rather than a launch.
func (m *machine) planted() bool { return len(m.Workload.Command) == 0 && m.Workload.Agent == nil }

// billedUntil is the true end of a machine that has ended.
func (m *machine) billedUntil() time.Time { return cmp.Or(m.EndedAt, m.UntoldEnd) }

func newCloud(name string) *cloud {
	return &cloud{
		name:    name,
		scripts: map[string]script{},
		capabilities: providers.Capabilities{
			Features:     []providers.Feature{providers.SpotCapacity},
			CallTimeout:  time.Second,
			Lag:          500 * time.Millisecond,
			PollInterval: 50 * time.Millisecond,
		},
	}
}

// on scripts a method. A nil script puts it back.
func (c *cloud) on(method string, s script) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scripts[method] = s
}

func (c *cloud) withholdNotices() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noNotices = true
}

func (c *cloud) onAll(s script) {
	for _, method := range []string{launch, get, list, terminate, createVolume, getVolume, deleteVolume, attachVolumes} {
		c.on(method, s)
	}
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request call
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return
	}
	c.mu.Lock()
	c.calls = append(c.calls, request)
	s := c.scripts[request.Method]
	c.mu.Unlock()
	if s == nil {
		s = func(_ call, next func() reply) reply { return next() }
	}
	_ = json.NewEncoder(w).Encode(s(request, func() reply { return c.answer(request) }))
}

// answer is what the cloud does unscripted.
func (c *cloud) answer(request call) reply {
	if answer, answered := c.store.answer(request); answered {
		return answer
	}
	if request.Method == launch {
		return reply{Instance: c.add(request, providers.Running)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := reply{Name: c.name, Capabilities: c.capabilities, Account: ownAccount, NotFound: request.Method == get}
	for _, m := range c.machines {
		m.watchHost()
		if c.noNotices {
			m.Agent.Run = nil
		}
		named := m.Claim == request.Ref.Claim && (request.Ref.ID == "" || request.Ref.ID == m.ID)
		switch {
		case request.Method == terminate && named && m.State != providers.Ended:
			if m.host != nil {
				m.host.Kill()
			}
			m.end(providers.CauseTerminated, nil)
		case m.Hidden:
		case request.Method == get && named:
			return reply{Instance: m.Instance}
		case request.Method == list && m.Install == request.Ref.Install && m.State != providers.Ended:
			answer.Instances = append(answer.Instances, m.Instance)
		case request.Method == rig.Recall && m.Install == request.Ref.Install && m.State == providers.Ended:
			answer.Instances = append(answer.Instances, m.Instance)
		}
	}
	return answer
}

// add makes a machine for a launch. An idempotent cloud returns the claim's first machine instead, if it has one.
func (c *cloud) add(request call, state providers.State, changes ...func(*machine)) providers.Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.machines, func(m *machine) bool { return m.Claim == request.Ref.Claim })
	if at >= 0 && c.capabilities.Idempotent {
		return c.machines[at].Instance
	}

	request.Ref.ID = fmt.Sprint(c.name, "-", len(c.machines))
	m := &machine{Instance: providers.Instance{Ref: request.Ref, State: state, CreatedAt: time.Now()}, Workload: request.Workload}
	if state == providers.Running {
		m.start()
	}
	if agent := request.Workload.Agent; agent != nil {
		m.host = c.boot(*agent, len(c.machines))
		c.store.mount(m)
		m.watchHost()
	}
	for _, change := range changes {
		change(m)
	}
	c.machines = append(c.machines, m)
	return m.Instance
}

func (m *machine) start() {
	m.State = providers.Running
	m.StartedAt = time.Now()
}

func (m *machine) end(cause providers.Cause, code *int32) {
	m.State = providers.Ended
	m.Cause = cause
	m.ExitCode = code
	m.EndedAt = time.Now()
}

func exits(code int32) func(*machine) { return func(m *machine) { m.end(providers.CauseExit, &code) } }

func hide(m *machine)   { m.Hidden = true }
func reveal(m *machine) { m.Hidden = false }

// edit changes the machine that was made i-th.
func (c *cloud) edit(i int, changes ...func(*machine)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range changes {
		change(c.machines[i])
	}
}

func (c *cloud) all() (machines []machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.machines {
		machines = append(machines, *m)
	}
	return machines
}

// states has the state of every machine that was ever made.
func (c *cloud) states() (states []providers.State) {
	for _, m := range c.all() {
		states = append(states, m.State)
	}
	return states
}

func (c *cloud) received(method string) []call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.calls), func(c call) bool { return c.Method != method })
}

func refuse(kind providers.RefusalKind) script {
	return func(call, func() reply) reply {
		return reply{Refusal: &providers.Refusal{Kind: kind, Message: "not today"}}
	}
}

func fail(call, func() reply) reply { return reply{Error: "502 Bad Gateway"} }

func (c *cloud) queue(request call, _ func() reply) reply {
	return reply{Instance: c.add(request, providers.Queued)}
}

// first follows a script for n calls, and then stops.
func first(n int, s script) script {
	var mu sync.Mutex
	return func(c call, next func() reply) reply {
		mu.Lock()
		n--
		scripted := n >= 0
		mu.Unlock()
		if scripted {
			return s(c, next)
		}
		return next()
	}
}
