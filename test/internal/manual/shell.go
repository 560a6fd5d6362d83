package manual

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// commandTimeout ends a command that waits for something that never comes.
const commandTimeout = 2 * time.Minute

// Shell is a reader's terminal for the test's cluster. It has nebula and kubectl, and keeps its variables from one block to the next.
type Shell struct {
	// Dir is its working directory.
	Dir string

	t *check.T
	// variables is the path of a script that sets them again.
	variables string
}

// NewShell returns a shell in an empty folder.
func NewShell(t *check.T) *Shell {
	t.Helper()
	s := &Shell{Dir: t.TempDir(), t: t, variables: filepath.Join(t.TempDir(), "variables")}
	t.OK(os.WriteFile(s.variables, nil, 0o600))
	return s
}

// Run runs commands, each of which must succeed, and returns all that the reader would see.
func (s *Shell) Run(commands string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Ctx(), commandTimeout)
	defer cancel()

	script := `. "$1"` + "\n" + commands + "\n" + `export -p >"$1"`
	cmd := s.t.Command(ctx, "sh", "-a", "-e", "-c", script, "sh", s.variables)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(s.t.Nebula())+":"+filepath.Dir(s.t.Tool("kubectl"))+":"+os.Getenv("PATH"))
	cmd.Dir = s.Dir
	cmd.WaitDelay = time.Second

	output, err := cmd.CombinedOutput()
	s.t.Logf("$ %s\n%s", strings.TrimSpace(commands), output)
	s.t.OK(err)
	return string(output)
}
