package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// restWindow is long enough for two accrual passes and two sweeps.
	restWindow = 2 * time.Minute

	providerCallsMetric = "nebula_provider_calls_total"
)

// measureAtRest shows what the manager does while Pods only keep running, beside a large ledger. It then times the commands.
func measureAtRest(ctx context.Context, profiler profiler, s size, watch *stopwatch) error {
	withHistory := func(ctx context.Context, c *cluster) error {
		if err := writeHistory(ctx, c.DataDir(), s.pastRuns(), s.teams(), lastDays(365)); err != nil {
			return err
		}
		return withNebula(ctx, c)
	}

	return inNewCluster(ctx, withHistory, func(ctx context.Context, c *cluster) error {
		if err := c.startPods(ctx, s.pods(), openPool); err != nil {
			return err
		}
		if err := c.measureIdleLoad(ctx, profiler, s.pods()); err != nil {
			return err
		}
		seconds, err := c.managerMetric(ctx, "nebula_last_accrual_duration_seconds")
		if err != nil {
			return err
		}
		watch.note("an accrual pass", seconds)
		return c.timeClusterCommands(ctx, s, watch)
	})
}

// load is the work that the manager and the API server have done since they started.
type load struct {
	requests      requestCounts
	providerCalls float64
	managerCPU    time.Duration
}

func (c *cluster) readLoad(ctx context.Context) (load, error) {
	requests, err := c.countRequests(ctx)
	if err != nil {
		return load{}, err
	}
	providerCalls, err := c.managerMetric(ctx, providerCallsMetric)
	if err != nil {
		return load{}, err
	}
	return load{requests: requests, providerCalls: providerCalls, managerCPU: c.managerCPU()}, nil
}

func (c *cluster) measureIdleLoad(ctx context.Context, profiler profiler, pods int) error {
	before, err := c.readLoad(ctx)
	if err != nil {
		return err
	}

	end := time.Now().Add(restWindow)
	if err := profiler.save(ctx, c.manager.Page, "cpu-rest", "profile?seconds=100"); err != nil {
		return err
	}
	if err := letPass(ctx, time.Until(end)); err != nil {
		return err
	}

	after, err := c.readLoad(ctx)
	if err != nil {
		return err
	}

	perSecond := after.requests.since(before.requests, restWindow.Seconds())
	cpuPercent := percentOfCore(after.managerCPU-before.managerCPU, restWindow)
	show(figure{
		name:   fmt.Sprintf("%d Pods at rest: API writes", pods),
		value:  perSecond.writes,
		unit:   "a s",
		target: 20,
		note:   fmt.Sprintf("the manager uses %.1f%% of a core, and has used %.0f MiB", cpuPercent, c.manager.MiB("VmHWM")) + perSecond.breakdown,
	})
	show(figure{
		name:   fmt.Sprintf("%d Pods at rest: provider calls", pods),
		value:  (after.providerCalls - before.providerCalls) / restWindow.Minutes(),
		unit:   "a min",
		target: 14,
		note:   "a list every 5 s, and one for the sweep",
	})
	return nil
}
