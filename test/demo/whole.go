package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/registry"
)

// wholePod is a Pod that needs the agent, with its ConfigMap and its PVC. $IMAGE stands for the image's name.
//
//go:embed whole.yaml
var wholePod string

// chooseRuntime has the provider run containers if it can, and returns what it runs.
func (s *story) chooseRuntime(ctx context.Context) string {
	image, err := s.prepareImage(ctx)
	if err != nil {
		s.image = stack.Image
		s.noContainers = err.Error()
		return "plain processes"
	}
	s.image = image
	s.Env = map[string]string{local.RuntimeVariable: string(container.Runc)}
	return "containers under runc"
}

// prepareImage returns an image that has just run in a container on this host, or why none can. Its registry serves until the demo ends.
func (s *story) prepareImage(ctx context.Context) (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("they need root")
	}
	for _, program := range []string{string(container.Runc), "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("%s is not installed", program)
		}
	}
	agent := filepath.Join(filepath.Dir(s.Nebula()), "nebula-agent")
	if _, err := os.Stat(agent); err != nil {
		return "", errors.New("nebula-agent is not beside nebula")
	}

	images, err := registry.Start(ctx)
	if err != nil {
		return "", err
	}
	image, err := images.Build(ctx, "busybox", v1.Config{Env: []string{"PATH=/bin"}})
	if err != nil {
		return "", err
	}
	return image, s.tryContainer(image, agent)
}

// tryContainer is needed because root may itself be in a container, and a busybox may not be static.
func (s *story) tryContainer(image, agent string) error {
	dir, err := os.MkdirTemp(s.Dir, "trial-")
	if err != nil {
		return err
	}
	var output strings.Builder
	engine := host.Engine{Containers: host.Containers{Runtime: container.Runc, Init: agent}}
	trial, err := engine.Start(host.Spec{Spec: container.Spec{Args: []string{"true"}}, Image: image, Dir: dir, Stderr: &output})
	if err != nil {
		return fmt.Errorf("a trial failed: %w", err)
	}
	if trial.Wait() != 0 {
		return fmt.Errorf("a trial failed: %s", strings.TrimSpace(output.String()))
	}
	return nil
}

// runWholePod leaves the Pod running, for the user to try kubectl on.
func (s *story) runWholePod(ctx context.Context) (string, error) {
	if s.noContainers != "" {
		return fmt.Sprintf("Left out a whole Pod, with an init container, a sidecar, a probe and a PVC, as no containers can run here: %s. "+
			"To see it, install runc and a static busybox, and run `sudo env \"PATH=$PATH\" make demo`.", s.noContainers), nil
	}
	manifest := filepath.Join(s.Dir, "whole.yaml")
	if err := os.WriteFile(manifest, []byte(strings.ReplaceAll(wholePod, "$IMAGE", s.image)), 0o600); err != nil {
		return "", err
	}

	commands := []struct{ line, prints string }{
		{"apply -f " + filepath.Base(manifest), "pod/llm created"},
		{"wait pod/llm --for=condition=Ready --timeout=3m", "condition met"},
		{"get pvc weights", "Bound"},
		{"logs llm -c sidecar", "watching"},
		{"exec llm -c server -- wget -qO- 127.0.0.1:8000", "tiny-llm is ready"},
	}
	for _, command := range commands {
		output, err := s.Run(ctx, s.Tool("kubectl"), strings.Fields(command.line)...)
		if err != nil {
			return "", err
		}
		if !strings.Contains(output, command.prints) {
			return "", fmt.Errorf("`kubectl %s` printed %q, and not %q", command.line, output, command.prints)
		}
	}
	return "Pod llm runs whole, under the agent. Its init container wrote a ConfigMap's value to a PVC, its server passed a probe " +
		"and gave that value to `kubectl exec`, and `kubectl logs` has its sidecar. Only a Service is left out, as its relay needs a real node.", nil
}
