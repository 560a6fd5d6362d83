package runtime

import (
	"context"
	"io"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
)

// Agent is the runtime in which the provider's container is the agent, and the agent runs the Pod's.
type Agent struct {
	Provider providers.Provider
	Links    *link.Links
}

// Logs asks the agent.
func (a Agent) Logs(ctx context.Context, container Container, options LogOptions) (io.ReadCloser, error) {
	return a.Links.Of(container.Machine.Claim).Logs(ctx, protocol.LogRequest{
		Container:    container.Name,
		RestartCount: container.RestartCount,
		Tail:         options.Tail,
		Since:        options.Since,
		Timestamps:   options.Timestamps,
		Follow:       options.Follow,
	})
}

// copiedLogs returns what the agent has copied to the provider's log, which outlasts an agent that has died.
func (a Agent) copiedLogs(ctx context.Context, container Container) (io.ReadCloser, error) {
	// The log has every container's output, so more of it is read than is kept of one.
	options := LogOptions{LogOptions: providers.LogOptions{LastBytes: 4 * tailBytes}}
	output, err := Direct{Provider: a.Provider}.Logs(ctx, container, options)
	if err != nil {
		return nil, err
	}
	return filterLines(output, byMark(protocol.CopyMark(container.Name, container.RestartCount))), nil
}

// Exec has the agent run the command, or attach.
func (a Agent) Exec(ctx context.Context, container Container, command Command) (int, error) {
	session := protocol.Session{Container: container.Name, Command: command.Args, Stdin: command.Stdin != nil, Terminal: command.Terminal}
	streams := link.Streams{Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr, Sizes: command.Sizes}
	return a.Links.Of(container.Machine.Claim).Run(ctx, session, streams)
}

// Forward goes through the link.
func (a Agent) Forward(ctx context.Context, machine providers.Ref, port int32, client io.ReadWriter) error {
	return a.Links.Of(machine.Claim).Forward(ctx, port, client)
}
