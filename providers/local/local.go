// Package local is a provider that runs Pods on this host, with pretend GPUs. With a container runtime
// it runs their images as a cloud would. With none it runs their commands as plain processes.
//
// Each instance is a folder and a detached supervisor process, so it outlives
// the manager as a cloud machine would.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

// Name is the provider's name in a NodePool.
const Name = "local"

// Architecture is the one that Pods run on, which is this host's.
func Architecture() string { return runtime.GOARCH }

// provider keeps each instance in a folder under root.
type provider struct {
	root       string
	supervisor []string
	containers Containers
	clock      clock.PassiveClock
	// spawning makes it atomic to check for an earlier launch and to start a new one.
	spawning sync.Mutex
}

// New returns a provider that keeps its instances under root. Supervisor is a
// command line that calls Supervise with the one argument that is added to it.
func New(root string, supervisor []string, containers Containers, clock clock.PassiveClock) providers.Provider {
	return &provider{root: root, supervisor: supervisor, containers: containers, clock: clock}
}

func (*provider) Name() string { return Name }

func (p *provider) Capabilities() providers.Capabilities {
	capabilities := providers.Capabilities{
		Graceful:     true,
		Features:     []providers.Feature{providers.SpotCapacity, providers.LongGrace},
		KeepsOutput:  true,
		ListsNotices: true,
		Idempotent:   true,
		CallTimeout:  10 * time.Second,
		PollInterval: 250 * time.Millisecond,
	}
	if p.containers.Runtime != "" {
		capabilities.PullsImages = true
		capabilities.Features = append(capabilities.Features, providers.ImageEntrypoint, providers.Agent, providers.ImageFile)
		capabilities.Features = append(capabilities.Features, providers.Volumes, providers.ManyWriters, providers.ManyReaders,
			providers.ReadOnlyVolume, providers.VolumeSubPath, providers.VolumeAtSeveralPaths)
	}
	return capabilities
}

func (p *provider) folder(ref providers.Ref) folder {
	return folder(filepath.Join(p.root, "local-"+string(ref.Claim)))
}

// Launch returns once the supervisor has started the command, has failed to, or is in a long pull.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	if len(workload.Command) == 0 && p.containers.Runtime == "" {
		return providers.Instance{}, &providers.Refusal{Kind: providers.BadWorkload, Message: "local runs no image, so it needs a command"}
	}

	started, err := p.spawn(ref, workload)
	if err != nil {
		return providers.Instance{}, err
	}
	if started != nil {
		defer started.Close()
		stop := context.AfterFunc(ctx, func() { _ = started.Close() })
		defer stop()
		_, _ = io.Copy(io.Discard, started)
	}
	return p.folder(ref).instance()
}

// spawn starts the supervisor unless the instance exists. It returns a pipe that
// reaches EOF once the command has been started, or nil if the instance exists.
func (p *provider) spawn(ref providers.Ref, workload providers.Workload) (*os.File, error) {
	p.spawning.Lock()
	defer p.spawning.Unlock()

	dir := p.folder(ref)
	if _, err := dir.instance(); !errors.Is(err, providers.ErrNotFound) {
		return nil, err
	}

	volumes, err := p.bindsOf(workload.Mounts)
	if err != nil {
		return nil, err
	}

	ref.ID = filepath.Base(string(dir))
	queued := providers.Instance{Ref: ref, State: providers.Queued, CreatedAt: p.clock.Now()}
	if workload.Agent != nil {
		queued.Agent.KeyGeneration = workload.Agent.KeyGeneration
	}
	control, err := dir.create(queued, processOf(workload, p.containers, volumes))
	if err != nil {
		return nil, err
	}
	defer control.Close()

	started, startedWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer startedWriter.Close()

	args := slices.Concat(p.supervisor[1:], []string{string(dir)})
	cmd := exec.Command(p.supervisor[0], args...) //nolint:noctx // The supervisor must outlive the call.
	// A pull may need a proxy or a CA. The Pod gets none of these.
	for _, name := range []string{"PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	cmd.ExtraFiles = []*os.File{control, startedWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the supervisor: %w", err), started.Close())
	}
	go func() { _ = cmd.Wait() }()
	return started, nil
}

func (p *provider) Get(_ context.Context, ref providers.Ref) (providers.Instance, error) {
	return p.folder(ref).instance()
}

func (p *provider) List(_ context.Context, install string) ([]providers.Instance, error) {
	entries, err := os.ReadDir(p.root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	var list []providers.Instance
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		instance, err := folder(filepath.Join(p.root, entry.Name())).instance()
		if errors.Is(err, providers.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if install == "" || instance.Install == install {
			list = append(list, instance)
		}
	}
	return list, nil
}

// Terminate sends the grace period to the supervisor. If the supervisor is gone, the instance has already ended.
func (p *provider) Terminate(_ context.Context, ref providers.Ref, grace time.Duration) error {
	control, err := p.folder(ref).dial()
	if control == nil {
		return err
	}
	defer control.Close()

	_, err = fmt.Fprintln(control, grace)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// Forget deletes the folder of an instance that has ended.
func (p *provider) Forget(_ context.Context, ref providers.Ref) error {
	dir := p.folder(ref)
	if instance, err := dir.instance(); err == nil && instance.State != providers.Ended {
		return fmt.Errorf("%s has not ended", instance.ID)
	}
	return os.RemoveAll(string(dir))
}
