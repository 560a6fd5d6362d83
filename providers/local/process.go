package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
)

// process is the part of a workload that local can honour.
type process struct {
	Command []string
	Args    []string
	Env     protocol.Words
	Dir     string
	// Container is nil for a plain process.
	Container *containerPart
}

func processOf(workload providers.Workload, containers Containers, volumes []container.Bind) process {
	p := process{Command: workload.Command, Args: workload.Args, Dir: workload.WorkingDir}
	if containers.Runtime == "" {
		p.Env = []string{"PATH=" + os.Getenv("PATH")}
	} else {
		p.Container = &containerPart{
			Containers:  containers,
			Image:       workload.Image,
			Registry:    workload.Registry,
			MemoryBytes: workload.Limits.MemoryBytes,
			Launch:      workload.Agent,
			Volumes:     volumes,
		}
	}
	for _, variable := range workload.Env {
		p.Env = append(p.Env, variable.Name+"="+variable.Value)
	}
	return p
}

// command prepares args to run in the instance's environment and folder.
func (p process) command(ctx context.Context, f folder, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, lookPath(args[0], protocol.Getenv(p.Env, "PATH")), args[1:]...)
	cmd.Args[0] = args[0]
	cmd.Env = p.Env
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

func exitCode(state *os.ProcessState) int32 { return reap.ExitCode(state.Sys().(syscall.WaitStatus)) }

// group is a process group that stands in for a container. Its leader is a shell
// that kills the whole group when a pipe from this process closes. So nothing in the
// group outlives this process, even if this process is killed.
type group struct {
	leader *exec.Cmd
	kill   func()
}

func newGroup() (*group, error) { return newGuard([]string{"kill", "-s", "KILL", "0"}) }

// newGuard returns a group whose leader runs a command of the caller's choice at the end.
func newGuard(last []string) (*group, error) {
	const script = `trap '' HUP INT TERM; read _; "$@"`
	leader := exec.Command("/bin/sh", append([]string{"-c", script, "sh"}, last...)...) //nolint:noctx // The leader ends with its pipe.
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
