package host

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/internal/container"
)

// process drives a container that is a plain process on this host.
type process struct {
	cmd          *exec.Cmd
	agentAddress string
}

// asProcess cannot mount. So the paths of the binds and of the agent's folder are
// rewritten in the command, and the agent is told which folder is its root, and where to listen.
func asProcess(spec Spec) (*exec.Cmd, driver, error) {
	if len(spec.Args) == 0 {
		return nil, nil, errors.New("no command")
	}

	moves := []string{protocol.Dir + "/", spec.Dir + protocol.Dir + "/"}
	for _, bind := range spec.Binds {
		if !strings.HasPrefix(bind.Target, protocol.Dir) {
			moves = append(moves, "="+bind.Target+"/", "="+bind.Source+"/")
			continue
		}
		if err := Link(spec.Dir, bind); err != nil {
			return nil, nil, err
		}
	}
	for _, volume := range spec.Volumes {
		if err := Link(spec.Dir, volume); err != nil {
			return nil, nil, err
		}
	}

	var args []string
	for _, arg := range spec.Args {
		args = append(args, strings.NewReplacer(moves...).Replace(arg))
	}
	p := &process{agentAddress: net.JoinHostPort(LoopbackIP(), strconv.Itoa(protocol.Port))}
	if spec.HasAgent {
		args = append(args, "--root", spec.Dir, "--listen", p.agentAddress)
	}

	p.cmd = exec.Command(args[0], args[1:]...) //nolint:noctx // Its stand-in ends it.
	p.cmd.Dir = cmp.Or(spec.WorkingDir, spec.Dir)
	p.cmd.Env = protocol.Override([]string{"PATH=" + os.Getenv("PATH")}, spec.Env...)
	return p.cmd, p, nil
}

// Link stands for a bind in a machine whose root is only a folder.
func Link(root string, bind container.Bind) error {
	link := filepath.Join(root, bind.Target)
	return errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.RemoveAll(link), os.Symlink(bind.Source, link))
}

func (p *process) DialAgent() (net.Conn, error) {
	return net.Dial("tcp", p.agentAddress) //nolint:noctx // A dial on loopback does not wait.
}

func (p *process) signal(sent syscall.Signal) {
	if sent != syscall.SIGKILL {
		_ = p.cmd.Process.Signal(sent)
		return
	}

	KillTree(p.cmd.Process.Pid)
}

// KillTree kills the leader of a group, with all below it, which may have groups of their own.
// Parents go first, so that none reports a child's death.
func KillTree(leader int) {
	// Each is stopped first, as one that forked during the search would leave a child behind.
	_ = syscall.Kill(-leader, syscall.SIGSTOP)
	var stopped []int
	for found := true; found; {
		found = false
		for _, pid := range descendants(leader) {
			if !slices.Contains(stopped, pid) {
				_ = syscall.Kill(pid, syscall.SIGSTOP)
				stopped = append(stopped, pid)
				found = true
			}
		}
	}

	_ = syscall.Kill(-leader, syscall.SIGKILL)
	for _, pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (*process) cleanUp() {}

// descendants returns each process below one, parents first.
func descendants(root int) []int {
	all := reap.Processes()
	found := []int{root}
	for i := 0; i < len(found); i++ {
		for _, process := range all {
			if process.Parent == found[i] {
				found = append(found, process.PID)
			}
		}
	}
	return found[1:]
}
