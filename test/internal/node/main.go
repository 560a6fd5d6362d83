// Package node runs tests on a real Kubernetes node: a kubelet, containerd and
// kube-proxy beside the stack's control plane. It needs root, and the programs
// that `make test-node` installs.
//
// A node changes routes, firewall rules and mounts. So Main runs the test binary
// again inside network, mount and PID namespaces of its own, and the node refuses
// to start anywhere else. Nothing in there can reach another machine.
//
// The cluster has no DNS, no registry and no storage provisioner, and it does not
// enforce NetworkPolicies. Use addresses, LoadImage and AddVolume.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// Main is the whole of a package's TestMain. It starts one node, hands it to setUp,
// runs the tests, stops the node and exits.
func Main(m *testing.M, setUp func(context.Context, *Node) error) {
	var err error
	if os.Getenv(hostNamespacesVariable) == "" {
		err = rerunInNamespaces()
	} else {
		err = runTests(m, setUp)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runTests is the part of Main that runs inside the namespaces.
func runTests(m *testing.M, setUp func(context.Context, *Node) error) error {
	ctx, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()

	if err := prepareNamespaces(ctx); err != nil {
		return err
	}
	s, err := stack.New()
	if err != nil {
		return err
	}

	node := &Node{Stack: s}
	runErr := node.run(ctx, m, setUp)
	stopErr := node.stop()
	return errors.Join(runErr, stopErr)
}

// run returns when the tests have ended, or at once on an interrupt, so that the node is still stopped in order.
func (n *Node) run(ctx context.Context, m *testing.M, setUp func(context.Context, *Node) error) error {
	if err := n.start(ctx); err != nil {
		return err
	}
	if err := setUp(ctx, n); err != nil {
		return err
	}

	exitCode := make(chan int, 1)
	go func() { exitCode <- m.Run() }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case code := <-exitCode:
		if code != 0 {
			return errors.New("a test on the node failed")
		}
		return nil
	}
}
