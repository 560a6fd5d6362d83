package runpod

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

const noShell = `error starting container: exec: "/bin/sh": stat /bin/sh: no such file or directory`

// sharedMemory is the size of /dev/shm on one page of RunPod's manual.
const sharedMemory = 24 << 30

// start runs a pod's container, unless its image or its host is unfit. RunPod leaves such a pod RUNNING.
func (s *Server) start(pod *Pod) {
	image := pod.Request.Image
	pod.addLogLine("system", "start container for "+image+": begin")
	if image == "distroless" {
		pod.addLogLine("system", noShell)
		return
	}
	if image == "arm64" {
		pod.addLogLine("container", "exec /bin/sh: exec format error")
		return
	}
	if needed, isCUDA := strings.CutPrefix(image, "cuda:"); isCUDA && !supports(pod.CUDA, needed) {
		pod.addLogLine("system", "error starting container: nvidia-container-cli: requirement error: unsatisfied condition: cuda>="+needed)
		return
	}

	pod.Starts++
	pod.Started = time.Now()
	if s.settings.Inert && pod.HasAgent() {
		pod.addLogLine("container", strings.TrimSpace(string(protocol.Notice(protocol.Status{Boot: "boot-" + pod.ID}))))
		return
	}
	if s.settings.Inert {
		pod.addLogLine("container", "idle")
		return
	}
	switch err := s.spawn(pod); {
	case errors.Is(err, host.ErrNoCommand):
		pod.Starts--
		pod.Started = time.Time{}
		pod.addLogLine("system", noShell)
	case err != nil:
		s.t.Error(err)
	}
}

// supports reports whether a driver for one version of CUDA runs another, which may be empty.
func supports(driver, needed string) bool {
	return needed == "" || version.MustParseGeneric(driver).AtLeast(version.MustParseGeneric(needed))
}

// spawn starts a pod's container. Its TCP port gets another public number each time, as after a reset.
func (s *Server) spawn(pod *Pod) error {
	if err := s.prepareDir(pod); err != nil {
		return err
	}

	spec := s.specOf(pod)
	if err := s.mount(pod, &spec); err != nil {
		return err
	}
	output, writer := io.Pipe()
	spec.Stdout = writer
	spec.Stderr = writer
	started, err := s.Engine.Start(spec)
	if err != nil {
		return err
	}
	pod.container = started
	go func() {
		started.Wait()
		_ = writer.Close()
	}()
	s.running.Go(func() { s.supervise(pod, output) })

	if spec.HasAgent {
		pod.port, err = s.Engine.Publish(host.AnyPort, started.DialAgent)
	}
	return err
}

func (p *Pod) volumeDir() string { return filepath.Join(p.Dir, "volume") }

func (p *Pod) binDir() string { return filepath.Join(p.Dir, "bin") }

// prepareDir makes a pod's folders. At the first start it also writes the programs that stand in for real ones.
func (s *Server) prepareDir(pod *Pod) error {
	for _, dir := range []string{pod.volumeDir(), pod.binDir()} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if pod.Starts > 1 {
		return s.wipeDisk(pod)
	}

	for _, name := range s.settings.Programs {
		path, err := exec.LookPath(name)
		if err == nil {
			err = os.Symlink(path, filepath.Join(pod.binDir(), filepath.Base(name)))
		}
		if err != nil {
			return err
		}
	}

	stopCommand := "pod stop"
	if s.settings.OldRunpodctl {
		stopCommand = "stop pod"
	}
	runpodctl := fmt.Sprintf(`#!/bin/sh
[ "$1 $2" = %q ] || exit 1
echo "$*" >%s/runpodctl
exec tail -f /dev/null
`, stopCommand, pod.Dir)
	if err := os.WriteFile(filepath.Join(pod.binDir(), "runpodctl"), []byte(runpodctl), 0o700); err != nil {
		return err
	}
	if s.settings.Hurried {
		return os.WriteFile(filepath.Join(pod.binDir(), "sleep"), []byte("#!/bin/sh\necho \"$*\" >>"+pod.Dir+"/sleep\n"), 0o700)
	}
	return nil
}

// wipeDisk removes the agent's folder of a process. Its other files stay, for tests to read. A real container gets a fresh image anyway.
func (s *Server) wipeDisk(pod *Pod) error {
	if s.settings.RestartKeepsDisk {
		return nil
	}
	return os.RemoveAll(filepath.Join(pod.Dir, protocol.Dir))
}

func (s *Server) specOf(pod *Pod) host.Spec {
	request := pod.Request
	spec := host.Spec{
		Spec: container.Spec{
			Args:              slices.Concat(request.Entrypoint, request.Cmd),
			Env:               []string{"RUNPOD_POD_ID=" + pod.ID, "RUNPOD_DC_ID=" + pod.DataCenter},
			Hostname:          "cloud",
			SharedMemoryBytes: sharedMemory,
		},
		Image:    request.Image,
		Dir:      pod.Dir,
		HasAgent: pod.HasAgent(),
	}
	if !s.settings.IgnoresPodUser {
		spec.User = request.Env["RUNPOD_POD_USER"]
	}

	switch {
	case s.Engine.Runtime != "":
	case len(s.settings.Programs) > 0:
		spec.Env = append(spec.Env, "PATH="+pod.binDir())
		// The one program that is named by its path must be out of reach too.
		spec.Args[2] = strings.ReplaceAll(spec.Args[2], "/usr/lib/apt/", pod.binDir()+"/")
	default:
		spec.Env = append(spec.Env, "PATH="+pod.binDir()+":"+os.Getenv("PATH"))
	}
	for name, value := range request.Env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return spec
}

// supervise logs a container's output until it ends, and then starts it again if its pod is still running.
func (s *Server) supervise(pod *Pod, output io.Reader) {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		s.mu.Lock()
		pod.addLogLine("container", lines.Text())
		s.unlockAndNotify()
	}
	_, _ = io.Copy(io.Discard, output)

	s.mu.Lock()
	defer s.unlockAndNotify()
	pod.container = nil
	if pod.port != nil {
		pod.port.Close()
		pod.port = nil
	}
	if pod.Status == "RUNNING" {
		s.start(pod)
	}
}

// KillAgent kills the agent in a pod, and reports whether there was one.
func (s *Server) KillAgent(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.find(id)
	return pod != nil && pod.container.KillAgent()
}
