package lifecycle_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// maxControlPlanes is how many tests run at once, if go test's -parallel allows as many.
// The tests mostly wait, so two cores can carry four.
const maxControlPlanes = 4

var controlPlanes = controlPlanePool{slots: make(chan struct{}, maxControlPlanes)}

// controlPlanePool lends each test a control plane of its own. It starts one only when none is idle.
type controlPlanePool struct {
	// slots has an element for each control plane that is lent.
	slots chan struct{}

	mu   sync.Mutex
	idle []*stack.Stack
}

// borrow waits for a control plane, which the test keeps until its cleanup has run.
func (p *controlPlanePool) borrow(t *testing.T) *stack.Stack {
	t.Helper()
	p.slots <- struct{}{}
	t.Cleanup(func() { <-p.slots })

	if plane := p.takeIdle(); plane != nil {
		t.Cleanup(func() { p.giveBack(t, plane) })
		return plane
	}

	plane, err := stack.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.giveBack(t, plane) })
	if err := startControlPlane(t.Context(), plane); err != nil {
		t.Fatal(err)
	}
	return plane
}

// takeIdle returns nil if no control plane is idle.
func (p *controlPlanePool) takeIdle() *stack.Stack {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	plane := p.idle[0]
	p.idle = p.idle[1:]
	return plane
}

// giveBack stops the control plane of a failed test, as what that left behind would fail the next one.
func (p *controlPlanePool) giveBack(t *testing.T, plane *stack.Stack) {
	if t.Failed() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, plane)
}

// stop is called once every test has ended.
func (p *controlPlanePool) stop() error {
	var errs []error
	for _, plane := range p.idle {
		errs = append(errs, plane.Stop())
	}
	return errors.Join(errs...)
}

func startControlPlane(ctx context.Context, plane *stack.Stack) error {
	if err := plane.StartControlPlane(ctx, stack.Flags{}); err != nil {
		return err
	}
	if _, err := clusters.InstallStandalone(ctx, plane.Client, plane.Config); err != nil {
		return err
	}
	return allowScriptedClouds(ctx, plane.Client)
}

// allowScriptedClouds adds their Nodes to the shipped roles, which the manager otherwise runs under as they are.
func allowScriptedClouds(ctx context.Context, cluster client.Client) error {
	var global rbacv1.ClusterRole
	if err := cluster.Get(ctx, client.ObjectKey{Name: "nebula-manager"}, &global); err != nil {
		return err
	}
	nameScriptedNodes(global.Rules)
	if err := cluster.Update(ctx, &global); err != nil {
		return err
	}

	var leases rbacv1.Role
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: "nebula-manager"}, &leases); err != nil {
		return err
	}
	nameScriptedNodes(leases.Rules)
	return cluster.Update(ctx, &leases)
}

func nameScriptedNodes(rules []rbacv1.PolicyRule) {
	for i := range rules {
		if slices.Contains(rules[i].ResourceNames, "nebula-fake") {
			rules[i].ResourceNames = []string{"nebula-alpha", "nebula-beta"}
		}
	}
}
