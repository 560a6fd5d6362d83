package main

import (
	"context"
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// binary is the nebula program, built for one platform.
type binary struct {
	os   string
	arch string
	// version has only characters that are valid in a file's name and in an image's tag.
	version string
	content []byte
	// agent is nebula-agent for the same architecture. It runs only on Linux.
	agent []byte
	// cloudAgent is nebula-agent for amd64, which is what every cloud runs.
	cloudAgent []byte
}

// cloudAgentName is the one by which the manager looks for that agent, and makes its default URL.
const cloudAgentName = "nebula-agent-amd64"

// programs returns the files that go side by side into a folder of an archive or an image.
func (b binary) programs(dir string) []tarEntry {
	entries := []tarEntry{
		{name: dir + "nebula", mode: 0o755, content: b.content},
		{name: dir + "nebula-agent", mode: 0o755, content: b.agent},
	}
	if b.arch != "amd64" {
		entries = append(entries, tarEntry{name: dir + cloudAgentName, mode: 0o755, content: b.cloudAgent})
	}
	return entries
}

// build compiles with the same flags as the Dockerfile. Go stamps the version from the checkout's tag or commit.
func build(ctx context.Context, platform string) (binary, error) {
	dir, err := os.MkdirTemp("", "nebula-release")
	if err != nil {
		return binary{}, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "nebula")
	goos, goarch, _ := strings.Cut(platform, "/")
	content, err := compile(ctx, path, goos, goarch)
	if err != nil {
		return binary{}, err
	}
	agent, err := compile(ctx, filepath.Join(dir, "nebula-agent"), "linux", goarch)
	if err != nil {
		return binary{}, err
	}
	cloudAgent, err := compile(ctx, filepath.Join(dir, "nebula-agent"), "linux", "amd64")
	if err != nil {
		return binary{}, err
	}

	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return binary{}, err
	}

	// Go's versions include v1.2.3+dirty and (devel).
	version := strings.NewReplacer("+", "-", "(", "", ")", "").Replace(info.Main.Version)
	return binary{os: goos, arch: goarch, version: version, content: content, agent: agent, cloudAgent: cloudAgent}, nil
}

// compile writes the program in cmd that has the path's name, and returns its content.
func compile(ctx context.Context, path, goos, goarch string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/"+filepath.Base(path))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
