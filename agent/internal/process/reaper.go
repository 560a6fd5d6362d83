package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
)

// controlFD is the descriptor that Start hands to a reaper.
const controlFD = 3

// Reap is the whole of a reaper. It returns once its command and all descendants are gone.
func Reap() error {
	syscall.CloseOnExec(controlFD)
	control := os.NewFile(controlFD, "control")
	// Only the agent decides what reaches the command, so a signal to the reaper is caught and dropped.
	signal.Notify(make(chan os.Signal, 1))

	spec, err := protocol.Read[Spec](control, protocol.MaxRequest)
	if err != nil {
		return err
	}
	// The command inherits the score.
	_ = os.WriteFile("/proc/self/oom_score_adj", fmt.Append(nil, spec.Score), 0)
	child, err := startChild(spec)
	if err != nil {
		return protocol.Write(control, report{Error: err.Error()})
	}
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		_ = stream.Close()
	}

	signals := make(chan os.Signal)
	go relaySignals(control, signals)
	// If the agent is gone, relaySignals notices.
	_ = protocol.Write(control, report{})
	child.tend(signals, func(code int32) bool {
		_ = protocol.Write(control, report{Code: code})
		return true
	})
	return nil
}

func relaySignals(control *os.File, signals chan<- os.Signal) {
	for {
		sent, err := protocol.Read[syscall.Signal](control, protocol.MaxReply)
		if err != nil {
			signals <- syscall.SIGKILL
			return
		}
		signals <- sent
	}
}

// Init runs a command as the first process of a container would: it passes signals on, and reaps orphans.
// It returns the command's exit code.
func Init(spec Spec) int32 {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	child, err := startChild(spec)
	if err != nil {
		fmt.Fprintln(os.Stderr, protocol.StartErrorMark+err.Error())
		return protocol.StartErrorCode
	}

	result := killedCode
	child.tend(signals, func(code int32) bool {
		result = code
		return false
	})
	return result
}

// child is the command of a reaper or an init.
type child struct {
	// pid is zero once the command has been waited for, as its id may then be reused.
	pid     int
	changes chan os.Signal
}

func startChild(spec Spec) (*child, error) {
	adopts()
	c := &child{changes: make(chan os.Signal, 1)}
	signal.Notify(c.changes, syscall.SIGCHLD)
	var err error
	c.pid, err = spawn(spec)
	return c, err
}

// tend passes signals on, until no descendant is left. SIGKILL ends them all. So does the command's
// own exit, unless exited says that the others may go on.
func (c *child) tend(signals <-chan os.Signal, exited func(code int32) (goOn bool)) {
	defer reap.KillChildren()
	for {
		select {
		case sent := <-signals:
			if sent == syscall.SIGKILL {
				// A command that has just exited by itself keeps its own code.
				c.collect(exited)
				return
			}
			if c.pid != 0 {
				_ = syscall.Kill(c.pid, sent.(syscall.Signal))
			}
		case <-c.changes:
			if !c.collect(exited) {
				return
			}
		}
	}
}

// collect waits for the children that have exited, and reports whether any may go on.
func (c *child) collect(exited func(code int32) (goOn bool)) bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid == 0:
			return true
		case pid == c.pid:
			c.pid = 0
			if !exited(reap.ExitCode(status)) {
				return false
			}
		}
	}
}
