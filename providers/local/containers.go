package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
)

// The variables that turn local into a container backend.
const (
	RuntimeVariable = "NEBULA_LOCAL_RUNTIME"
	AddressVariable = "NEBULA_LOCAL_ADDRESS"
)

// Containers says how local runs images. With the zero value it runs processes.
type Containers struct {
	Runtime container.Runtime
	// Address is where each agent's port is published.
	Address string
	// Agent is the path of nebula-agent, which is also each container's init.
	Agent string
}

// ContainersFromEnv reads the two variables. It leaves Agent to the caller.
func ContainersFromEnv() (Containers, error) {
	c := Containers{Runtime: container.Runtime(os.Getenv(RuntimeVariable)), Address: cmp.Or(os.Getenv(AddressVariable), "127.0.0.1")}
	if c.Runtime == "" {
		return Containers{}, nil
	}
	if name := c.Runtime.Name(); name != container.Runc && name != container.Runsc {
		return Containers{}, fmt.Errorf("%s is %q: use %s or %s", RuntimeVariable, c.Runtime, container.Runc, container.Runsc)
	}
	if address, err := netip.ParseAddr(c.Address); err != nil || address.IsUnspecified() {
		return Containers{}, fmt.Errorf("%s is %q: use one of this host's IP addresses", AddressVariable, c.Address)
	}
	return c, nil
}

// Check reports why this host cannot run the containers.
func (c Containers) Check() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New(RuntimeVariable + " needs root on Linux")
	}
	if _, err := exec.LookPath(string(c.Runtime)); err != nil {
		return fmt.Errorf("%s: %w", RuntimeVariable, err)
	}
	return nil
}

// containerPart is the part of a workload that only a runtime can honour.
type containerPart struct {
	Containers
	Image    string
	Registry *providers.RegistryLogin
	// MemoryBytes is zero if there is no limit.
	MemoryBytes int64
	// Launch is nil on the direct path.
	Launch  *providers.AgentLaunch
	Volumes []container.Bind
}

// commandLine returns a command of the runtime's, whose state for an instance is in that instance's folder.
func (c Containers) commandLine(f folder, args ...string) []string {
	return c.Runtime.CommandLine(f.path(runtimeDir), args...)
}

func (c Containers) command(ctx context.Context, f folder, args ...string) *exec.Cmd {
	line := c.commandLine(f, args...)
	return exec.CommandContext(ctx, line[0], line[1:]...)
}

func (f folder) containerID() string { return filepath.Base(string(f)) }
