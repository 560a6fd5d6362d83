package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	budgetCount  = 500
	budgetedRuns = 1_000_000
	// livePods run throughout, and heldPods wait on a Budget that is spent.
	livePods = 1000
	heldPods = 500
	heldTeam = "held"

	passMetric = "nebula_last_accrual_timestamp_seconds"
)

// measureBudgets times a pass and one Pod's start beside many Budgets. Every past run is in the quarter that they count.
func measureBudgets(ctx context.Context) error {
	withHistory := func(ctx context.Context, c *cluster) error {
		now := time.Now().UTC()
		quarter := accrual.Span{From: accrual.PeriodAt(v1alpha1.Quarterly, now).From, To: now}
		if err := writeHistory(ctx, c.DataDir(), budgetedRuns, budgetCount, quarter); err != nil {
			return err
		}
		return withNebula(ctx, c)
	}

	return inNewCluster(ctx, withHistory, func(ctx context.Context, c *cluster) error {
		prefix := fmt.Sprintf("%d Budgets, %d runs: ", budgetCount, budgetedRuns)
		if err := c.addBudgets(ctx); err != nil {
			return err
		}
		if err := c.addTeamPods(ctx, livePods, teamName); err != nil {
			return err
		}
		if err := c.awaitMetric(ctx, "nebula_pod_ready_seconds_count", livePods); err != nil {
			return err
		}
		if err := c.measurePass(ctx, prefix); err != nil {
			return err
		}
		if err := c.measureStart(ctx, prefix+"one Pod's start"); err != nil {
			return err
		}
		if err := c.measureNewBudget(ctx, prefix); err != nil {
			return err
		}
		if err := c.addTeamPods(ctx, heldPods, func(int) string { return heldTeam }); err != nil {
			return err
		}
		if err := c.awaitWaiting(ctx, heldPods); err != nil {
			return err
		}
		return c.measureStart(ctx, fmt.Sprintf("%sthe same, beside %d held Pods", prefix, heldPods))
	})
}

// newBudget returns a team's Budget. Periods and time zones differ, so that the Budgets share few spans.
func newBudget(team string, n int, usd int32) *v1alpha1.Budget {
	periods := []v1alpha1.Period{v1alpha1.Quarterly, v1alpha1.Monthly, v1alpha1.Weekly}
	zones := []string{"UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata"}

	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: team}}
	budget.Spec.Selector.CostLabels = map[string]v1alpha1.LabelValue{"team": v1alpha1.LabelValue(team)}
	budget.Spec.USD = intstr.FromInt32(usd)
	budget.Spec.Period = periods[n%len(periods)]
	budget.Spec.TimeZone = zones[n%len(zones)]
	budget.Spec.Limits.GPUs = new(int32(1000))
	return budget
}

// addBudgets returns once each team has a Budget that has counted its earlier runs.
func (c *cluster) addBudgets(ctx context.Context) error {
	err := inParallel(budgetCount, func(n int) error {
		return c.Client.Create(ctx, newBudget(teamName(n), n, 100_000_000))
	})
	if err != nil {
		return err
	}
	return c.awaitCounted(ctx)
}

func (c *cluster) awaitCounted(ctx context.Context) error {
	return stack.Until(ctx, "each Budget's spend", func(ctx context.Context) error {
		var budgets v1alpha1.BudgetList
		if err := c.Client.List(ctx, &budgets); err != nil {
			return err
		}
		for _, budget := range budgets.Items {
			if budget.Status.SpentUSD == "" {
				return fmt.Errorf("%s has none", budget.Name)
			}
		}
		return nil
	})
}

// addTeamPods creates Pods that are not timed. The nth belongs to the team that teamOf names.
func (c *cluster) addTeamPods(ctx context.Context, count int, teamOf func(n int) string) error {
	return inParallel(count, func(n int) error {
		pod := newPod(backgroundNamespace, openPool, n)
		pod.Labels["team"] = teamOf(n % budgetCount)
		pod.Name = pod.Labels["team"] + "-" + pod.Name
		return c.Client.Create(ctx, pod)
	})
}

// measurePass times the booking, the reading of the ledger and the check of every scope, from one pass to the next.
func (c *cluster) measurePass(ctx context.Context, prefix string) error {
	before, err := c.afterNextPass(ctx)
	if err != nil {
		return err
	}
	after, err := c.afterNextPass(ctx)
	if err != nil {
		return err
	}

	secondsIn := func(controller string) float64 {
		series := fmt.Sprintf("controller_runtime_reconcile_time_seconds_sum{controller=%q}", controller)
		return stack.Sum(after, series) - stack.Sum(before, series)
	}
	booking := stack.Sum(after, "nebula_last_accrual_duration_seconds")
	reading := secondsIn("quota-reader")
	checking := secondsIn("quota")
	show(figure{
		name:   fmt.Sprintf("%sa pass with %d live", prefix, livePods),
		value:  booking + reading + checking,
		unit:   "s",
		target: 1,
		note: fmt.Sprintf("booking %.2f s, reading %.2f s, checking %.2f s; the manager's peak memory is %.0f MiB",
			booking, reading, checking, c.manager.MiB("VmHWM")),
	})
	return nil
}

// afterNextPass returns the manager's metrics once it has done all that follows its next accrual pass.
func (c *cluster) afterNextPass(ctx context.Context) (string, error) {
	last, err := c.managerMetric(ctx, passMetric)
	if err != nil {
		return "", err
	}
	err = stack.Until(ctx, "an accrual pass", func(ctx context.Context) error {
		newest, err := c.managerMetric(ctx, passMetric)
		if err == nil && newest == last {
			return fmt.Errorf("the last was at %.0f", last)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if err := letPass(ctx, 20*time.Second); err != nil {
		return "", err
	}
	return c.manager.Page(ctx, "/metrics")
}

func (c *cluster) measureStart(ctx context.Context, name string) error {
	millis, err := c.medianMillisToReady(ctx, prepareNothing)
	if err != nil {
		return err
	}
	show(figure{name: name, value: millis, unit: "ms", target: latencyTargetMillis})
	return nil
}

// measureNewBudget gives the held team a Budget of nothing, and times the reading of its whole quarter.
func (c *cluster) measureNewBudget(ctx context.Context, prefix string) error {
	began := time.Now()
	if err := c.Client.Create(ctx, newBudget(heldTeam, 0, 0)); err != nil {
		return err
	}
	if err := c.awaitCounted(ctx); err != nil {
		return err
	}
	show(figure{name: prefix + "a new Budget's first count", value: time.Since(began).Seconds(), unit: "s", target: 10})
	return nil
}
