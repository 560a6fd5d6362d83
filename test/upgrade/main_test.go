//go:build node

// Package upgrade_test takes the last release through an upgrade, a lost disk and
// an uninstall, on a real kubelet and the three clouds' stand-ins. Run it with `make test-upgrade`.
package upgrade_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/nebula-gitops/nebula/test/internal/node"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

var (
	cluster *node.Node
	bucket  *stack.S3
	// oldNebula is the last release's command, and oldImage its image.
	oldNebula string
	oldImage  string
	newImage  string
)

func TestMain(m *testing.M) {
	node.Main(m, func(ctx context.Context, started *node.Node) error {
		cluster = started
		release := filepath.Join(cluster.Root, ".tools/release")
		oldNebula = filepath.Join(release, "nebula")

		var err error
		oldImage, err = cluster.LoadImage(ctx, filepath.Join(release, "nebula-image.tar"))
		if err != nil {
			return err
		}
		newImage, err = cluster.LoadImage(ctx, filepath.Join(cluster.Root, "dist/nebula-image.tar"))
		if err != nil {
			return err
		}
		bucket, err = cluster.StartS3(ctx)
		return err
	})
}
