package host

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/internal/container"
)

// AnyPort is the address of a published port that the system chooses.
const AnyPort = "127.0.0.1:0"

// Engine starts one cloud's containers. The zero value runs them as processes, with no image and no need for root.
type Engine struct {
	Containers
	// Storage has the cloud's volumes.
	Storage Storage

	mu       sync.Mutex
	networks []*Network
	fault    Fault
}

// Containers makes an engine run real containers, which needs root.
type Containers struct {
	// Runtime is the cloud's own.
	Runtime container.Runtime
	// Init is the path of nebula-agent, which stands for the cloud's init.
	Init string
	// Internet has the addresses on this host's loopback that a container can reach.
	Internet []string
}

// Spec is a container as a cloud is asked for it.
type Spec struct {
	container.Spec
	Image string
	// Dir is the machine's own folder. As a process, the container has that for its root and its working directory.
	Dir string
	// User and WorkingDir replace the image's, unless they are empty.
	User       string
	WorkingDir string
	// Volumes are those that the workload itself sees. A process gets each as a link under Dir, and can write to any.
	Volumes []container.Bind
	// HasAgent means that the agent's port is published.
	HasAgent bool
	// OpenStdin gives the container a standard input that stays open.
	OpenStdin bool
	Stdout    io.Writer
	Stderr    io.Writer
}

// Container is one start of a container.
type Container struct {
	// Stdin is nil unless the spec has asked for it.
	Stdin io.WriteCloser

	cmd *exec.Cmd
	driver
	// exited is closed once the code is set, and all output has been written.
	exited chan struct{}
	code   int32
}

// driver is what differs between a process and a real container.
type driver interface {
	// DialAgent connects to the agent's port.
	DialAgent() (net.Conn, error)
	signal(sent syscall.Signal)
	cleanUp()
}

// Start returns once the container's first process runs.
func (e *Engine) Start(spec Spec) (*Container, error) {
	prepare := asProcess
	if e.Runtime != "" {
		prepare = e.asContainer
	}
	cmd, driver, err := prepare(spec)
	if err != nil {
		return nil, err
	}

	c := &Container{cmd: cmd, driver: driver, exited: make(chan struct{})}
	cmd.Stdout = spec.Stdout
	cmd.Stderr = spec.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if spec.OpenStdin && cmd.Stdin == nil {
		c.Stdin, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		driver.cleanUp()
		return nil, err
	}

	go func() {
		_ = cmd.Wait()
		c.code = reap.ExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus))
		driver.cleanUp()
		close(c.exited)
	}()
	return c, nil
}

// Wait returns the exit code.
func (c *Container) Wait() int32 {
	<-c.exited
	return c.code
}

// Signal sends the container's first process a signal, and reports whether it still ran. A nil container does not.
func (c *Container) Signal(sent syscall.Signal) bool {
	if c == nil {
		return false
	}
	select {
	case <-c.exited:
		return false
	default:
		c.signal(sent)
		return true
	}
}

// Kill ends all that runs in the container. It does not wait.
func (c *Container) Kill() { c.Signal(syscall.SIGKILL) }

// KillAgent kills only the agent, as a workload or the kernel might, and reports whether there was one. It finds none in a sandbox.
func (c *Container) KillAgent() bool {
	if !c.Signal(0) {
		return false
	}
	for _, pid := range descendants(c.cmd.Process.Pid) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if args := strings.Split(string(line), "\x00"); len(args) > 1 && args[1] == "serve" {
			return syscall.Kill(pid, syscall.SIGKILL) == nil
		}
	}
	return false
}

// Publish opens a port that leads to a machine's agent.
func (e *Engine) Publish(address string, dial func() (net.Conn, error)) (*Network, error) {
	network, err := newNetwork(address, "", dial)
	if err != nil {
		return nil, err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	network.Fail(e.fault)
	e.networks = append(e.networks, network)
	return network, nil
}

// Fail sets the fault of every published port, also of those to come.
func (e *Engine) Fail(fault Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fault = fault
	for _, network := range e.networks {
		network.Fail(fault)
	}
}

// Networks returns every port that was ever published.
func (e *Engine) Networks() []*Network {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.networks)
}

// Inspect returns an image's config. For processes, every image has the entrypoint echo.
func (e *Engine) Inspect(image string) (v1.Config, error) {
	if e.Runtime == "" {
		return v1.Config{Entrypoint: []string{"echo"}, Cmd: []string{"default"}}, nil
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return v1.Config{}, err
	}
	found, err := remote.Image(reference)
	if err != nil {
		return v1.Config{}, err
	}
	file, err := found.ConfigFile()
	if err != nil {
		return v1.Config{}, err
	}
	return file.Config, nil
}
