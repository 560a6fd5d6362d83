//go:build node

// Package kubelet_test holds the agent against a real kubelet. Each Pod runs on the node, and under a standalone
// manager on the provider local and on each cloud's stand-in. Run it with `make test-node`.
package kubelet_test

import (
	"context"
	"errors"
	"flag"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/internal/node"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/registry"
)

var full = flag.Bool("full", false, "run every case of the table, and not only its sample")

var (
	cluster *node.Node
	images  *registry.Registry
	manager *stack.Manager
	// managerRuntime is the one that the manager was started with.
	managerRuntime string
)

func TestMain(m *testing.M) {
	node.Main(m, func(ctx context.Context, started *node.Node) error {
		cluster = started
		var err error
		images, err = registry.Start(ctx)
		if err != nil {
			return err
		}
		return buildImages(ctx)
	})
}

// buildImages pushes those that the table names.
func buildImages(ctx context.Context) error {
	podtool, err := registry.Podtool(ctx, cluster.Dir)
	if err != nil {
		return err
	}

	var failures []error
	push := func(name string, config v1.Config, files ...registry.File) {
		_, err := images.Build(ctx, name, config, files...)
		failures = append(failures, err)
	}
	push("plain", v1.Config{},
		registry.File{Name: "etc/app/", Mode: 0o755},
		registry.File{Name: "etc/app/default.conf", Mode: 0o644, Content: "from the image\n"},
		registry.File{Name: "etc/app/other.conf", Mode: 0o644, Content: "also from the image\n"},
		registry.File{Name: "srv/", Mode: 0o755},
		registry.File{Name: "srv/index.html", Mode: 0o644, Content: "hello\n"},
		registry.File{Name: "www", Mode: 0o777, Link: "/srv"},
	)
	push("entrypoint", v1.Config{
		Entrypoint: []string{"sh", "-c", `echo "entrypoint in $PWD as $(id -u) with $COLOUR $SHAPE: $*"`, "sh"},
		Cmd:        []string{"default", "args"},
		Env:        []string{"COLOUR=blue", "SHAPE=round", "PATH=/bin"},
		WorkingDir: "/srv/work",
	})
	push("user", v1.Config{User: "app", Env: []string{"PATH=/bin"}})
	push("number", v1.Config{User: "1234", Env: []string{"HOME=/own"}, StopSignal: "SIGUSR1"})
	push("setuid", v1.Config{}, registry.File{Name: "bin/podtool", Mode: 0o4755, Content: podtool})
	push("servers", v1.Config{}, registry.File{Name: "bin/podtool", Mode: 0o755, Content: podtool})
	return errors.Join(failures...)
}

// useRuntime starts the manager, or starts it again, unless it has that runtime already. No parallel test may call it.
func useRuntime(t *testing.T, runtime string) {
	t.Helper()
	if runtime == managerRuntime {
		return
	}
	cluster.Env = map[string]string{local.RuntimeVariable: runtime}
	var err error
	if manager == nil {
		manager, err = cluster.StartNebula(t.Context())
	} else {
		err = manager.Restart(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	managerRuntime = runtime
}
