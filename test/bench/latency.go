package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	latencySamples      = 31
	latencyTargetMillis = 250
	// fullPool has a limit of one GPU, so all its Pods but one wait.
	fullPool = "full"
)

// measureLatency times one Pod on an idle cluster, and then beside Pods that wait on another pool.
func measureLatency(ctx context.Context, profiler profiler, waiting int) error {
	return inNewCluster(ctx, withNebula, func(ctx context.Context, c *cluster) error {
		idleMillis, err := c.medianMillisToReady(ctx, prepareNothing)
		if err != nil {
			return err
		}
		show(figure{
			name:   "one Pod on an idle cluster: median time to Ready",
			value:  idleMillis,
			unit:   "ms",
			target: latencyTargetMillis,
		})

		if err := c.addWaitingPods(ctx, waiting); err != nil {
			return err
		}
		if err := c.measureBesideWaitingPods(ctx, waiting, idleMillis); err != nil {
			return err
		}
		return profiler.save(ctx, c.manager.Page, "heap-waiting", liveHeapProfile)
	})
}

// addWaitingPods returns once this many Pods wait on the full pool.
func (c *cluster) addWaitingPods(ctx context.Context, count int) error {
	if err := c.addPool(ctx, fullPool, 1); err != nil {
		return err
	}
	err := inParallel(count+1, func(n int) error {
		return c.Client.Create(ctx, newPod(backgroundNamespace, fullPool, n))
	})
	if err != nil {
		return err
	}
	return c.awaitWaiting(ctx, count)
}

// awaitWaiting returns once this many Pods wait, and the manager is idle again.
func (c *cluster) awaitWaiting(ctx context.Context, count int) error {
	if err := c.awaitMetric(ctx, "nebula_waiting_pods", count); err != nil {
		return err
	}
	// The manager is still writing the Pods' Events.
	return letPass(ctx, 15*time.Second)
}

func (c *cluster) measureBesideWaitingPods(ctx context.Context, waiting int, idleMillis float64) error {
	prefix := fmt.Sprintf("%d Pods waiting on a full pool: ", waiting)

	const window = 30 * time.Second
	cpuBefore := c.managerCPU()
	if err := letPass(ctx, window); err != nil {
		return err
	}
	show(figure{
		name:   prefix + "manager CPU",
		value:  percentOfCore(c.managerCPU()-cpuBefore, window),
		unit:   "%",
		target: 2,
		note:   "of a core",
	})

	millis, err := c.medianMillisToReady(ctx, prepareNothing)
	if err != nil {
		return err
	}
	showAgainstIdle(prefix+"one Pod of another", millis, idleMillis)

	millis, err = c.medianMillisToReady(ctx, c.editFullPool)
	if err != nil {
		return err
	}
	showAgainstIdle(prefix+"the same, just after an edit", millis, idleMillis)
	return nil
}

func showAgainstIdle(name string, millis, idleMillis float64) {
	show(figure{
		name:   name,
		value:  millis,
		unit:   "ms",
		target: latencyTargetMillis,
		note:   fmt.Sprintf("%.1f times the idle cluster's", millis/idleMillis),
	})
}

// preparation runs just before the Pod of one sample is created.
type preparation func(ctx context.Context, sample int) error

func prepareNothing(context.Context, int) error { return nil }

// editFullPool makes the manager look at every waiting Pod again.
func (c *cluster) editFullPool(ctx context.Context, sample int) error {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: fullPool}}
	edit := fmt.Appendf(nil, `{"spec":{"failover":{"blocklistTTL":"%ds"}}}`, 100+sample)
	return c.Client.Patch(ctx, pool, client.RawPatch(types.MergePatchType, edit))
}

// medianMillisToReady runs Pods one after another, and times each from its creation until it is Ready.
func (c *cluster) medianMillisToReady(ctx context.Context, prepare preparation) (float64, error) {
	var times []time.Duration
	for sample := range latencySamples {
		if err := prepare(ctx, sample); err != nil {
			return 0, err
		}
		took, err := c.timeOnePod(ctx, sample)
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}

	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000, nil
}

// timeOnePod returns how long a Pod took to turn Ready, once it has deleted the Pod again.
func (c *cluster) timeOnePod(ctx context.Context, sample int) (time.Duration, error) {
	pod := newPod(timedNamespace, openPool, sample)

	began := time.Now()
	if err := c.Client.Create(ctx, pod); err != nil {
		return 0, err
	}
	if err := c.pods.awaitReady(ctx, 1); err != nil {
		return 0, err
	}
	took := time.Since(began)

	if err := c.Client.Delete(ctx, pod); err != nil {
		return 0, err
	}
	return took, c.pods.awaitGone(ctx)
}
