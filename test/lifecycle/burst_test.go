package lifecycle_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

var wholeBurst = flag.Bool("whole-burst", false, "run every Pod of the burst over overlapping scopes, and not only the first ones")

// scopesOf returns those that the burst's nth Pod is in. Every fifth belongs to the team that has no money.
func scopesOf(n int) (team, project, pool string) {
	return fmt.Sprint("team-", n%5), fmt.Sprint("project-", n%3), fmt.Sprint("pool-", n%2)
}

func TestABurstOverOverlappingScopesPassesNoLimitThroughKills(t *testing.T) {
	const pods = 1000
	launches := 120
	if *wholeBurst {
		launches = pods * 4 / 5
	}
	// A GPU costs $4 an hour, so the limit on the whole cluster is 13 of them.
	limits := map[string]int32{"team-1": 2, "team-2": 4, "team-3": 6, "project-0": 5, "project-1": 3, "pool-0": 8, "pool-1": 7, "all": 13}
	w := newSerialWorld(t)
	w.teamBudget("team-0", "team=team-0", 0)
	w.teamBudget("all", "", 1000, func(spec *v1alpha1.BudgetSpec) { spec.Limits.USDPerHour = new(intstr.FromInt32(4 * limits["all"])) })
	for name, gpus := range limits {
		switch kind, _, _ := strings.Cut(name, "-"); kind {
		case "team", "project":
			w.teamBudget(name, kind+"="+name, 1000, teamGPUs(gpus))
		case "pool":
			pool := w.NewPool("alpha")
			pool.Name = name
			pool.Spec.Limits.GPUs = &gpus
			w.Create(pool)
			defer w.Delete(pool)
		}
	}

	// The cloud itself counts what runs, at each launch. Some launches kill the manager before it has the reply.
	var doomed atomic.Bool
	w.alpha.on(launch, func(_ call, next func() reply) reply {
		answer := next()
		w.checkBurst(limits)
		if doomed.CompareAndSwap(true, false) {
			w.manager.Kill()
		}
		return answer
	})
	var creating errgroup.Group
	creating.SetLimit(16)
	for n := range pods {
		pod := w.NewPod(fmt.Sprint(n), "train")
		pod.Labels["team"], pod.Labels["project"], pod.Labels[v1alpha1.NodePoolLabel] = scopesOf(n)
		creating.Go(func() error { return w.Client.Create(w.Ctx(), pod) })
	}
	w.OK(creating.Wait())
	w.AwaitMetric(w.manager, `nebula_waiting_pods{reason="BudgetExhausted"}`, pods/5)
	w.Until("the cluster to be full", func() error { return check.Want(len(w.alpha.all()) == int(limits["all"]), w.launched()) })

	const step = 40
	for made := step; made <= launches; made += step {
		w.finishUntil(func() bool { return len(w.alpha.all()) >= made-step/2 })
		doomed.Store(true)
		w.finishUntil(func() bool { return !doomed.Load() })
		w.restart()
		w.finishUntil(func() bool { return len(w.alpha.all()) >= made })
	}
}

// finishUntil lets every machine succeed, again and again, until a condition holds.
func (w *world) finishUntil(holds func() bool) {
	w.Helper()
	w.Until("more launches", func() error {
		if holds() {
			return nil
		}
		for i, state := range w.alpha.states() {
			if state == running {
				w.alpha.edit(i, exits(0))
			}
		}
		return fmt.Errorf("there were %d", len(w.alpha.all()))
	})
}

// checkBurst holds the machines that run against the limits. It may be called from any goroutine.
func (w *world) checkBurst(limits map[string]int32) {
	used := map[string]int32{}
	for _, m := range w.alpha.all() {
		if m.State == ended {
			continue
		}
		n, _ := strconv.Atoi(variable(m.Workload, "HOSTNAME"))
		team, project, pool := scopesOf(n)
		for _, scope := range []string{team, project, pool, "all"} {
			used[scope]++
		}
	}
	for scope, gpus := range used {
		if limit, limited := limits[scope]; limited && gpus > limit || scope == "team-0" {
			w.Errorf("%s runs %d GPUs, and allows %d", scope, gpus, limit)
		}
	}
}
