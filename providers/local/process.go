package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/nebula-gitops/nebula/providers"
)

// process is the part of a workload that local can honour.
type process struct {
	Args []string
	// Env is bytes because JSON would mangle a value that is not UTF-8.
	Env [][]byte
	Dir string
}

func processOf(workload providers.Workload) process {
	env := [][]byte{[]byte("PATH=" + os.Getenv("PATH"))}
	for _, variable := range workload.Env {
		env = append(env, []byte(variable.Name+"="+variable.Value))
	}
	return process{
		Args: slices.Concat(workload.Command, workload.Args),
		Env:  env,
		Dir:  workload.WorkingDir,
	}
}

// command prepares args to run in the instance's environment and folder.
func (p process) command(ctx context.Context, f folder, args []string) *exec.Cmd {
	var env []string
	var path string
	for _, v := range p.Env {
		env = append(env, string(v))
		if value, ok := strings.CutPrefix(string(v), "PATH="); ok {
			path = value
		}
	}

	cmd := exec.CommandContext(ctx, lookPath(args[0], path), args[1:]...)
	cmd.Args[0] = args[0]
	cmd.Env = env
	cmd.Dir = p.Dir
	if !filepath.IsAbs(p.Dir) {
		cmd.Dir = filepath.Join(f.path(workDir), p.Dir)
	}
	return cmd
}

// lookPath searches the Pod's PATH, because os/exec would search only this process's.
func lookPath(name, path string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found
		}
	}
	return name
}

// exitCode reports death by a signal as 128 plus the signal's number, as a container runtime does.
func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// group is a process group that stands in for a container. Its leader is a shell
// that kills the whole group when a pipe from this process closes. So nothing in the
// group outlives this process, even if this process is killed.
type group struct {
	leader *exec.Cmd
	kill   func()
}

func newGroup() (*group, error) {
	const script = "trap '' HUP INT TERM; read _; kill -s KILL 0"
	leader := exec.Command("/bin/sh", "-c", script) //nolint:noctx // The leader ends with its pipe.
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}

	kill := sync.OnceFunc(func() {
		_ = pipe.Close()
		_ = leader.Wait()
	})
	return &group{leader: leader, kill: kill}, nil
}

func (g *group) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	return cmd.Start()
}
