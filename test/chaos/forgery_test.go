package chaos_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// forge changes one fact of a clean run at a time, and wants the audit to see it.
func forge(t *testing.T, clean evidence) {
	everyRun := func(change func(*accrual.Run)) func(*evidence) {
		return func(e *evidence) {
			for i := range e.runs {
				change(&e.runs[i])
			}
		}
	}
	for _, forgery := range []struct {
		rule   string
		change func(*evidence)
	}{
		{noClaim, func(e *evidence) { e.machines[0].ended = time.Time{} }},
		{noClaim, func(e *evidence) { e.machines[0].id = "another" }},
		{noClaim, everyRun(func(r *accrual.Run) { r.Orphan = true })},
		{noClaim, func(e *evidence) { e.machines[0].lingers = true }},
		{twice, func(e *evidence) { e.journal = slices.Concat(e.journal, e.journal) }},
		{killed, func(e *evidence) { e.journal = nil }},
		{killed, func(e *evidence) { e.doomed, e.cleared = nil, time.Time{} }},
		{untrue, func(e *evidence) {
			for i := range e.pods {
				e.pods[i].Status = corev1.PodStatus{Phase: corev1.PodFailed}
			}
		}},
		{exceeded + ": the pool", func(e *evidence) { e.firstOwned().gpus = limit + 1 }},
		{exceeded + ": the team", func(e *evidence) {
			m := e.firstOwned()
			m.gpus = teamLimit + 1
			e.census[m.pod] = podRecord{team: limitedTeam}
		}},
		{noClaim, func(e *evidence) { e.machines[0].pod = "another" }},
		{unequal, everyRun(func(r *accrual.Run) { r.Pool = "another" })},
		{unequal, everyRun(func(r *accrual.Run) { r.Labels = map[string]string{teamLabel: "another"} })},
		{unequal, everyRun(func(r *accrual.Run) { r.MachineGPUs = limit })},
		{relayLate, func(e *evidence) { e.relayRan = nil }},
		{unguarded, func(e *evidence) { e.unguarded = []string{"a relay"} }},
		{addressReused, func(e *evidence) { e.deletedInUse = []string{"a relay"} }},
		{overspent, func(e *evidence) {
			// Every machine is of one team, which has next to no money.
			e.grants = []*grant{{team: "poor", usd: 1, onExhausted: v1alpha1.Hold}}
			for uid := range e.census {
				e.census[uid] = podRecord{team: "poor"}
			}
		}},
		{wrongSpend, func(e *evidence) { e.budgets[0].Status.SpentUSD = "1000" }},
		{wrongSpend, func(e *evidence) {
			for i := range e.budgets {
				e.budgets[i].Status.SpentUSD = "0"
			}
		}},
		{stuck, func(e *evidence) { e.stuck = []error{errors.New("a claim")} }},
		{notOnePR, func(e *evidence) { e.branches = slices.Concat(e.branches, e.branches[:1]) }},
		{notOnePR, func(e *evidence) { e.branches = e.branches[1:] }},
		{unequal, everyRun(func(r *accrual.Run) { r.Start = r.Start.Add(3 * time.Second) })},
		{unequal, everyRun(func(r *accrual.Run) { r.Through = r.Through.Add(3 * time.Second) })},
		{unequal, everyRun(func(r *accrual.Run) { r.Latest = r.Through.Add(time.Hour) })},
		{unequal, func(e *evidence) { e.runs = slices.Concat(e.runs, e.runs) }},
	} {
		e := clean
		e.machines, e.runs, e.pods = slices.Clone(e.machines), slices.Clone(e.runs), slices.Clone(e.pods)
		e.census = maps.Clone(e.census)
		e.budgets = slices.Clone(e.budgets)
		forgery.change(&e)
		if breaches := e.audit(); !slices.ContainsFunc(breaches, func(breach string) bool { return strings.HasPrefix(breach, forgery.rule) }) {
			t.Errorf("%s went unseen: %q", forgery.rule, breaches)
		}
	}
}

// firstOwned returns a machine whose claim no restore has lost.
func (e *evidence) firstOwned() *machine {
	return &e.machines[slices.IndexFunc(e.machines, func(m machine) bool { return !e.rewound(m.created) })]
}
