package modal

import (
	"os"
	"path/filepath"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// sharedMemory is a guess, as Modal does not say how large /dev/shm is.
const sharedMemory = 16 << 30

// process is a sandbox's command, or one that was exec'd. The server's lock guards it.
type process struct {
	*host.Container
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
	dir := filepath.Join(s.dir, sandbox.ID)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}

	p := &process{output: map[pb.FileDescriptor][]*pb.TaskLogs{}}
	var err error
	p.Container, err = s.Engine.Start(host.Spec{
		Spec: container.Spec{
			Args:              args,
			Env:               s.environment(sandbox),
			Binds:             s.bindsOf(sandbox),
			Hostname:          "cloud",
			SharedMemoryBytes: sharedMemory,
		},
		Image:   numbered(s.images, sandbox.Definition.GetImageId()).name,
		Dir:     dir,
		Volumes: sandbox.volumeBinds(),
		// Modal ignores an image's USER.
		User:       "0",
		WorkingDir: sandbox.Definition.GetWorkdir(),
		HasAgent:   sandbox.main == nil && sandbox.tunnel != nil,
		OpenStdin:  true,
		Stdout:     s.capture(p, pb.FileDescriptor_FILE_DESCRIPTOR_STDOUT),
		Stderr:     s.capture(p, pb.FileDescriptor_FILE_DESCRIPTOR_STDERR),
	})
	if err != nil {
		return nil, err
	}

	s.running.Go(func() {
		code := p.Wait()
		s.mu.Lock()
		defer s.unlockAndNotify()
		p.code = &code
		exited(code)
	})
	sandbox.processes = append(sandbox.processes, p)
	return p, nil
}

// environment returns the variables of the sandbox's secrets.
func (s *Server) environment(sandbox *Sandbox) []string {
	var env []string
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

// closeStdin does nothing to a container whose standard input is its tunnel.
func (p *process) closeStdin() {
	if p.Stdin != nil {
		_ = p.Stdin.Close()
	}
}
