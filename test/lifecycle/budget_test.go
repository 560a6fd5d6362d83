package lifecycle_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// budget makes a GPU on alpha cost a quarter of a dollar a second. These worlds accrue once an hour.
func budget(usd int32, action v1alpha1.BudgetAction) func(*world) {
	return func(w *world) {
		w.prices.Data["alpha.csv"] = priceHeader + "H100,OnDemand,900,\n"
		w.pool.Spec.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(usd), OnExhausted: action, Period: v1alpha1.Monthly}
	}
}

func TestASpentBudgetHoldsNewPodsUntilItIsRaised(t *testing.T) {
	// The warning shows only in the 1.6 seconds between 80% of the budget and all of it.
	w := newSerialWorld(t, budget(2, v1alpha1.Hold))
	first := w.running("first")
	w.Event(w.pool, "BudgetWarning: 80% of the budget of $2")
	w.says(w.pool, "is spent; the next begins at")
	check.Equal(w.T, "the burn rate", []float64{w.Metric(w.manager, "nebula_nodepool_burn_rate_usd_per_hour")}, []float64{900})
	w.Ready(first)
	w.Delete(first)
	w.Released(first)

	w.restart()
	held := w.pod("held")
	w.Waits(held, "BudgetExhausted")
	w.Patch(w.pool, `{"spec":{"budget":{"usd":"1000.5"}}}`)
	w.Ready(held)
	w.Until("the budget that is left", func() error {
		left := w.Metric(w.manager, "nebula_nodepool_budget_left_usd")
		return errors.Join(w.Refresh(w.pool), check.Want(left > 900 && left <= 998.5 && len(w.pool.Status.Conditions) == 1, w.pool.Status))
	})
}

func TestAPoolsBudgetCanBeQuarterlyAndOnlyWarn(t *testing.T) {
	w := newWorld(t, budget(0, v1alpha1.Warn), func(w *world) { w.pool.Spec.Budget.Period = v1alpha1.Quarterly })
	w.Event(w.pool, "BudgetExhausted: the budget of $0")
	w.running("train")
	w.OK(w.Refresh(w.pool))
	w.Contains(w.pool.Status.BudgetPeriod, "-Q")
}

func TestEveryPodInLineLearnsThatTheBudgetIsSpent(t *testing.T) {
	w := newWorld(t, budget(100, v1alpha1.Hold), atMostGPUs(1))
	w.alpha.on(launch, w.alpha.queue)
	w.pod("first")
	w.awaitStates(w.alpha, queued)
	for _, name := range []string{"a", "b", "c"} {
		w.Waits(w.pod(name), "LimitReached")
	}
	// Unlike a change to the pool, spending wakes only the first in line.
	w.alpha.edit(0, func(m *machine) { m.State, m.StartedAt = running, time.Now().Add(-time.Hour) })
	w.AwaitMetric(w.manager, `nebula_waiting_pods{reason="BudgetExhausted"}`, 3)
	w.has(w.alpha, running)
}

func TestTerminateEndsRunningPodsWhenTheBurnRateSaysSo(t *testing.T) {
	// The test allows the manager only two seconds to end both machines.
	w := newSerialWorld(t, budget(3, v1alpha1.Terminate))
	for _, pod := range []*corev1.Pod{w.pod("a", policy(corev1.RestartPolicyAlways)), w.pod("b")} {
		w.Ended(pod, corev1.PodFailed)
		check.Equal(w.T, "why it failed", pod.Status.Reason, "BudgetExhausted")
		w.Released(pod)
	}
	var spent catalog.Money
	for _, run := range w.runs() {
		spent += run.Cost
	}
	// Not a moment early, and within two seconds of both machines.
	if spent < 3*catalog.Dollar || spent > 4*catalog.Dollar {
		t.Errorf("$%s was spent of $3", spent)
	}
}

func TestACrashDuringTerminateStillFailsThePod(t *testing.T) {
	w := newWorld(t, budget(1, v1alpha1.Terminate))
	w.alpha.on(terminate, first(1, func(_ call, next func() reply) reply { w.manager.Kill(); return next() }))
	pod := w.pod("train", policy(corev1.RestartPolicyAlways))
	w.awaitStates(w.alpha, ended)
	w.restart()
	w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "why it failed", pod.Status.Reason, "BudgetExhausted")
}

func TestAnOutageDoesNotMakeTerminateKillARunForSpendThatNeverWas(t *testing.T) {
	w := newWorld(t, budget(10_000, v1alpha1.Terminate))
	w.alpha.on(launch, first(1, func(c call, _ func() reply) reply {
		return reply{Instance: w.alpha.add(c, running, func(m *machine) { m.StartedAt = m.StartedAt.Add(-time.Hour) })}
	}))
	short := w.running("short")
	survivor := w.running("survivor", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: "beta"} })
	w.manager.Kill()
	// By its claim it has cost $900. In truth it ended at once, and alpha cannot say so yet.
	w.alpha.edit(0, exits(0), func(m *machine) { m.EndedAt = m.StartedAt.Add(time.Second) })
	w.alpha.onAll(fail)
	w.Patch(w.pool, `{"spec":{"budget":{"usd":100}}}`)
	w.restart()
	w.says(w.pool, "is spent")
	w.awaitCalls(w.beta, list, 40)
	w.alpha.onAll(nil)
	w.Ended(short, corev1.PodSucceeded)
	w.says(w.pool, "2 of 2")
	w.Ready(survivor)
	w.has(w.beta, running)
}

func TestALostLedgerHoldsBudgetsAndStopsNothingElse(t *testing.T) {
	w := newWorld(t, budget(10_000, v1alpha1.Terminate))
	live := w.running("live")
	w.manager.Kill()
	w.OK(errors.Join(os.RemoveAll(w.dataDir), os.Mkdir(w.dataDir, 0o700), os.WriteFile(filepath.Join(w.dataDir, "ledger.db"), make([]byte, 9999), 0o600)))
	w.restart("--accrue=1s")
	held := w.pod("held")
	w.Waits(held, "the ledger may lack runs that ended before")
	w.says(w.pool, "nebula ledger acknowledge")
	check.Equal(w.T, "the spend, and the run that was rebuilt", []string{w.pool.Status.SpentUSD, string(w.runs()[0].Pod.UID)}, []string{"", string(live.UID)})
	w.AwaitMetric(w.manager, "nebula_ledger_gaps", 1)
	output, err := w.TryCLI("ledger", "verify", "--data-dir", w.dataDir)
	w.Refused(errors.Join(err, errors.New(output)), "exit status 1", "may lack runs")
	w.Ready(live)
	w.CLI("ledger", "acknowledge", "--data-dir", w.dataDir)
	w.Ready(held)
}

func TestAFullDiskHoldsBudgetsAndStopsNoTermination(t *testing.T) {
	w := newWorld(t, budget(10_000, v1alpha1.Hold))
	live := w.running("live")
	claim := w.Claim(live)
	// No file of the manager's can be written past this size.
	room := func(bytes uint64) {
		w.OK(unix.Prlimit(w.manager.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	room(1)
	w.Delete(live)
	w.Gone(live)
	w.says(claim, "write the ledger")
	held := w.pod("held")
	w.Waits(held, "the spend against the budget is unknown")
	room(unix.RLIM_INFINITY)
	w.Ready(held)
	w.Released(live)

	t.Log("a write that changes nothing does not pass for room on the disk")
	w.Delete(held)
	w.Released(held)
	w.restart("--accrue=1s")
	room(1)
	w.says(w.pool, "write the ledger")
	w.Waits(w.pod("idle"), "the spend against the budget is unknown")
	room(unix.RLIM_INFINITY)
}

func TestTheLedgerFollowsTheProvidersTimes(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.MinimumBilled = time.Minute })
	unwatched, lost := w.running("unwatched"), w.running("lost")
	w.restart("--accrue=1s")
	var seen time.Time
	w.Until("a sighting on the claim", func() error {
		status := w.Claim(lost).Status
		if status.LastSeenAt != nil {
			seen = status.LastSeenAt.Truncate(time.Millisecond)
		}
		return check.Want(!seen.IsZero() && status.EstimatedCostUSD != "", status)
	})
	w.manager.Kill()
	killed := time.Now()
	w.alpha.edit(0, exits(0), func(m *machine) { m.EndedAt = m.StartedAt.Add(time.Second) })
	w.alpha.edit(1, exits(0), hide)
	w.stray(aged, func(m *machine) { m.StartedAt = m.CreatedAt })
	w.restart()
	w.Released(unwatched)
	w.Released(lost)
	runs := map[string]accrual.Charge{}
	w.Until("the orphan's end", func() error {
		for _, run := range w.runs() {
			runs[run.Pod.Name] = run
		}
		return check.Want(runs[""].Outcome == v1alpha1.ReasonOrphan, runs[""])
	})
	if run := runs["unwatched"]; run.Through.Sub(run.Start) != time.Second || run.Cost != catalog.Dollar/15 || run.Estimated {
		t.Errorf("a second at $4 an hour, with a minimum of a minute, is %+v", run)
	}
	if run := runs["lost"]; !run.Estimated || run.Through.Before(seen) || run.Through.After(killed) || run.Latest.Before(killed) {
		t.Errorf("a run that was lost after %s is %+v", killed, run)
	}
	check.Equal(w.T, "the orphan's end", runs[""].Through.UnixMilli(), w.alpha.all()[2].EndedAt.UnixMilli())
}

func TestACostOnlyUpdateWakesNoController(t *testing.T) {
	w := newWorld(t)
	w.restart("--accrue=1s")
	pod := w.running("train")
	writes := func(n int) {
		for range n {
			version := w.Claim(pod).ResourceVersion
			w.Until("the next cost", func() error { return check.Want(w.Claim(pod).ResourceVersion != version, version) })
		}
	}
	passes := func() []string {
		text, err := w.manager.Page(w.Ctx(), "/metrics")
		w.OK(err)
		return regexp.MustCompile(`controller_runtime_reconcile_total{controller="(claim|release|placement|pod-status|nodepool).*`).FindAllString(text, -1)
	}
	writes(3)
	before := passes()
	writes(3)
	w.Contains(strings.Join(before, ""), "claim-alpha", "release", "placement", "pod-status", "nodepool")
	check.Equal(w.T, "the passes", passes(), before)
}
