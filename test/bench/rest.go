package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	pastRunsPerPod = 100
	// restWindow is long enough for two accrual passes and two sweeps.
	restWindow = 2 * time.Minute

	providerCallsMetric = "nebula_provider_calls_total"
)

// The bench times a plan between these two versions of the open pool.
const (
	plannedPool = "{apiVersion: nebula.inftyai.com/v1alpha1, kind: NodePool, metadata: {name: open}, spec: {%s}}"
	specBefore  = "providers: [{name: modal}]"
	specAfter   = "strategy: Weighted, providers: [{name: modal, weight: 2}, {name: runpod}, {name: aws}]"
)

// measureAtRest shows what the manager does while Pods only keep running, beside a large ledger.
func measureAtRest(ctx context.Context, profiler profiler, pods int) error {
	pastRuns := pastRunsPerPod * pods
	withHistory := func(ctx context.Context, c *cluster) error {
		if err := writeHistory(ctx, c.DataDir(), pastRuns, 20, lastYear()); err != nil {
			return err
		}
		return withNebula(ctx, c)
	}

	return inNewCluster(ctx, withHistory, func(ctx context.Context, c *cluster) error {
		if err := c.startPods(ctx, pods, openPool); err != nil {
			return err
		}
		if err := c.measureIdleLoad(ctx, profiler, pods); err != nil {
			return err
		}
		if err := c.measureAccrual(ctx, pastRuns, pods); err != nil {
			return err
		}
		return c.measureReportAndPlan(ctx, pastRuns)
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
		note:   fmt.Sprintf("the manager uses %.1f%% of a core", cpuPercent) + perSecond.breakdown,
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

func (c *cluster) measureAccrual(ctx context.Context, pastRuns, pods int) error {
	seconds, err := c.managerMetric(ctx, "nebula_last_accrual_duration_seconds")
	if err != nil {
		return err
	}
	show(figure{
		name:   fmt.Sprintf("%d past runs, %d live: accrual pass", pastRuns, pods),
		value:  seconds,
		unit:   "s",
		target: 1,
		note:   fmt.Sprintf("the manager's peak memory is %.0f MiB", c.manager.MiB("VmHWM")),
	})
	return nil
}

func (c *cluster) measureReportAndPlan(ctx context.Context, pastRuns int) error {
	report := &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "weekly"}}
	report.Spec.SourceRef.Name = "none"
	report.Spec.GroupBy = []string{"team"}
	if err := c.Client.Create(ctx, report); err != nil {
		return err
	}
	if err := c.writeFleetFolder("before", specBefore); err != nil {
		return err
	}
	if err := c.writeFleetFolder("after", specAfter); err != nil {
		return err
	}

	if err := c.measureCommand(ctx, pastRuns, "report", "--out=reports"); err != nil {
		return err
	}
	return c.measureCommand(ctx, pastRuns, "plan", "before", "after")
}

func (c *cluster) writeFleetFolder(name, poolSpec string) error {
	dir := filepath.Join(c.Dir, name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "pool.yaml"), fmt.Appendf(nil, plannedPool, poolSpec), 0o600)
}

// measureCommand times a nebula command that reads the ledger.
func (c *cluster) measureCommand(ctx context.Context, pastRuns int, args ...string) error {
	args = append(args, "--data-dir="+c.DataDir())

	began := time.Now()
	if _, err := c.Run(ctx, c.Nebula(), args...); err != nil {
		return err
	}
	show(figure{
		name:   fmt.Sprintf("%d past runs: nebula %s", pastRuns, args[0]),
		value:  time.Since(began).Seconds(),
		unit:   "s",
		target: 5,
	})
	return nil
}
