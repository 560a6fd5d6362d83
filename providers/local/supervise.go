package local

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

// Descriptors that spawn hands to the supervisor.
const (
	controlFD = 3
	startedFD = 4
)

// startErrorCode is what container runtimes report for a command that cannot start.
const startErrorCode = 128

// Supervise runs the command of the instance in dir, and records how it ended.
// It must be all that its process does. The command is killed if the context ends.
func Supervise(ctx context.Context, dir string, clock clock.WithDelayedExecution) error {
	syscall.CloseOnExec(controlFD)
	syscall.CloseOnExec(startedFD)
	control := os.NewFile(controlFD, "control")
	defer control.Close()
	started := os.NewFile(startedFD, "started")
	defer started.Close()

	f := folder(dir)
	defer os.Remove(f.path(processFile))
	instance, err := load[providers.Instance](f, recordFile)
	if err != nil {
		return err
	}
	main, err := load[process](f, processFile)
	if err != nil {
		return err
	}
	output, err := os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer output.Close()

	if err := adoptOrphans(); err != nil {
		return err
	}
	group, err := newGroup()
	if err != nil {
		return err
	}

	// The start is recorded first, so that a command never runs without a record.
	instance.State = providers.Running
	instance.StartedAt = clock.Now()
	if err := save(f, recordFile, instance); err != nil {
		return err
	}

	cmd := main.command(ctx, f, main.Args)
	cmd.Stdout = output
	cmd.Stderr = output
	if err := group.start(cmd); err != nil {
		// The message has only the root cause, because the command's name may come from a Secret.
		instance.Message = "cannot start the command in its working directory: " + rootCause(err).Error()
		instance.Cause = providers.CauseStartError
		instance.ExitCode = new(int32(startErrorCode))
	} else {
		_ = started.Close()
		instance.Cause = await(ctx, cmd, control, clock)
		instance.ExitCode = new(int32(exitCode(cmd.ProcessState)))
	}

	group.kill()
	killOrphans()
	instance.State = providers.Ended
	instance.EndedAt = clock.Now()
	return save(f, recordFile, instance)
}

// await waits for the command. Each line on control is a request to stop, with a grace period.
// The first request sends SIGTERM, and the first grace period to run out sends SIGKILL.
func await(ctx context.Context, cmd *exec.Cmd, control io.Reader, clock clock.WithDelayedExecution) providers.Cause {
	var stopping atomic.Bool
	go func() {
		lines := bufio.NewScanner(control)
		for lines.Scan() {
			grace, _ := time.ParseDuration(lines.Text())
			alreadyStopping := stopping.Swap(true)
			if !alreadyStopping && grace > 0 {
				_ = cmd.Process.Signal(syscall.SIGTERM)
			}
			clock.AfterFunc(grace, func() { _ = cmd.Process.Kill() })
		}
	}()

	_ = cmd.Wait()
	if stopping.Load() || ctx.Err() != nil {
		return providers.CauseTerminated
	}
	return providers.CauseExit
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
