package registry

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Podtool compiles test/internal/podtool in a folder, and returns the program for a File's content.
func Podtool(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "podtool")
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", path, "github.com/nebula-gitops/nebula/test/internal/podtool")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	program, err := os.ReadFile(path)
	return string(program), err
}
