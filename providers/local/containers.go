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
	"slices"

	"github.com/nebula-gitops/nebula/providers"
)

// The variables that turn local into a container backend.
const (
	RuntimeVariable = "NEBULA_LOCAL_RUNTIME"
	AddressVariable = "NEBULA_LOCAL_ADDRESS"
)

const (
	runc  = "runc"
	runsc = "runsc"
)

// Containers says how local runs images. With the zero value it runs processes.
type Containers struct {
	// Runtime is runc or runsc, by name or by path.
	Runtime string
	// Address is where each agent's port is published.
	Address string
	// Agent is the path of nebula-agent, which is also each container's init.
	Agent string
}

// ContainersFromEnv reads the two variables. It leaves Agent to the caller.
func ContainersFromEnv() (Containers, error) {
	c := Containers{Runtime: os.Getenv(RuntimeVariable), Address: cmp.Or(os.Getenv(AddressVariable), "127.0.0.1")}
	if c.Runtime == "" {
		return Containers{}, nil
	}
	if !slices.Contains([]string{runc, runsc}, filepath.Base(c.Runtime)) {
		return Containers{}, fmt.Errorf("%s is %q: use %s or %s", RuntimeVariable, c.Runtime, runc, runsc)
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
	if _, err := exec.LookPath(c.Runtime); err != nil {
		return fmt.Errorf("%s: %w", RuntimeVariable, err)
	}
	return nil
}

// container is the part of a workload that only a runtime can honour.
type container struct {
	Containers
	Image    string
	Registry *providers.RegistryLogin
	// MemoryBytes is zero if there is no limit.
	MemoryBytes int64
	// Launch is nil on the direct path.
	Launch *providers.AgentLaunch
}

// commandLine returns a command of the runtime's, whose state for an instance is in that instance's folder.
func (c Containers) commandLine(f folder, args ...string) []string {
	line := []string{c.Runtime, "--root", f.path(runtimeDir)}
	if c.isSandbox() {
		// newNetwork says why there is no network. A memory limit would end the whole sandbox, agent and all.
		line = append(line, "--network=none", "--ignore-cgroups")
	}
	return append(line, args...)
}

func (c Containers) isSandbox() bool { return filepath.Base(c.Runtime) == runsc }

// usesTunnel reports whether the container's init must let connections in to an agent.
func (c container) usesTunnel() bool { return c.isSandbox() && c.Launch != nil }

func (c Containers) command(ctx context.Context, f folder, args ...string) *exec.Cmd {
	line := c.commandLine(f, args...)
	return exec.CommandContext(ctx, line[0], line[1:]...)
}

func (f folder) containerID() string { return filepath.Base(string(f)) }
