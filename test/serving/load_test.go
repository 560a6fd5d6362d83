//go:build node

package serving_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// command runs in the Pod client while the test goes on.
type command struct {
	*service
	cmd   *exec.Cmd
	stdin io.Closer
	path  string
}

func (s *service) startInClient(args ...string) *command {
	c := &command{service: s, path: filepath.Join(s.TempDir(), "output")}
	output, err := os.Create(c.path)
	s.OK(err)
	defer output.Close()
	c.cmd = s.Command(s.Context(), s.Tool("kubectl"), append([]string{"exec", "-i", "client", "--"}, args...)...)
	c.cmd.Stdout = output
	c.cmd.Stderr = output
	c.stdin, err = c.cmd.StdinPipe()
	s.OK(errors.Join(err, c.cmd.Start()))
	return c
}

func (c *command) lines() []string {
	text, err := os.ReadFile(c.path)
	c.OK(err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// wait closes the command's input, and returns all of its output.
func (c *command) wait() []string {
	c.Helper()
	if err := errors.Join(c.stdin.Close(), c.cmd.Wait()); err != nil {
		c.Fatal(err, c.lines())
	}
	return c.lines()
}

// load is steady requests to the Service. Each line of its output names the Pod that answered, or a failure.
type load struct{ *command }

func (s *service) startLoad() load { return load{s.startInClient("podtool", "load", s.address())} }

// awaitAnswersFrom waits for a new answer from each of the Pods.
func (l load) awaitAnswersFrom(pods ...corev1.Pod) {
	l.Helper()
	seen := len(l.lines())
	for _, pod := range pods {
		l.Until("an answer from "+pod.Name, func() error {
			lines := l.lines()
			return check.Want(slices.Contains(lines[seen:], pod.Name), lines[len(lines)-1])
		})
	}
}

// finish fails the test if a single request has.
func (l load) finish() {
	l.Helper()
	lines := l.wait()
	failures := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.HasPrefix(line, "llm-") })
	l.Logf("%d requests, of which %d failed", len(lines), len(failures))
	check.Equal(l.T, "the requests that failed", strings.Join(failures, "\n"), "")
}
