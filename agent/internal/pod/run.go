package pod

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// minGrace is the least time between the stop signal and SIGKILL, as on a kubelet.
const minGrace = 2 * time.Second

var errNotRunning = errors.New("the container is not running")

// run is one run of a container.
type run struct {
	*container
	spec         protocol.Container
	process      process.Spec
	grace        time.Duration
	restartCount int32
	startedAt    time.Time
	// mendsAtStart lets the run tell that a volume's link was gone at some time since.
	mendsAtStart int

	log    *output.Log
	stdout output.Audience
	stderr output.Audience

	mu sync.Mutex
	// commands has the container's own command first, and then those that run beside it. It is nil unless the run is live.
	commands []*process.Process
	// cpu is the most that was ever measured, as the figure must not fall when a command ends.
	cpu time.Duration
}

// newRun makes a run the container's latest, and drops the output of all but the one before.
func (c *container) newRun(pod *protocol.Pod, restartCount int32, last *protocol.Exit) *run {
	spec := pod.Containers[c.index]
	r := &run{
		container:    c,
		spec:         spec,
		process:      c.pod.processOf(spec, c.index, pod.Hostname),
		grace:        pod.Grace,
		restartCount: restartCount,
		startedAt:    time.Now(),
		log:          output.NewLog(filepath.Join(c.pod.root, protocol.Dir)),
	}
	c.mu.Lock()
	if c.previous != nil {
		c.previous.log.Discard()
	}
	c.previous = c.latest
	c.latest = r
	c.mu.Unlock()

	c.edit(func(status *protocol.ContainerStatus) { *status = c.waiting(restartCount, last) })
	return r
}

// execute returns once the run's processes are all gone.
func (r *run) execute() protocol.Exit {
	defer r.log.Close()
	defer r.stdout.Close()
	defer r.stderr.Close()
	stdout := r.newStream(&r.stdout)
	stderr := r.newStream(&r.stderr)
	oomKills := process.OOMKills()

	exit := protocol.Exit{StartedAt: r.startedAt}
	main, err := r.startMain(process.Stdio{Stdin: r.spec.Stdin, Stdout: stdout, Stderr: stderr})
	if err != nil {
		exit.Code = protocol.StartErrorCode
		exit.StartError = true
		exit.Message = r.pod.cutMessage(err.Error())
		exit.FinishedAt = time.Now()
		return exit
	}

	exit.Interrupted = r.supervise(main)
	r.killAll()
	exit.Code = main.Wait()
	exit.FinishedAt = time.Now()
	exit.OOMKilled = exit.Code == 128+int32(syscall.SIGKILL) && process.OOMKills() > oomKills
	stdout.Flush()
	stderr.Flush()
	exit.Message = r.takeMessage(exit.Code)
	r.flush(&exit)
	return exit
}

// flush fails a run whose files may be lost, so that no Job counts it as done.
func (r *run) flush(exit *protocol.Exit) {
	// This is EX_IOERR of sysexits.h.
	const ioError = 74
	err := r.pod.volumes.Flush(r.mendsAtStart)
	if err == nil {
		return
	}
	r.pod.board.warn(protocol.FailedMount, "Container %s has ended, and %v", r.name, err)
	exit.Code = cmp.Or(exit.Code, ioError)
	exit.Message = r.pod.cutMessage(err.Error())
}

// guardLinks ends a run that writes past its volume, before it has done much work for nothing.
func (r *run) guardLinks(live context.Context, main *process.Process) {
	for r.pod.volumes.HasLinks() && sleep(live, time.Second) == nil {
		if r.pod.volumes.CheckLinks(r.mendsAtStart) != nil {
			main.Signal(syscall.SIGKILL)
		}
	}
}

func (r *run) newStream(audience *output.Audience) *output.Stream {
	return &output.Stream{Log: r.log, Console: r.pod.console, Mark: protocol.CopyMark(r.name, r.restartCount), Audience: audience}
}

func (r *run) startMain(stdio process.Stdio) (*process.Process, error) {
	r.pod.mu.Lock()
	mounts := r.pod.mounts
	r.pod.mu.Unlock()
	if err := r.pod.volumes.Arrange(mounts, r.spec.Mounts); err != nil {
		return nil, err
	}
	r.mendsAtStart = r.pod.volumes.Mends()
	r.prepareMessage()

	r.mu.Lock()
	defer r.mu.Unlock()
	main, err := process.Start(r.process, stdio)
	if err == nil {
		r.commands = []*process.Process{main}
	}
	return main, err
}

// supervise returns once the container's own command has exited, or must be killed. It reports whether the command was told to stop.
func (r *run) supervise(main *process.Process) bool {
	live, end := context.WithCancel(context.Background())
	var checks sync.WaitGroup
	defer checks.Wait()
	defer end()
	go func() {
		<-main.Exited()
		end()
	}()

	// failed takes the grace period with which a hook or a probe ends the run.
	failed := make(chan time.Duration, 1)
	checks.Go(func() { r.check(live, failed) })
	checks.Go(func() { r.guardLinks(live, main) })
	select {
	case <-live.Done():
		return false
	case grace := <-failed:
		overdue, cancel := context.WithTimeout(r.pod.overdue, grace)
		defer cancel()
		r.stop(live, overdue, main)
	case <-r.pod.stopping.Done():
		r.stop(live, r.pod.overdue, main)
	}
	return true
}

// stop runs the preStop hook and sends the stop signal. It returns once the command has exited, or is overdue.
func (r *run) stop(live, overdue context.Context, main *process.Process) {
	inTime, cancel := context.WithCancel(live)
	defer cancel()
	defer context.AfterFunc(overdue, cancel)()

	if hook := r.spec.PreStop; hook != nil {
		if err := r.hook(inTime, *hook); err != nil && inTime.Err() == nil {
			r.pod.board.warn(protocol.FailedPreStopHook, "PreStopHook of container %s failed: %v", r.name, err)
		}
	}
	if r.role == protocol.Sidecar && r.pod.stopping.Err() != nil {
		select {
		case <-r.turn:
		case <-inTime.Done():
		}
	}

	main.Signal(r.pod.stopSignalOf(r.spec))
	leastWait := time.After(minGrace)
	<-inTime.Done()
	select {
	case <-live.Done():
	case <-leastWait:
	}
}

// startBeside starts a command with the container's user, variables and folder. It ends with the run at the latest.
func (r *run) startBeside(args []string, terminal bool, stdio process.Stdio) (*process.Process, error) {
	spec := r.process
	spec.Args = args
	spec.Terminal = terminal
	if terminal {
		spec.Env = protocol.Override([]string{"TERM=xterm"}, spec.Env...)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.commands == nil {
		return nil, errNotRunning
	}
	command, err := process.Start(spec, stdio)
	if err != nil {
		return nil, err
	}
	r.commands = append(r.commands, command)
	go func() {
		<-command.Gone()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.commands = slices.DeleteFunc(r.commands, func(other *process.Process) bool { return other == command })
	}()
	return command, nil
}

func (r *run) killAll() {
	r.mu.Lock()
	commands := r.commands
	r.commands = nil
	r.mu.Unlock()
	for _, command := range commands {
		command.Kill()
	}
	r.process.Score.KillStrays()
}
