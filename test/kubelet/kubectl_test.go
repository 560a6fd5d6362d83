//go:build node

package kubelet_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// TestKubectl holds each use to the same expectations on the kubelet, and under each runtime.
func TestKubectl(t *testing.T) {
	uses := map[string]func(*side){
		"exec":         (*side).useExec,
		"terminal":     (*side).useTerminal,
		"attach":       (*side).useAttach,
		"port-forward": (*side).usePortForward,
		"cp":           (*side).useCopy,
		"logs":         (*side).useLogs,
	}
	for _, where := range []string{"kubelet", "runc", "runsc"} {
		t.Run(where, func(t *testing.T) {
			if where != "kubelet" {
				useRuntime(t, where)
			}
			for name, use := range uses {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					if where == "kubelet" {
						use(onKubelet(t))
						return
					}
					use(onNebula(t, v1alpha1.AgentAlways))
				})
			}
		})
	}
}

func (s *side) running(spec string) *corev1.Pod {
	s.Helper()
	pod := s.start(spec)
	s.Ready(pod)
	return pod
}

func (s *side) useExec() {
	s.running(`
containers:
- {name: main, command: [sleep, inf]}
- {name: other, command: [sleep, inf], workingDir: /srv, env: [{name: WHO, value: other}], securityContext: {runAsUser: 1000}}`)
	check.Equal(s.T, "the other container", s.kubectl("exec", "main", "-c", "other", "--", "sh", "-c", "echo $WHO $PWD $(id -u)"), "other /srv 1000\n")

	input := strings.Repeat("0123456789", 500_000)
	output, err := s.kubectlWithInput(input, "exec", "-i", "main", "-c", "main", "--", "cat")
	s.OK(err)
	check.Equal(s.T, "the input came back whole", output == input, true)

	_, err = s.Kubectl("exec", "main", "-c", "main", "--", "sh", "-c", "echo oops >&2; exit 7")
	s.Refused(err, "exit status 7", "oops")
	_, err = s.Kubectl("exec", "main", "-c", "main", "--", "no-such-program")
	s.Refused(err, "executable file not found")
}

// sizes is a terminal that the test resizes.
type sizes chan remotecommand.TerminalSize

func (s sizes) Next() *remotecommand.TerminalSize {
	size, open := <-s
	if !open {
		return nil
	}
	return &size
}

// useTerminal makes the calls of kubectl exec -it, which itself would need a terminal.
func (s *side) useTerminal() {
	s.running(`containers: [{name: main, command: [sleep, inf]}]`)
	const script = `for size in "24 80" "50 132"; do until test "$(stty size)" = "$size"; do sleep 0.05; done; echo "$size $TERM"; done; read line; exit 3`
	query := url.Values{"command": {"sh", "-c", script}, "stdin": {"true"}, "stdout": {"true"}, "tty": {"true"}}
	address := fmt.Sprintf("%s/api/v1/namespaces/%s/pods/main/exec?%s", strings.TrimSuffix(s.Config.Host, "/"), s.Namespace, query.Encode())
	executor, err := remotecommand.NewWebSocketExecutor(s.Config, http.MethodGet, address)
	s.OK(err)

	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	screen, display := io.Pipe()
	window := make(sizes, 1)
	defer close(window)
	ctx, cancel := context.WithTimeout(s.Context(), stack.Patience)
	defer cancel()
	go func() {
		display.CloseWithError(executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: keys, Stdout: display, Tty: true, TerminalSizeQueue: window}))
	}()

	lines := bufio.NewReader(screen)
	for _, size := range []remotecommand.TerminalSize{{Height: 24, Width: 80}, {Height: 50, Width: 132}} {
		window <- size
		for line := ""; line != fmt.Sprintf("%d %d xterm\r\n", size.Height, size.Width); {
			line, err = lines.ReadString('\n')
			s.OK(err)
		}
	}
	typed, want := "\x03", "exit code 130"
	if s.pool != nil && managerRuntime == "runsc" {
		// This gVisor's terminals send no signal for Ctrl-C.
		typed, want = "a line\r", "exit code 3"
	}
	_, err = io.WriteString(keyboard, typed)
	s.OK(err)
	_, err = io.ReadAll(lines)
	s.Refused(err, want)
}

func (s *side) useAttach() {
	pod := s.running(`containers: [{name: main, stdin: true, command: [sh, -c, 'read name; echo "hello $name"; echo aside >&2; read rest']}]`)
	cmd := s.Command(s.Context(), s.Tool("kubectl"), "attach", "--namespace", s.Namespace, "-i", "--quiet", "main")
	keyboard, err := cmd.StdinPipe()
	s.OK(err)
	stdout, err := cmd.StdoutPipe()
	s.OK(err)
	stderr, err := cmd.StderrPipe()
	s.OK(errors.Join(err, cmd.Start()))
	_, err = io.WriteString(keyboard, "world\n")
	s.OK(err)
	// containerd may drop what a container prints just before its exit, so the container waits for a second line.
	for want, stream := range map[string]io.Reader{"hello world\n": stdout, "aside\n": stderr} {
		line, err := bufio.NewReader(stream).ReadString('\n')
		s.OK(err)
		check.Equal(s.T, "the line", line, want)
	}
	_, err = io.WriteString(keyboard, "\n")
	s.OK(errors.Join(err, cmd.Wait()))
	s.Ended(pod, corev1.PodSucceeded)
}

// forward starts kubectl port-forward, and returns the address at which it listens.
func (s *side) forward(port int) string {
	cmd := s.Command(s.Context(), s.Tool("kubectl"), "port-forward", "--namespace", s.Namespace, "--address=127.0.0.1", "main", fmt.Sprint(":", port))
	stdout, err := cmd.StdoutPipe()
	s.OK(err)
	s.OK(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	var address string
	_, err = fmt.Fscanf(stdout, "Forwarding from %s", &address)
	s.OK(err)
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return address
}

func (s *side) dial(address string) *net.TCPConn {
	connection, err := new(net.Dialer).DialContext(s.Context(), "tcp", address)
	s.OK(err)
	s.OK(connection.SetDeadline(time.Now().Add(stack.Patience)))
	s.Cleanup(func() { _ = connection.Close() })
	return connection.(*net.TCPConn)
}

func (s *side) usePortForward() {
	pod := s.running(`containers: [{name: main, image: servers, command: [sh, -c,
  'echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; podtool zeros 9002 & exec podtool count 9000']}]`)
	s.awaitLog(pod, "listening\nlistening")
	page, err := stack.Get(s.Context(), http.DefaultClient, "http://"+s.forward(8080))
	s.OK(err)
	check.Equal(s.T, "the page", page, "hello\n")
	answer, _ := io.ReadAll(s.dial(s.forward(9001)))
	check.Equal(s.T, "the answer of a closed port", string(answer), "")
	endless := s.dial(s.forward(9002))
	_, err = endless.Read(make([]byte, 1))
	s.OK(errors.Join(err, endless.Close()))
	s.awaitLog(pod, "a client has gone")
	if s.pool == nil {
		// containerd ends a connection a second after the client has closed its half, which is too soon to count on.
		return
	}

	address := s.forward(9000)
	// The server answers only once the client has closed its half.
	for _, size := range []int{1, 5_000_000} {
		connection := s.dial(address)
		_, err := connection.Write(make([]byte, size))
		s.OK(errors.Join(err, connection.CloseWrite()))
		answer, err := io.ReadAll(connection)
		s.OK(err)
		check.Equal(s.T, "what the server got", string(answer), fmt.Sprint(size))
	}
}

func (s *side) useCopy() {
	s.running(`
volumes: [{name: work, emptyDir: {}}]
containers: [{name: main, command: [sleep, inf], volumeMounts: [{name: work, mountPath: /work}]}]`)
	dir := s.TempDir()
	weights := make([]byte, 3<<20)
	_, _ = rand.Read(weights)
	s.OK(os.WriteFile(filepath.Join(dir, "weights"), weights, 0o600))

	s.kubectl("cp", filepath.Join(dir, "weights"), "main:/work/weights")
	s.kubectl("cp", "main:/work", filepath.Join(dir, "back"))
	back, err := os.ReadFile(filepath.Join(dir, "back/weights"))
	s.OK(err)
	check.Equal(s.T, "the file came back whole", bytes.Equal(back, weights), true)
}

func (s *side) useLogs() {
	pod := s.running(`
containers:
- {name: main, command: [sh, -c, 'echo early; sleep 2; echo late; echo later; until test -f /tmp/done; do sleep 0.1; done']}
- {name: other, command: [sh, -c, 'echo from the other; until test -f /tmp/other-done; do sleep 0.1; done']}`)
	s.Until("the log", func() error {
		output := s.kubectl("logs", "main", "-c", "main")
		return check.Want(strings.Contains(output, "later"), output)
	})
	checkLogs := func() {
		check.Equal(s.T, "the other's log", s.kubectl("logs", "main", "-c", "other"), "from the other\n")
		logs := func(flags ...string) string {
			return s.kubectl(append([]string{"logs", "main", "-c", "main"}, flags...)...)
		}
		stamped := regexp.MustCompile(`^\S+\.\d{9}Z early\n(\S+)\.\d{9}Z late\n\S+Z later\n$`).FindStringSubmatch(logs("--timestamps"))
		if stamped == nil {
			s.Fatal("the log with timestamps is", logs("--timestamps"))
		}
		check.Equal(s.T, "since a time", logs("--since-time="+stamped[1]+"Z"), "late\nlater\n")
		check.Equal(s.T, "since an hour", logs("--since=1h"), "early\nlate\nlater\n")
		check.Equal(s.T, "the tail", []string{logs("--tail=1"), logs("--tail=0"), logs("--limit-bytes=3")}, []string{"later\n", "", "ear"})
		s.Until("the log to be older than a second", func() error { return check.Want(logs("--since=1s") == "", "a line") })
	}
	checkLogs()

	s.Log("the same once the machine is gone")
	// The container's end may cut the command short.
	_, _ = s.Kubectl("exec", "main", "-c", "main", "--", "touch", "/tmp/done")
	_, _ = s.Kubectl("exec", "main", "-c", "other", "--", "touch", "/tmp/other-done")
	s.Ended(pod, corev1.PodSucceeded)
	s.Released(pod)
	checkLogs()
}

// scraper reads the virtual Node's usage as metrics-server does, and with its rights.
func (s *side) scraper() func() string {
	s.kubectl("create", "clusterrole", s.Namespace, "--verb=get", "--resource=nodes/metrics")
	s.kubectl("create", "clusterrolebinding", s.Namespace, "--clusterrole="+s.Namespace, "--serviceaccount="+s.Namespace+":default")
	config := &rest.Config{BearerToken: strings.TrimSpace(s.kubectl("create", "token", "default"))}
	config.Insecure = true
	scraper, err := rest.HTTPClientFor(config)
	s.OK(err)
	return func() string {
		address := s.kubectl("get", "node", "nebula-local", "-o=jsonpath={.status.addresses[0].address}:{.status.daemonEndpoints.kubeletEndpoint.Port}")
		page, err := stack.Get(s.Context(), scraper, "https://"+address+"/metrics/resource")
		return fmt.Sprintln(page, err)
	}
}

func TestResourceMetrics(t *testing.T) {
	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			useRuntime(t, runtime)
			s := onNebula(t, v1alpha1.AgentAuto)
			s.running(`
containers:
- {name: busy, command: [sh, -c, '(dd if=/dev/zero of=/dev/null bs=64M &); exec sleep inf']}
- {name: idle, command: [sleep, inf]}`)
			scrape := s.scraper()
			s.Until("the busy container's daemon to show", func() error {
				page := scrape()
				value := func(series, container string) float64 {
					// Each sample ends in its time, which metrics-server needs.
					pattern := fmt.Sprintf(`(?m)^container_%s\{container=%q,namespace=%q,pod="main"\} (\S+) \d{13}$`, series, container, s.Namespace)
					var number float64
					if match := regexp.MustCompile(pattern).FindStringSubmatch(page); match != nil {
						_, _ = fmt.Sscan(match[1], &number)
					}
					return number
				}
				within := func(number, above, below float64) bool { return number > above && number < below }
				now := float64(time.Now().Unix())
				return check.Want(
					value("cpu_usage_seconds_total", "busy") > 1 &&
						within(value("cpu_usage_seconds_total", "idle"), 0, 1) &&
						within(value("memory_working_set_bytes", "busy"), 64<<20, 96<<20) &&
						within(value("memory_working_set_bytes", "idle"), 0, 16<<20) &&
						within(value("start_time_seconds", "idle"), now-300, now+1),
					page)
			})
		})
	}
}
