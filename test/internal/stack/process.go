package stack

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that the stack has started.
type Process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	// done is closed when the program has exited.
	done chan struct{}
}

// Command prepares a program to run in the stack's folder. Its environment keeps it away
// from the user's own kubeconfig, Git configuration and cloud credentials.
func (s *Stack) Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	return s.commandWithEnv(ctx, s.Env, path, args)
}

func (s *Stack) commandWithEnv(ctx context.Context, env map[string]string, path string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + s.Dir,
		"KUBECONFIG=" + s.Kubeconfig,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0",
	}
	if testing.Testing() && path == s.Tool(filepath.Base(path)) {
		// Tests run many of these at once. With one thread and fewer collections, each takes about a fifth less CPU.
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1", "GOGC=400")
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Run runs a program to its end, and returns its standard output. An error includes its standard error.
func (s *Stack) Run(ctx context.Context, path string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := s.Command(ctx, path, args...)
	cmd.Stderr = &stderr

	stdout, err := cmd.Output()
	if err != nil {
		return string(stdout), fmt.Errorf("%s: %w: %s", filepath.Base(path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), nil
}

// Start runs a program in the background, until it or the stack is stopped, or this process dies.
func (s *Stack) Start(ctx context.Context, path string, args ...string) (*Process, error) {
	return s.startWithEnv(ctx, s.Env, path, args)
}

func (s *Stack) startWithEnv(ctx context.Context, env map[string]string, path string, args []string) (*Process, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w: `make test` and `make demo` put it there", err)
	}
	name := filepath.Base(path)
	logFile, err := os.CreateTemp(s.Dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer logFile.Close()

	cmd := s.commandWithEnv(context.WithoutCancel(ctx), env, path, args)
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	// A process group of its own keeps Ctrl-C from the program, and lets Kill reach its children.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	process := &Process{
		name:    name,
		logPath: logFile.Name(),
		cmd:     cmd,
		done:    make(chan struct{}),
	}
	go func() {
		_ = cmd.Wait()
		close(process.done)
	}()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, process)
	return process, nil
}

// PID returns the process's id.
func (p *Process) PID() int {
	return p.cmd.Process.Pid
}

// MiB returns a field of the process's /proc/PID/status, such as VmHWM.
func (p *Process) MiB(field string) float64 { return MiB(p.PID(), field) }

// MiB is Process.MiB for any process. It is 0 for one that has ended.
func MiB(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return Sum(strings.ReplaceAll(string(status), " kB", ""), field+":") / 1024
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Kill sends SIGKILL to the process and its children, and returns once the process is gone.
func (p *Process) Kill() {
	if !p.Running() {
		return
	}
	_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
	<-p.done
}

// Interrupt sends SIGTERM, as a kubelet would, and returns the exit code.
func (p *Process) Interrupt() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	return p.ExitCode()
}

// ExitCode waits for the process to exit. The code is -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Output returns all that the process has written.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.logPath)
	return string(output)
}

// Tail returns the last lines of Output, without the lines that a manager logs as it starts its controllers.
func (p *Process) Tail() string {
	const length = 30

	lines := strings.Split(p.Output(), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, `"Starting `)
	})
	return strings.Join(lines[max(0, len(lines)-length):], "\n")
}

// CPU returns the CPU time that the stack's running programs have used, by program name.
func (s *Stack) CPU() map[string]time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()

	used := map[string]time.Duration{}
	for _, process := range s.processes {
		used[process.name] += process.cpuTime()
	}
	return used
}

// cpuTime returns zero for a process that has exited.
func (p *Process) cpuTime() time.Duration {
	// These are the places of utime and stime in /proc/PID/stat, and their unit.
	const (
		userField   = 13
		systemField = 14
		tick        = 10 * time.Millisecond
	)

	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	fields := strings.Fields(string(stat))
	if len(fields) <= systemField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * tick
}
