package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers/local"
)

// agentName is the agent's program, which an archive and the image have beside this one.
const agentName = "nebula-agent"

// localAgent returns the path of the agent, if NEBULA_LOCAL_RUNTIME says that the provider local is to run images.
func localAgent(ctx context.Context, dataDir, image string) (string, error) {
	containers, err := local.ContainersFromEnv()
	if err != nil || containers.Runtime == "" {
		return "", err
	}
	if err := containers.Check(); err != nil {
		return "", err
	}
	return findAgent(ctx, dataDir, image)
}

// findAgent takes the agent from beside this program, or else out of Nebula's image.
func findAgent(ctx context.Context, dataDir, image string) (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	beside := filepath.Join(filepath.Dir(executable), agentName)
	if _, err := os.Stat(beside); err == nil {
		return beside, nil
	}
	if image == "" {
		return "", fmt.Errorf("%s needs the agent: put it at %s, or name Nebula's image with --image", local.RuntimeVariable, beside)
	}

	unpacked, err := os.MkdirTemp(dataDir, "image-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(unpacked)
	if _, err := container.Pull(ctx, image, authn.Anonymous, unpacked); err != nil {
		return "", fmt.Errorf("--image: %w", err)
	}
	kept, err := filepath.Abs(filepath.Join(dataDir, agentName))
	if err != nil {
		return "", err
	}
	if err := os.Rename(filepath.Join(unpacked, "usr/bin", agentName), kept); err != nil {
		return "", fmt.Errorf("--image has no agent: %w", err)
	}
	return kept, nil
}
