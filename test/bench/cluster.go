package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	// clusterTimeout bounds all that happens on one cluster.
	clusterTimeout = time.Hour
	// openPool has limits and a budget that the bench never reaches.
	openPool = "open"
)

var shippedGoSetting = regexp.MustCompile(`(GOMEMLIMIT|GOGC), value: "?(\w+)`)

// cluster is a control plane that was started for one measurement.
type cluster struct {
	*stack.Stack
	// manager is nil on a cluster without Nebula.
	manager *stack.Manager
	pods    *podTracker
}

// clusterStep sets a cluster up, or measures something on it.
type clusterStep func(context.Context, *cluster) error

// inNewCluster starts a control plane, calls setup and then measure, and stops everything again.
func inNewCluster(ctx context.Context, setup, measure clusterStep) (err error) {
	programs, err := stack.New()
	if err != nil {
		return err
	}
	c := &cluster{Stack: programs, pods: newPodTracker()}
	defer func() { err = errors.Join(err, c.Stop()) }()

	err = c.run(ctx, setup, measure)
	if err != nil && c.manager != nil {
		return fmt.Errorf("%w\n%s", err, c.manager.Tail())
	}
	return err
}

func (c *cluster) run(ctx context.Context, setup, measure clusterStep) error {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()

	if err := c.StartControlPlane(ctx, stack.Flags{}); err != nil {
		return err
	}
	if err := setup(ctx, c); err != nil {
		return err
	}
	if err := c.pods.start(ctx, c.Config); err != nil {
		return err
	}
	return measure(ctx, c)
}

// withNebula starts a manager with the garbage collector settings that the install ships, and adds the open pool.
func withNebula(ctx context.Context, c *cluster) error {
	manifest, err := os.ReadFile(filepath.Join(c.Root, "clusters/base/manager.yaml"))
	if err != nil {
		return err
	}
	c.Env = map[string]string{}
	for _, setting := range shippedGoSetting.FindAllStringSubmatch(string(manifest), -1) {
		c.Env[setting[1]] = setting[2]
	}

	c.manager, err = c.StartManager(ctx, c.Nebula(),
		"run", "--standalone", "--providers=fake", "--cost-labels=team", "--data-dir="+c.DataDir())
	if err != nil {
		return err
	}
	return c.addPool(ctx, openPool, 1_000_000)
}

// addPool creates a pool, and waits until it can launch. The pool has a limit and a budget,
// as a real one would, so that the cost of checking them is measured.
func (c *cluster) addPool(ctx context.Context, name string, gpus int32) error {
	pool := &v1alpha1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.NodePoolSpec{
			Providers: []v1alpha1.PoolProvider{{Name: "fake"}},
			Limits:    v1alpha1.Limits{UsageLimits: v1alpha1.UsageLimits{GPUs: &gpus}},
			Budget:    &v1alpha1.Allowance{USD: intstr.FromInt32(100_000_000)},
		},
	}
	if err := c.Client.Create(ctx, pool); err != nil {
		return err
	}

	return stack.Until(ctx, "the pool and its Node", func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil {
			return err
		}
		var node corev1.Node
		if err := c.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName("fake")}, &node); err != nil {
			return err
		}
		if pool.Status.SpentUSD == "" || !stack.InService(&node) {
			return errors.New("not ready")
		}
		return nil
	})
}

// letPass waits for a length of time, such as the window over which a rate is measured.
func letPass(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
