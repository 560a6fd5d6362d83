package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// ErrNoLogs means that a provider cannot show a container's output.
var ErrNoLogs = errors.New("has no logs")

// getAgent is the way to what the direct path lacks.
const getAgent = "it needs the agent, which a pool with agent: Always gives every Pod"

var errNoTimes = errors.New("this output has no timestamps: use --tail instead of --since or --timestamps; " + getAgent)

// Direct is the runtime in which the provider's own container is the Pod's only one.
// The launch carries the command, so the container starts without a word from the manager.
type Direct struct {
	Provider providers.Provider
}

// Status reads the container's state from the machine's.
func (Direct) Status(instance providers.Instance, container Container) v1alpha1.WorkloadStatus {
	billed := instance.State == providers.Running || instance.Ran || !instance.StartedAt.IsZero()
	over := instance.State == providers.Exited || instance.State == providers.Ended
	switch {
	case !billed || instance.Starting:
		return workloadOf(container, v1alpha1.WorkloadNotStarted, v1alpha1.ContainerWaiting)
	case over:
		return workloadOf(container, v1alpha1.WorkloadFinished, v1alpha1.ContainerTerminated)
	default:
		return workloadOf(container, v1alpha1.WorkloadStarted, v1alpha1.ContainerRunning)
	}
}

func workloadOf(container Container, state v1alpha1.WorkloadState, containerState v1alpha1.ContainerState) v1alpha1.WorkloadStatus {
	workload := v1alpha1.WorkloadStatus{State: state}
	if container.Name != "" {
		workload.Containers = []v1alpha1.ContainerStatus{{
			Name:         container.Name,
			State:        containerState,
			RestartCount: container.RestartCount,
		}}
	}
	return workload
}

// Logs returns the provider's log of the machine.
func (d Direct) Logs(ctx context.Context, container Container, options LogOptions) (io.ReadCloser, error) {
	if options.needTimes() {
		return nil, errNoTimes
	}
	logger, able := d.Provider.(providers.Logger)
	if !able {
		return nil, fmt.Errorf("the provider %s %w", d.Provider.Name(), ErrNoLogs)
	}
	return logger.Logs(ctx, container.Machine, options.LogOptions)
}

// Exec has the provider run the command.
func (d Direct) Exec(ctx context.Context, container Container, command Command) (int, error) {
	if len(command.Args) == 0 {
		return 0, errors.New("kubectl attach does not work for this Pod: " + getAgent)
	}
	executor, able := d.Provider.(providers.Executor)
	if !able {
		return 0, fmt.Errorf("the provider %s has no exec", d.Provider.Name())
	}
	if command.Terminal {
		return 0, fmt.Errorf("the provider %s has no terminal: use -i without -t; %s", d.Provider.Name(), getAgent)
	}
	return executor.Exec(ctx, container.Machine, command.Command)
}

// Forward always fails, as nothing in the machine could take the connection.
func (Direct) Forward(context.Context, providers.Ref, int32, io.ReadWriter) error {
	return errors.New("kubectl port-forward does not work for this Pod: " + getAgent)
}
