// Package runpod is a stand-in for RunPod's REST API, version 2, on loopback. It runs
// each pod's container as a plain process or under runc, and starts it again when it ends.
//
// It follows RunPod's OpenAPI document, its client's source and replies that users have
// recorded. It was never compared with the service.
// Like everything under test, it is no part of Nebula's API.
package runpod

import (
	"crypto/rand"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These are the API keys that the stand-in accepts.
const (
	Key       = "rpa_stand_in"
	SecondKey = "rpa_second"
)

// Server is one RunPod account.
type Server struct {
	// Engine may be set up before the first pod is made. Its Storage has the network volumes, and knows a pod by its id.
	Engine host.Engine
	t      testing.TB
	url    string
	dir    string
	// running counts the containers whose end has not been handled.
	running sync.WaitGroup

	mu sync.Mutex
	// changed is closed and replaced whenever anything happens.
	changed  chan struct{}
	settings Settings
	// calls and faults are keyed by route.
	calls      map[string]int
	faults     map[string][]Fault
	pods       []*Pod
	volumes    []*NetworkVolume
	registries map[string]Registry
	// used counts the calls in each limit's current window.
	used map[Limit]usage
}

// Fault replaces the answer to one call. With no Status, the connection is dropped.
type Fault struct {
	Status     int
	Detail     string
	RetryAfter string
	// After lets the call take effect first.
	After bool
	// Pass is no fault. It keeps a call's place in a row of faults.
	Pass bool
}

// Start serves until the test ends, and then kills what still runs.
func Start(t testing.TB) *Server {
	s := &Server{
		t:          t,
		dir:        t.TempDir(),
		changed:    make(chan struct{}),
		calls:      map[string]int{},
		faults:     map[string][]Fault{},
		registries: map[string]Registry{},
		used:       map[Limit]usage{},
		settings:   defaultSettings(),
	}
	server := httptest.NewServer(s.routes())
	s.url = server.URL + basePath
	t.Cleanup(func() {
		s.removePods()
		server.Close()
		s.running.Wait()
	})
	return s
}

func (s *Server) removePods() {
	s.mu.Lock()
	defer s.unlockAndNotify()
	for _, pod := range s.pods {
		pod.remove()
	}
}

// Env returns the variables that point the adapter at the stand-in. They hold no key.
func (s *Server) Env() map[string]string {
	return map[string]string{"RUNPOD_API_URL": s.url, "RUNPOD_API_KEY": "", "NEBULA_RUNPOD_DISK_GB": "", "NEBULA_AGENT_URL": ""}
}

// unlockAndNotify releases the lock after a change, and wakes every call that waits for one.
func (s *Server) unlockAndNotify() {
	s.notify()
	s.mu.Unlock()
}

func (s *Server) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Set changes the settings, and starts the pods that now may.
func (s *Server) Set(change func(*Settings)) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	change(&s.settings)
	s.schedule()
}

// Fail adds faults for the next calls of a route, such as POST /pods or DELETE /network-volumes/{id}.
func (s *Server) Fail(route string, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[route] = append(s.faults[route], faults...)
}

// Calls counts the calls of a route, or of all routes if it is empty. The route OverLimit counts those that got a 429.
func (s *Server) Calls(route string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[route]
}

func newID() string { return strings.ToLower(rand.Text()[:14]) }
