// Package modal is a stand-in for Modal's API on loopback, built on the SDK's own
// stubs. It runs each sandbox's command as a plain process, or in a container under gVisor.
//
// It follows the SDK's source and Modal's guide, and was never compared with the
// service. Like everything under test, it is no part of Nebula's API.
package modal

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// TokenID and TokenSecret are the one token that the stand-in accepts.
const (
	TokenID     = "ak-stand-in"
	TokenSecret = "as-stand-in"
)

// Server is one Modal workspace.
type Server struct {
	pb.UnimplementedModalClientServer
	// Engine may be set up before the first sandbox is made.
	Engine host.Engine

	t testing.TB
	// anyPort is where each of its servers and tunnels asks to listen.
	anyPort    string
	address    string
	dir        string
	storageURL string
	// running counts the processes whose end has not been handled.
	running sync.WaitGroup

	mu sync.Mutex
	// changed is closed and replaced whenever anything happens.
	changed  chan struct{}
	settings Settings
	// calls and faults are keyed by method.
	calls  map[string]int
	faults map[string][]Fault
	// apps has every App, stopped or not, oldest first.
	apps []*app
	// imageCache has the id of the last good build of each recipe. Nothing expires.
	imageCache map[recipe]string
	// The id of a secret or an image ends in its index.
	secrets   []map[string]string
	images    []*builtImage
	sandboxes []*Sandbox
	execs     map[string]*process
	// blobs has each upload by its id, files the path of each stored file by its SHA-256, and mounts the files of each mount.
	blobs  map[string]*blob
	files  map[string]string
	mounts [][]*pb.MountFile
	// volumes has those that exist, oldest first.
	volumes []Volume
	// recentCreates has the times of the creates that count towards the rate limit.
	recentCreates []time.Time
}

// Settings is what a test can change at any time.
type Settings struct {
	// Full keeps new sandboxes in the queue, with a task id and no start.
	Full bool
	// NoTask lists a sandbox that has not started with no task, and so with no result.
	NoTask bool
	// Importing keeps image builds from finishing.
	Importing bool
	// Lagging keeps every sandbox and volume out of lists.
	Lagging bool
	// Stale lists every sandbox as it was when it was created.
	Stale bool
	// DropEarlyStdin drops what is sent to the stdin of a sandbox in the queue. Otherwise that is kept for its start.
	DropEarlyStdin bool
	// NoTunnels leaves every sandbox without its tunnels.
	NoTunnels bool
	// SpendLimited refuses new sandboxes and images, as Modal does once the workspace has reached its spend limit.
	SpendLimited bool
	// StarterPlan refuses the billing report.
	StarterPlan bool
	// StoppedApps is what remains of the sandboxes of a stopped App.
	StoppedApps Remains
	// BuilderVersion is the workspace's image builder.
	BuilderVersion string
	// PageSize is the most sandboxes or volumes in one page of a list.
	PageSize int
	// CreatesPerSecond is how many sandboxes can be created in a second before the API throttles.
	CreatesPerSecond int
	// Registry has the images that can be pulled, besides those of any registry on loopback. If such
	// a registry does not answer, the image is looked up here by its path, as if only Modal could reach it.
	Registry map[string]Image
}

// Fault replaces the answer to one call.
type Fault struct {
	Err error
	// After lets the call take effect first, as when its reply is lost.
	After bool
}

// Start serves until the test ends, and then kills what still runs.
func Start(t testing.TB) *Server { return StartOn(t, "127.0.0.1") }

// StartOn is Start on another of this host's addresses, such as one that Pods can reach.
func StartOn(t testing.TB, ip string) *Server {
	anyPort := net.JoinHostPort(ip, "0")
	listen := func() net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
		if err != nil {
			t.Fatal(err)
		}
		return listener
	}
	listener := listen()
	s := &Server{
		t:          t,
		anyPort:    anyPort,
		address:    listener.Addr().String(),
		dir:        t.TempDir(),
		changed:    make(chan struct{}),
		calls:      map[string]int{},
		faults:     map[string][]Fault{},
		imageCache: map[recipe]string{},
		execs:      map[string]*process{},
		blobs:      map[string]*blob{},
		files:      map[string]string{},
		settings: Settings{
			BuilderVersion:   "2025.06",
			PageSize:         100,
			CreatesPerSecond: 5,
			Registry:         map[string]Image{"busybox": {Cmd: []string{"sh"}}},
		},
	}

	server := grpc.NewServer(grpc.UnaryInterceptor(s.intercept))
	pb.RegisterModalClientServer(server, s)
	pb.RegisterTaskCommandRouterServer(server, router{Server: s})
	go func() { _ = server.Serve(listener) }()
	storage := &httptest.Server{Listener: listen(), Config: &http.Server{Handler: http.HandlerFunc(s.putBlob)}}
	storage.Start()
	s.storageURL = storage.URL
	t.Cleanup(func() {
		server.Stop()
		storage.Close()
		s.StopApp()
		s.running.Wait()
	})
	return s
}

// Env returns the variables that point the SDK at the stand-in, and away from any real account. They hold no token.
func (s *Server) Env() map[string]string {
	return map[string]string{
		"MODAL_SERVER_URL":          "http://" + s.address,
		"MODAL_CONFIG_PATH":         filepath.Join(s.dir, "absent.toml"),
		"MODAL_TOKEN_ID":            "",
		"MODAL_TOKEN_SECRET":        "",
		"MODAL_ENVIRONMENT":         "",
		"MODAL_PROFILE":             "",
		"MODAL_OAUTH_REFRESH_TOKEN": "",
		"MODAL_OAUTH_CLIENT_ID":     "",
		"MODAL_OAUTH_CLIENT_SECRET": "",
		"MODAL_OAUTH_JWT_KEY":       "",
	}
}

// unlockAndNotify releases the lock after a change, and wakes every call that waits for one.
func (s *Server) unlockAndNotify() {
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
}

// await calls ready under the lock after each change, until it returns true. It returns false if the context ends first.
func (s *Server) await(ctx context.Context, ready func() bool) bool {
	for {
		s.mu.Lock()
		ok := ready()
		changed := s.changed
		s.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Set changes the settings, and starts the queued sandboxes unless the workspace is still full.
func (s *Server) Set(change func(*Settings)) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	change(&s.settings)
	s.schedule()
}

// Fail adds faults for the next calls of a method, such as SandboxCreate or VolumeCreate.
func (s *Server) Fail(method string, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = append(s.faults[method], faults...)
}

// Calls counts the unary calls of a method, or of all methods if the name is empty.
func (s *Server) Calls(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

// intercept checks the token of each unary call, counts the call, and applies any fault.
func (s *Server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	service, method := path.Split(info.FullMethod)
	if service == "/modal.client.ModalClient/" && !signedIn(ctx, method) {
		return nil, status.Error(codes.Unauthenticated, "Token not found")
	}

	if mayCreateVolume(request) {
		method = VolumeCreate
	}
	fault := s.recordCall(method)
	if fault.Err == nil {
		return handle(ctx, request)
	}
	if fault.After {
		_, _ = handle(ctx, request)
	}
	return nil, fault.Err
}

// recordCall counts a call, and returns the next fault for its method. That is the zero Fault if there is none.
func (s *Server) recordCall(method string) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	s.calls[""]++

	queue := s.faults[method]
	if len(queue) == 0 {
		return Fault{}
	}
	s.faults[method] = queue[1:]
	return queue[0]
}
