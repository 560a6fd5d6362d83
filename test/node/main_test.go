//go:build node

// Package node_test runs the image that `make image` builds on a real kubelet. Run it with `make test-node`.
package node_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/nebula-gitops/nebula/test/internal/node"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

var (
	cluster *node.Node
	forge   *stack.Gitea
	// image is the name of Nebula's image, which the node has loaded.
	image string
)

func TestMain(m *testing.M) {
	node.Main(m, func(ctx context.Context, started *node.Node) error {
		cluster = started

		var err error
		image, err = cluster.LoadImage(ctx, filepath.Join(cluster.Root, "dist/nebula-image.tar"))
		if err != nil {
			return err
		}
		forge, err = cluster.StartGitea(ctx)
		return err
	})
}
