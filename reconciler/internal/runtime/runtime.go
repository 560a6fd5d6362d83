// Package runtime is the manager's view of the containers on a machine: their
// states, their output, and commands that run beside them.
package runtime

import (
	"context"
	"io"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// Runtime reaches the containers on a machine.
type Runtime interface {
	// Logs returns a container's output, or ErrNoLogs.
	Logs(ctx context.Context, container Container, options LogOptions) (io.ReadCloser, error)
	// Exec runs a command beside a container, and returns its exit code. With no Args it attaches to the container's own.
	Exec(ctx context.Context, container Container, command Command) (int, error)
	// Forward connects a client to one of the machine's ports.
	Forward(ctx context.Context, machine providers.Ref, port int32, client io.ReadWriter) error
}

// Runtimes are the two ways in which one provider's machines run a Pod.
type Runtimes struct {
	Direct Direct
	Agent  Agent
}

// Of returns the runtime of a claim's machine.
func (r Runtimes) Of(claim *v1alpha1.NodeClaim) Runtime {
	if claim.Spec.Agent != nil {
		return r.Agent
	}
	return r.Direct
}

// Container is one run of one of a Pod's containers.
type Container struct {
	// Machine is the instance that the container is on.
	Machine providers.Ref
	// Name is empty if the Pod is gone.
	Name         string
	RestartCount int32
}

// LogOptions selects a container's output. Only the agent knows when each line was printed.
type LogOptions struct {
	providers.LogOptions
	Since      time.Time
	Timestamps bool
}

func (o LogOptions) needTimes() bool { return o.Timestamps || !o.Since.IsZero() }

// Command is what to run beside a container.
type Command struct {
	providers.Command
	// Terminal means that the caller asks for a TTY, whose sizes come on Sizes.
	Terminal bool
	Sizes    <-chan protocol.Size
}
