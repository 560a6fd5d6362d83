package modal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
)

// process is a sandbox's command, or one that was exec'd. The server's lock guards it.
type process struct {
	pid    int
	stdin  io.WriteCloser
	output map[pb.FileDescriptor][]*pb.TaskLogs
	// code is nil until the process has exited.
	code *int32
}

// writerFunc is an io.Writer that cannot fail.
type writerFunc func([]byte)

func (w writerFunc) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}

// spawn starts a process in a sandbox. When the process ends, exited is called under the lock.
func (s *Server) spawn(sandbox *Sandbox, args []string, exited func(code int32)) (*process, error) {
	if len(args) == 0 {
		return nil, errors.New("no command")
	}
	p := &process{output: map[pb.FileDescriptor][]*pb.TaskLogs{}}
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	cmd.Dir = cmp.Or(sandbox.Definition.GetWorkdir(), s.dir)
	cmd.Env = s.environment(sandbox)
	cmd.Stdout = s.capture(p, pb.FileDescriptor_FILE_DESCRIPTOR_STDOUT)
	cmd.Stderr = s.capture(p, pb.FileDescriptor_FILE_DESCRIPTOR_STDERR)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}

	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.stdin = stdin
	p.pid = cmd.Process.Pid

	go func() {
		_ = cmd.Wait()
		s.mu.Lock()
		defer s.unlockAndNotify()
		p.code = new(int32(cmd.ProcessState.ExitCode()))
		exited(*p.code)
	}()
	return p, nil
}

// environment returns PATH and the variables of the sandbox's secrets.
func (s *Server) environment(sandbox *Sandbox) []string {
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, id := range sandbox.Definition.GetSecretIds() {
		for name, value := range numbered(s.secrets, id) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// capture returns a writer that adds each write to the process's output, as one entry.
func (s *Server) capture(p *process, descriptor pb.FileDescriptor) writerFunc {
	return func(data []byte) {
		s.mu.Lock()
		defer s.unlockAndNotify()
		entry := pb.TaskLogs_builder{Data: string(data), Timestamp: seconds(time.Now())}.Build()
		p.output[descriptor] = append(p.output[descriptor], entry)
	}
}

func (p *process) kill() {
	if p.code == nil {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
}
