// Package container runs an image under runc or runsc, with the limits of a cloud's container: default
// capabilities, and a network that has only loopback. The provider local and the tests' stand-ins for clouds use it.
package container

import "path/filepath"

// Runtime is runc or runsc, by name or by path.
type Runtime string

// The runtimes' names.
const (
	Runc  Runtime = "runc"
	Runsc Runtime = "runsc"
)

// Name is the runtime's, without its folder.
func (r Runtime) Name() Runtime { return Runtime(filepath.Base(string(r))) }

// IsSandbox reports whether the runtime is gVisor.
func (r Runtime) IsSandbox() bool { return r.Name() == Runsc }

// CommandLine returns a command of the runtime's, which keeps its state in a folder.
func (r Runtime) CommandLine(stateDir string, args ...string) []string {
	line := []string{string(r), "--root", stateDir}
	if r.IsSandbox() {
		// NewNetwork says why there is no network. A memory limit would end the whole sandbox, agent and all.
		line = append(line, "--network=none", "--ignore-cgroups")
	}
	return append(line, args...)
}
