package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// burstResult is what it took to create a number of Pods all at once, and then to delete them.
type burstResult struct {
	timeToReady time.Duration
	timeToGone  time.Duration
	perPod      traffic
	// cpuMillisPerPod has an entry for each program, and untilReady the part of it that the start took.
	cpuMillisPerPod map[string]float64
	untilReady      map[string]float64
}

// measureBursts runs each burst twice: on a cluster without Nebula, which gives the floor, and then with it.
func measureBursts(ctx context.Context, profiler profiler, podCounts []int) error {
	var managerMillis []float64
	for _, count := range podCounts {
		floor, err := measureFloor(ctx, count)
		if err != nil {
			return err
		}
		err = inNewCluster(ctx, withNebula, func(ctx context.Context, c *cluster) error {
			result, err := c.compareBurst(ctx, profiler, count, floor)
			managerMillis = append(managerMillis, result.cpuMillisPerPod[managerProgram])
			return err
		})
		if err != nil {
			return err
		}
	}

	for i := 1; i < len(podCounts); i++ {
		show(figure{
			name:   fmt.Sprintf("%d Pods: manager CPU for each, against %d", podCounts[i], podCounts[0]),
			value:  managerMillis[i] / managerMillis[0],
			unit:   "times",
			target: allowedGrowth,
		})
	}
	return nil
}

func measureFloor(ctx context.Context, count int) (burstResult, error) {
	var floor burstResult
	err := inNewCluster(ctx, withBareNode, func(ctx context.Context, c *cluster) error {
		var err error
		floor, err = c.burst(ctx, count, noPool, func() error { return nil })
		return err
	})
	return floor, err
}

// compareBurst runs a burst through Nebula, and prints its figures against the floor's.
func (c *cluster) compareBurst(ctx context.Context, profiler profiler, count int, floor burstResult) (burstResult, error) {
	// A CPU profile's length is fixed when it starts, so the burst's length is estimated from the floor's.
	seconds := 4*(floor.timeToReady+floor.timeToGone).Seconds() + 1
	cpuProfile := fmt.Sprintf("profile?seconds=%.0f", seconds)
	var profiles errgroup.Group
	profiles.Go(func() error { return profiler.save(ctx, c.manager.Page, fmt.Sprint("cpu-", count), cpuProfile) })
	profiles.Go(func() error { return profiler.save(ctx, c.apiServerPage, fmt.Sprint("apiserver-", count), cpuProfile) })

	saveHeap := func() error {
		return profiler.save(ctx, c.manager.Page, fmt.Sprint("heap-", count), liveHeapProfile)
	}
	result, err := c.burst(ctx, count, openPool, saveHeap)
	if err != nil {
		return burstResult{}, err
	}

	c.showBurst(count, result, floor)
	return result, profiles.Wait()
}

// burst calls atPeak while all the Pods are Ready. The time that this takes is not measured.
func (c *cluster) burst(ctx context.Context, count int, pool string, atPeak func() error) (burstResult, error) {
	requestsBefore, err := c.countRequests(ctx)
	if err != nil {
		return burstResult{}, err
	}

	began := time.Now()
	cpuBefore := c.CPU()
	if err := c.startPods(ctx, count, pool); err != nil {
		return burstResult{}, err
	}
	timeToReady := time.Since(began)
	untilReady := c.cpuMillisSince(cpuBefore, count)

	if err := atPeak(); err != nil {
		return burstResult{}, err
	}

	began = time.Now()
	if err := c.deletePods(ctx, count, pool); err != nil {
		return burstResult{}, err
	}
	timeToGone := time.Since(began)

	cpuMillisPerPod := c.cpuMillisSince(cpuBefore, count)
	requestsAfter, err := c.countRequests(ctx)
	if err != nil {
		return burstResult{}, err
	}

	return burstResult{
		timeToReady:     timeToReady,
		timeToGone:      timeToGone,
		perPod:          requestsAfter.since(requestsBefore, float64(count)),
		cpuMillisPerPod: cpuMillisPerPod,
		untilReady:      untilReady,
	}, nil
}

// cpuMillisSince returns what each program has used for each Pod.
func (c *cluster) cpuMillisSince(before map[string]time.Duration, pods int) map[string]float64 {
	millis := map[string]float64{}
	for program, used := range c.CPU() {
		millis[program] = (used - before[program]).Seconds() * 1000 / float64(pods)
	}
	return millis
}

// deletePods returns once the timed Pods and their NodeClaims are gone.
func (c *cluster) deletePods(ctx context.Context, count int, pool string) error {
	err := inParallel(count, func(n int) error {
		return c.Client.Delete(ctx, newPod(timedNamespace, pool, n))
	})
	if err != nil {
		return err
	}
	if err := c.pods.awaitGone(ctx); err != nil {
		return err
	}
	if pool == noPool {
		return nil
	}

	// This wait is timed, so its pauses must not grow as those of stack.Until do.
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var claims metav1.PartialObjectMetadataList
		claims.SetGroupVersionKind(v1alpha1.GroupVersion().WithKind("NodeClaimList"))
		err := c.Client.List(ctx, &claims, client.Limit(1))
		return len(claims.Items) == 0, err
	})
}

func (c *cluster) showBurst(count int, result, floor burstResult) {
	prefix := fmt.Sprintf("%d Pods: ", count)
	showInFloors(prefix+"time to all Ready", result.timeToReady, floor.timeToReady, 3)
	showInFloors(prefix+"time to all gone, with their claims", result.timeToGone, floor.timeToGone, 4)

	programs := "each program's: until Ready and in all, and the same on the floor:"
	for _, name := range slices.Sorted(maps.Keys(result.cpuMillisPerPod)) {
		programs += fmt.Sprintf("\n    %5.2f %5.2f   %5.2f %5.2f %s",
			result.untilReady[name], result.cpuMillisPerPod[name], floor.untilReady[name], floor.cpuMillisPerPod[name], name)
	}
	show(figure{
		name:   prefix + "manager CPU for each",
		value:  result.cpuMillisPerPod[managerProgram],
		unit:   "ms",
		target: cpuTargetMillis(count),
		note:   programs,
	})
	show(figure{
		name:   prefix + "manager's peak memory",
		value:  c.manager.MiB("VmHWM"),
		unit:   "MiB",
		target: memoryTargetMiB(count),
		note:   fmt.Sprintf("%.0f MiB are the binary's own pages", c.manager.MiB("RssFile")),
	})
	show(figure{
		name:   prefix + "API writes for each",
		value:  math.Round(result.perPod.writes),
		target: 12,
		note:   fmt.Sprintf("%.2f with the Leases' and the pool's, and the floor %.2f", result.perPod.writes, floor.perPod.writes) + result.perPod.breakdown,
	})
}

func showInFloors(name string, took, floor time.Duration, target float64) {
	show(figure{
		name:   name,
		value:  took.Seconds() / floor.Seconds(),
		unit:   "floors",
		target: target,
		note:   fmt.Sprintf("%.1f s, and the floor %.1f s", took.Seconds(), floor.Seconds()),
	})
}

func cpuTargetMillis(pods int) float64 {
	if pods <= 1000 {
		return 10
	}
	return 10 * allowedGrowth
}

// memoryTargetMiB is 140 up to 1,000 Pods, and from there rises in a straight line through 400 at 10,000.
func memoryTargetMiB(pods int) float64 {
	return 140 + float64(max(pods-1000, 0))*260/9000
}
