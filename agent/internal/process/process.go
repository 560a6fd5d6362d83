// Package process runs a container's commands. Each gets a reaper: a copy of this program that starts the
// command with its user and capabilities, adopts its descendants, and kills them all when it is let go.
// The agent's own death lets every reaper go, so nothing outlives the agent.
package process

import (
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
)

// ReaperCommand is the argument with which this program must call Reap.
const ReaperCommand = "reap"

// killedCode is the exit code of a command that SIGKILL has ended.
const killedCode = 128 + int32(syscall.SIGKILL)

// Spec is a command, and what it runs as.
type Spec struct {
	Args protocol.Words
	// Env gets the user's HOME if it has none.
	Env protocol.Words
	Dir string
	// ImageUser is the image's USER, which Security overrides.
	ImageUser string
	Security  protocol.Security
	Terminal  bool
	Score     Score
}

// report is a message from a reaper: first whether its command has started, and then its exit code.
type report struct {
	Error string
	Code  int32
}

// Process is a command that has started.
type Process struct {
	reaper *exec.Cmd
	// control carries signals to the reaper, and reports from it.
	control *os.File
	streams *streams

	code   int32
	exited chan struct{}
	gone   chan struct{}
}

// reapers has this process's own children. Any other child is an orphan, whose reaper was killed.
var reapers = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// Start returns once the command runs. Its error never quotes the command, which may come from a Secret.
func Start(spec Spec, stdio Stdio) (*Process, error) {
	// If a reaper is killed, its orphans come to this process.
	adopts()
	p := &Process{exited: make(chan struct{}), gone: make(chan struct{})}
	var err error
	p.streams, err = openStreams(spec, stdio)
	if err != nil {
		return nil, err
	}
	err = p.startReaper()
	p.streams.handOver(p.exited)
	if err != nil {
		close(p.exited)
		return nil, err
	}

	err = p.startCommand(spec)
	go p.await()
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func (p *Process) startReaper() error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	p.control = os.NewFile(uintptr(pair[0]), "control")
	theirs := os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()

	p.reaper = &exec.Cmd{
		// This path works even if the workload has deleted the program.
		Path:        "/proc/self/exe",
		Args:        []string{os.Args[0], ReaperCommand},
		Env:         []string{"GOMAXPROCS=1"},
		Stdin:       p.streams.theirs[0],
		Stdout:      p.streams.theirs[1],
		Stderr:      p.streams.theirs[2],
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	reapers.Lock()
	defer reapers.Unlock()
	if err := p.reaper.Start(); err != nil {
		return errors.Join(err, p.control.Close())
	}
	reapers.pids[p.reaper.Process.Pid] = true
	return nil
}

func (p *Process) startCommand(spec Spec) error {
	if err := protocol.Write(p.control, spec); err != nil {
		return err
	}
	started, err := protocol.Read[report](p.control, protocol.MaxReply)
	if err == nil && started.Error != "" {
		return errors.New(started.Error)
	}
	// A reaper that died without a word may have started the command, which then counts as killed.
	return nil
}

func (p *Process) await() {
	p.code = killedCode
	if exit, err := protocol.Read[report](p.control, protocol.MaxReply); err == nil {
		p.code = exit.Code
	}
	close(p.exited)

	err := p.reaper.Wait()
	_ = p.control.Close()
	reapers.Lock()
	defer reapers.Unlock()
	delete(reapers.pids, p.reaper.Process.Pid)
	if err != nil {
		reap.KillChildren(slices.Collect(maps.Keys(reapers.pids))...)
	}
	close(p.gone)
}

// Exited is closed once the command itself has exited. Its descendants may live on.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Gone is closed once the command and all its descendants have exited.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// Wait returns the command's exit code, once its output has been passed on.
func (p *Process) Wait() int32 {
	<-p.exited
	p.streams.copying.Wait()
	return p.code
}

// Signal sends a signal to the command alone.
func (p *Process) Signal(signal syscall.Signal) {
	// The write fails only if the command is gone.
	_ = protocol.Write(p.control, signal)
}

// Kill returns once the command and all its descendants are gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	// The workload may have stopped its reaper.
	_ = p.reaper.Process.Signal(syscall.SIGCONT)
	<-p.gone
}

// Stdin is the command's input. It is nil unless Stdio asked for one.
func (p *Process) Stdin() io.WriteCloser { return p.streams.stdin }
