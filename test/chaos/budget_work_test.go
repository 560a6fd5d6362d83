package chaos_test

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

const (
	teamLabel = "team"
	// limitedTeam has Jobs in two pools, and teamLimit GPUs for all of them.
	limitedTeam = "vision"
	teamLimit   = 3
	// grantUSD buys about 20 seconds of one GPU.
	grantUSD = "0.02"
)

// grant is a team with one Job, which wants far more money than the team's Budget has.
type grant struct {
	team        string
	usd         catalog.Money
	onExhausted v1alpha1.BudgetAction
	job         *batchv1.Job
}

// teamBudget returns the Budget of limitedTeam for Git, with another amount each time.
func (w *world) teamBudget() string {
	return fmt.Sprintf(`{apiVersion: nebula.inftyai.com/v1alpha1, kind: Budget, metadata: {name: %[1]s}, spec: {
  selector: {costLabels: {%[2]s: %[1]s}}, usd: %[3]d, period: Quarterly, onExhausted: Terminate, limits: {gpus: %[4]d}}}`,
		limitedTeam, teamLabel, 100_000+w.dice.IntN(1000), teamLimit)
}

func (w *world) drawTeam(template *corev1.PodTemplateSpec) {
	if w.dice.IntN(3) == 0 {
		template.Labels[teamLabel] = limitedTeam
	}
}

// addGrant takes turns. Under Terminate the Job has one Pod that never ends, and under Hold one short Pod after another.
func (w *world) addGrant() {
	usd, err := catalog.ParseMoney(grantUSD)
	w.OK(err)
	g := &grant{team: fmt.Sprint("grant-", len(w.grants)+1), usd: usd, onExhausted: v1alpha1.Terminate}
	g.job = &batchv1.Job{ObjectMeta: w.Meta(g.team), Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}
	script := "sleep 86400"
	if len(w.grants)%2 == 1 {
		g.onExhausted = v1alpha1.Hold
		g.job.Spec = batchv1.JobSpec{BackoffLimit: new(int32(100)), Completions: new(int32(1000))}
		script = "sleep 8"
	}
	g.job.Spec.Template = w.template("batch", g.team, script, 0, corev1.RestartPolicyNever)
	g.job.Spec.Template.Labels[teamLabel] = g.team
	// As process 1 of its container, the shell would wait out a longer one.
	g.job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	if w.dice.IntN(2) == 0 {
		needAgent(&g.job.Spec.Template.Spec)
	}

	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: g.team}}
	budget.Spec.Selector.CostLabels = map[string]v1alpha1.LabelValue{teamLabel: v1alpha1.LabelValue(g.team)}
	budget.Spec.Allowance = v1alpha1.Allowance{USD: intstr.FromString(grantUSD), Period: v1alpha1.Quarterly, OnExhausted: g.onExhausted}
	w.Create(budget, g.job)
	w.grants = append(w.grants, g)

	// Older ones would crowd out the other work.
	const atOnce = 4
	if len(w.grants) > atOnce {
		w.removeGrant(w.grants[len(w.grants)-atOnce-1])
	}
}

func (w *world) removeGrant(g *grant) {
	w.doomWorkload("Job/" + g.job.Name)
	w.remove(g.job)
}

// removeHeldGrants removes the Jobs that would wait for the next quarter. Under Terminate too, a machine that never started can have spent it all.
func (w *world) removeHeldGrants() {
	for _, pod := range w.Pods() {
		g := w.grantOf(pod.Labels[teamLabel])
		if g != nil && len(pod.Spec.SchedulingGates) > 0 && strings.Contains(w.Events(&pod), string(v1alpha1.ReasonBudgetExhausted)) {
			w.removeGrant(g)
		}
	}
}

func (w *world) budgets() []v1alpha1.Budget {
	var list v1alpha1.BudgetList
	w.OK(w.Client.List(w.Context(), &list))
	return list.Items
}

func isBusy(budget v1alpha1.Budget) bool {
	return budget.Status.GPUs > 0 || budget.Status.SpentUSD == ""
}

// grantOf returns nil for any other team.
func (d deeds) grantOf(team string) *grant {
	at := slices.IndexFunc(d.grants, func(g *grant) bool { return g.team == team })
	if at < 0 {
		return nil
	}
	return d.grants[at]
}
