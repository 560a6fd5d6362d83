//go:build node

// Package serving_test puts Pods behind Services on a real node, with kube-proxy, and with relays from the image
// that `make image` builds. The node does not enforce NetworkPolicies, so only their mirrors are checked. Run it with `make test-node`.
package serving_test

import (
	"context"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nebula-gitops/nebula/test/internal/node"
	"github.com/nebula-gitops/nebula/test/standin/registry"
)

var (
	cluster *node.Node
	// nebulaImage is the shipped one, which the node has loaded.
	nebulaImage string
	// toolsImage has busybox, podtool, and podtool's imitation of vllm.
	toolsImage string
)

func TestMain(m *testing.M) {
	node.Main(m, func(ctx context.Context, started *node.Node) error {
		cluster = started
		var err error
		nebulaImage, err = cluster.LoadImage(ctx, filepath.Join(cluster.Root, "dist/nebula-image.tar"))
		if err != nil {
			return err
		}
		toolsImage, err = buildTools(ctx)
		return err
	})
}

func buildTools(ctx context.Context) (string, error) {
	images, err := registry.Start(ctx)
	if err != nil {
		return "", err
	}
	podtool, err := registry.Podtool(ctx, cluster.Dir)
	if err != nil {
		return "", err
	}
	return images.Build(ctx, "tools", v1.Config{},
		registry.File{Name: "bin/podtool", Mode: 0o755, Content: podtool},
		registry.File{Name: "bin/vllm", Mode: 0o777, Link: "podtool"},
	)
}

// TestServing has an order, as a standalone manager refuses a cluster in which Nebula is installed.
func TestServing(t *testing.T) {
	t.Run("on local, under a standalone manager", onLocal)
	t.Run("on Modal's stand-in, under the install", onModal)
}
