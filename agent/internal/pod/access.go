package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// runs returns a container's latest run and the one before, as far as there have been any.
func (p *Pod) runs(name string) []*run {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.containers, func(c *container) bool { return c.name == name })
	if at < 0 {
		return nil
	}
	c := p.containers[at]
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc([]*run{c.latest, c.previous}, func(r *run) bool { return r == nil })
}

// Log returns the output of one of a container's last two runs.
func (p *Pod) Log(container string, restartCount int32) (*output.Log, error) {
	for _, r := range p.runs(container) {
		if r.restartCount == restartCount {
			return r.log, nil
		}
	}
	return nil, fmt.Errorf("the machine has no output of that run of container %s", container)
}

// Session is a client's hold on a command: its own, or the container's.
type Session struct {
	command *process.Process
	// stdin is nil if the client's input goes nowhere.
	stdin io.WriteCloser
	// keepStdin leaves the container's input open for the next client.
	keepStdin bool
	// Wait returns the exit code once all output has been passed on, or an error if the client is gone first.
	Wait func(context.Context) (int32, error)
}

// Open starts a command beside a container, or attaches to the container's own.
func (p *Pod) Open(request protocol.Session, stdout, stderr io.Writer) (*Session, error) {
	runs := p.runs(request.Container)
	if len(runs) == 0 {
		return nil, errNotRunning
	}
	if len(request.Command) == 0 {
		return runs[0].attach(request, stdout, stderr)
	}

	command, err := runs[0].startBeside(request.Command, request.Terminal, process.Stdio{Stdin: request.Stdin, Stdout: stdout, Stderr: stderr})
	if err != nil {
		return nil, err
	}
	wait := func(ctx context.Context) (int32, error) {
		// A command with no terminal outlives its client, as a lost link must kill nothing.
		defer context.AfterFunc(ctx, command.HangUp)()
		return command.Wait(), ctx.Err()
	}
	return &Session{command: command, stdin: command.Stdin(), Wait: wait}, nil
}

func (r *run) attach(request protocol.Session, stdout, stderr io.Writer) (*Session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.commands == nil {
		return nil, errNotRunning
	}
	session := &Session{command: r.commands[0], keepStdin: !r.spec.StdinOnce}
	if request.Stdin {
		session.stdin = session.command.Stdin()
	}

	outListener := r.stdout.Join()
	errListener := r.stderr.Join()
	session.Wait = func(ctx context.Context) (int32, error) {
		errCopied := make(chan error, 1)
		go func() { errCopied <- errListener.CopyTo(ctx, stderr) }()
		return 0, errors.Join(outListener.CopyTo(ctx, stdout), <-errCopied)
	}
	return session, nil
}

// Feed copies the client's input to the command, until it ends.
func (s *Session) Feed(input io.Reader) {
	if s.stdin == nil {
		return
	}
	_, _ = io.Copy(s.stdin, input)
	if !s.keepStdin {
		_ = s.stdin.Close()
	}
}

// Resize sets the size of the command's terminal, if it has one.
func (s *Session) Resize(size protocol.Size) { s.command.Resize(size) }

// Usage measures the containers that run.
func (p *Pod) Usage() protocol.Usage {
	status, _ := p.board.read()
	tree := process.ReadTree()
	var usage protocol.Usage
	for _, container := range status.Containers {
		if container.State == protocol.Running {
			usage.Containers = append(usage.Containers, p.runs(container.Name)[0].usage(tree))
		}
	}
	return usage
}

func (r *run) usage(tree process.Tree) protocol.ContainerUsage {
	r.mu.Lock()
	defer r.mu.Unlock()
	cpu, memoryBytes := tree.Usage(r.commands, r.process.Score)
	r.cpu = max(r.cpu, cpu)
	return protocol.ContainerUsage{Name: r.name, StartedAt: r.startedAt, CPU: r.cpu, MemoryBytes: memoryBytes}
}
