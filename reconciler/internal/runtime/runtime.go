// Package runtime is the manager's view of the containers on a machine: their
// states, their output, and commands that run beside them.
package runtime

import (
	"context"
	"io"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// Runtime reaches the containers on one provider's machines.
type Runtime interface {
	// Status returns where a container stands on a machine with this record.
	Status(instance providers.Instance, container Container) v1alpha1.WorkloadStatus
	// Logs returns a container's output, or ErrNoLogs.
	Logs(ctx context.Context, container Container, options providers.LogOptions) (io.ReadCloser, error)
	// Exec runs a command beside a container, and returns its exit code.
	Exec(ctx context.Context, container Container, command Command) (int, error)
}

// Container is one run of one of a Pod's containers.
type Container struct {
	// Machine is the instance that the container is on.
	Machine providers.Ref
	// Name is empty if the Pod is gone.
	Name         string
	RestartCount int32
}

// Command is what to run beside a container.
type Command struct {
	providers.Command
	// Terminal means that the caller asks for a TTY.
	Terminal bool
}
