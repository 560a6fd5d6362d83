package local

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/providers"
)

// Descriptors that spawn hands to the supervisor.
const (
	controlFD = 3
	startedFD = 4
)

// supervisor is the process that stands for one instance.
type supervisor struct {
	folder   folder
	clock    clock.WithDelayedExecution
	instance providers.Instance
	main     process
	output   *os.File
	// control has a line for each request to stop, with a grace period.
	control  *os.File
	stopping atomic.Bool
	// release lets Launch return.
	release func()
}

// Supervise runs the command of the instance in dir, and records how it ended.
// It must be all that its process does. The command is killed if the context ends.
func Supervise(ctx context.Context, dir string, clock clock.WithDelayedExecution) error {
	// A second thread would only hand each piece of the published port's traffic back and forth.
	runtime.GOMAXPROCS(1)
	syscall.CloseOnExec(controlFD)
	syscall.CloseOnExec(startedFD)
	started := os.NewFile(startedFD, "started")
	s := &supervisor{
		folder:  folder(dir),
		clock:   clock,
		control: os.NewFile(controlFD, "control"),
		release: sync.OnceFunc(func() { _ = started.Close() }),
	}
	defer s.control.Close()
	defer s.release()
	defer os.Remove(s.folder.path(processFile))
	if err := s.open(); err != nil {
		return err
	}
	defer s.output.Close()

	run := s.runProcess
	if s.main.Container != nil {
		run = s.runContainer
	}
	err := run(ctx)
	reap.KillChildren()
	if s.instance.State == providers.Queued {
		return err
	}
	if err != nil {
		s.recordFailure(err)
	}
	s.instance.State = providers.Ended
	s.instance.EndedAt = clock.Now()
	return s.save()
}

func (s *supervisor) open() error {
	var err error
	s.instance, err = load[providers.Instance](s.folder, recordFile)
	if err != nil {
		return err
	}
	s.main, err = load[process](s.folder, processFile)
	if err != nil {
		return err
	}
	s.output, err = os.OpenFile(s.folder.path(logFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return reap.Adopt()
}

func (s *supervisor) save() error { return save(s.folder, recordFile, s.instance) }

// recordStart comes first, so that nothing ever runs without a record.
func (s *supervisor) recordStart() error {
	running := s.instance
	running.State = providers.Running
	running.StartedAt = s.clock.Now()
	if err := save(s.folder, recordFile, running); err != nil {
		return err
	}
	s.instance = running
	return nil
}

func (s *supervisor) recordFailure(err error) {
	if s.stopping.Load() {
		s.instance.Cause = providers.CauseTerminated
		return
	}
	s.instance.Cause = providers.CauseStartError
	s.instance.Message = err.Error()
	s.instance.ExitCode = new(int32(protocol.StartErrorCode))
}

func (s *supervisor) recordExit(ctx context.Context, code int32) {
	s.instance.ExitCode = &code
	s.instance.Cause = providers.CauseExit
	if s.stopping.Load() || ctx.Err() != nil {
		s.instance.Cause = providers.CauseTerminated
	}
}

// obeyStops calls terminate at the first request to stop, and kill when the first grace period runs out.
func (s *supervisor) obeyStops(terminate, kill func()) {
	go func() {
		lines := bufio.NewScanner(s.control)
		for lines.Scan() {
			grace, _ := time.ParseDuration(lines.Text())
			alreadyStopping := s.stopping.Swap(true)
			if !alreadyStopping && grace > 0 {
				go terminate()
			}
			s.clock.AfterFunc(grace, kill)
		}
	}()
}

func (s *supervisor) runProcess(ctx context.Context) error {
	group, err := newGroup()
	if err != nil {
		return err
	}
	defer group.kill()
	if err := s.recordStart(); err != nil {
		return err
	}

	cmd := s.main.command(ctx, s.folder, slices.Concat(s.main.Command, s.main.Args))
	cmd.Stdout = s.output
	cmd.Stderr = s.output
	if err := group.start(cmd); err != nil {
		// The message has only the root cause, because the command's name may come from a Secret.
		return fmt.Errorf("cannot start the command in its working directory: %w", rootCause(err))
	}
	s.release()
	s.obeyStops(func() { _ = cmd.Process.Signal(syscall.SIGTERM) }, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait()
	s.recordExit(ctx, exitCode(cmd.ProcessState))
	return nil
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
