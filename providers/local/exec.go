package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula-gitops/nebula/providers"
)

// Exec runs a command in the environment and working directory of the instance's main process.
func (p *provider) Exec(ctx context.Context, ref providers.Ref, command providers.Command) (int, error) {
	dir := p.folder(ref)
	instance, err := dir.instance()
	if err != nil {
		return 0, err
	}
	main, err := load[process](dir, processFile)
	if instance.State != providers.Running || errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%s is not running", instance.ID)
	}
	if err != nil {
		return 0, err
	}

	cmd, err := main.commandBeside(ctx, dir, command.Args)
	if err != nil {
		return 0, err
	}
	cmd.Stdout = command.Stdout
	cmd.Stderr = command.Stderr
	cmd.WaitDelay = time.Second
	if command.Stdin != nil {
		if err := pipeStdin(cmd, command.Stdin); err != nil {
			return 0, err
		}
	}

	group, err := newGroup()
	if err != nil {
		return 0, err
	}
	defer group.kill()
	if err := group.start(cmd); err != nil {
		return 0, err
	}

	// The command ends with the instance, as it would in a container.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		ended := func(context.Context) (bool, error) { return dir.ended(), nil }
		_ = wait.PollUntilContextCancel(ctx, followInterval, false, ended)
		group.kill()
	}()

	_ = cmd.Wait()
	return int(exitCode(cmd.ProcessState)), nil
}

func (p process) commandBeside(ctx context.Context, f folder, args []string) (*exec.Cmd, error) {
	if p.Container == nil {
		return p.command(ctx, f, args), nil
	}
	// The record has the start a moment before the runtime has the container.
	err := wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (bool, error) {
		var state specs.State
		text, _ := p.Container.command(ctx, f, "state", f.containerID()).Output()
		return json.Unmarshal(text, &state) == nil && state.Status == specs.StateRunning || f.ended(), nil
	})
	if err != nil {
		return nil, err
	}
	init, err := initOf(f)
	if err != nil {
		return nil, err
	}
	return p.Container.command(ctx, f, slices.Concat([]string{"exec", f.containerID()}, init, args)...), nil
}

// pipeStdin copies input to the command in the background. With cmd.Stdin set
// instead, Wait would block on a caller who never closes the input.
func pipeStdin(cmd *exec.Cmd, input io.Reader) error {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, input)
		_ = stdin.Close()
	}()
	return nil
}
