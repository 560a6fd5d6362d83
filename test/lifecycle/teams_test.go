package lifecycle_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// teamBudget creates a Budget for the Pods with a label such as team=vision, and waits until the manager has it.
func (w *world) teamBudget(name, label string, usd int32, changes ...func(*v1alpha1.BudgetSpec)) *v1alpha1.Budget {
	w.Helper()
	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: name}}
	budget.Spec.USD = intstr.FromInt32(usd)
	budget.Spec.Period = v1alpha1.Quarterly
	if key, value, isLabel := strings.Cut(label, "="); isLabel {
		budget.Spec.Selector.CostLabels = map[string]v1alpha1.LabelValue{key: v1alpha1.LabelValue(value)}
	}
	for _, change := range changes {
		change(&budget.Spec)
	}
	w.Create(budget)
	w.Cleanup(func() { w.OK(client.IgnoreNotFound(w.Client.Delete(w.Ctx(), budget))) })
	w.Until("the status of "+name, func() error {
		return errors.Join(w.Refresh(budget), check.Want(budget.Status.ObservedGeneration > 0, budget.Status))
	})
	return budget
}

func terminating(spec *v1alpha1.BudgetSpec) { spec.OnExhausted = v1alpha1.Terminate }

func teamGPUs(gpus int32) func(*v1alpha1.BudgetSpec) {
	return func(spec *v1alpha1.BudgetSpec) { spec.Limits.GPUs = &gpus }
}

func team(name string) func(*corev1.Pod) { return func(pod *corev1.Pod) { pod.Labels["team"] = name } }

// dear makes a GPU cost a quarter of a dollar a second.
func dear(w *world) {
	w.prices.Data["alpha.csv"] = priceHeader + "H100,OnDemand,900,\n"
	w.pool.Spec.Providers = w.pool.Spec.Providers[:1]
}

func TestABudgetHoldsItsTeamInEveryPoolAndUnderAnyName(t *testing.T) {
	w := newWorld(t, dear, atMostGPUs(4))
	other := w.NewPool("alpha")
	other.Name += "-other"
	w.Create(other)
	defer w.Delete(other)
	inOther := func(pod *corev1.Pod) { pod.Labels[v1alpha1.NodePoolLabel] = other.Name }

	t.Log("a run that was over before the Budget was made counts")
	w.alpha.on(launch, first(1, w.alpha.queue))
	earlier := w.pod("earlier", team("vision"))
	w.awaitStates(w.alpha, queued)
	w.alpha.edit(0, exits(0), func(m *machine) { m.StartedAt = m.EndedAt.Add(-4 * time.Second) })
	w.Released(earlier)
	budget := w.teamBudget("vision", "team=vision", 1)
	w.says(budget, "is spent")
	w.Event(budget, "BudgetExhausted: the budget of $1 for "+budget.Status.Period)
	w.Contains(strings.Join(strings.Fields(w.kubectl("get", "budgets")), " "), "BUDGET SPENT SHARE USD/H RUNS OUT READY", " 1 1.00 100% 0 False")
	w.AwaitMetric(w.manager, `nebula_budget_usd{budget="vision"}`, 1)
	held := w.pod("held", team("vision"))
	elsewhere := w.pod("elsewhere", team("vision"), inOther)
	w.Waits(held, `BudgetExhausted: Budget "vision"`)
	w.Waits(elsewhere, `BudgetExhausted: Budget "vision"`)
	w.running("younger", team("speech"))

	t.Log("its successor under another name holds them too, also after a crash")
	renamed := w.teamBudget("eyes", "team=vision", 1)
	w.Delete(budget)
	w.AwaitMetric(w.manager, `nebula_budget_usd{budget="vision"}`, 0)
	w.restart()
	w.Waits(held, `Budget "eyes"`)
	w.Waits(elsewhere, `Budget "eyes"`)

	t.Log("under Warn they run")
	w.Patch(renamed, `{"spec":{"onExhausted":"Warn"}}`)
	w.Ready(held)
	w.Ready(elsewhere)
	w.says(renamed, "no Pod waits for that")
	check.Equal(w.T, "its conditions", []bool{conditions.IsReady(renamed), conditions.IsTrue(renamed, v1alpha1.BudgetLowCondition)}, []bool{true, true})

	t.Log("with more money, it says when that runs out")
	w.Patch(renamed, `{"spec":{"usd":300}}`)
	w.Until("a forecast", func() error {
		err := w.Refresh(renamed)
		status := renamed.Status
		// $300 last for ten minutes.
		tooLate := time.Now().Add(11 * time.Minute).After(accrual.PeriodAt(v1alpha1.Quarterly, time.Now().UTC()).To)
		foreseen := status.RunsOutAt != nil && time.Until(status.RunsOutAt.Time) > 8*time.Minute && time.Until(status.RunsOutAt.Time) < 11*time.Minute
		return errors.Join(err, check.Want(status.BurnRateUSDPerHour == "1800" && status.GPUs == 2 && (foreseen || tooLate), status))
	})
	if renamed.Status.RunsOutAt != nil {
		printed := strings.Join(strings.Fields(w.kubectl("get", "budgets")), " ")
		w.OK(check.Want(regexp.MustCompile(`% 1800 \d{4}-\d\d-\d\dT`).MatchString(printed), printed))
	}
}

func (w *world) kubectl(args ...string) string {
	w.Helper()
	output, err := w.Kubectl(args...)
	w.OK(err)
	return output
}

func TestABudgetThatCannotCountAPodHoldsIt(t *testing.T) {
	w := newWorld(t)
	budget := w.teamBudget("lab", "lab=optics", 1000)
	pod := w.pod("train", func(pod *corev1.Pod) { pod.Labels["lab"] = "optics" })
	w.Waits(pod, `InvalidBudget: Budget "lab" selects the Pod`)
	w.running("other")

	w.Delete(budget)
	w.Ready(pod)
}

func TestAPodCanNeitherDodgeItsTeamsBudgetNorDrainAnothers(t *testing.T) {
	w := newWorld(t, dear)
	w.kubectl("label", "namespace", w.Namespace, "team=vision")
	vision := w.teamBudget("vision", "team=vision", 1_000_000, terminating)
	speech := w.teamBudget("speech", "team=speech", 1, terminating)
	typo := w.teamBudget("typo", "taem=vision", 0, terminating)
	w.says(typo, "not in the manager's --cost-labels")

	pod := w.running("train", team("speech"), policy(corev1.RestartPolicyAlways))
	w.Event(pod, "CostLabelDiffers: the Pod has team=speech, and its namespace team=vision")
	w.Patch(vision, `{"spec":{"usd":1}}`)
	w.Ended(pod, corev1.PodFailed)
	w.Contains(pod.Status.Reason+": "+pod.Status.Message, `BudgetExhausted: Budget "vision"`)
	w.Released(pod)

	run := w.runs()[0]
	check.Equal(w.T, "what the ledger has", []string{run.Labels["team"], run.NamespaceLabels["team"]}, []string{"speech", "vision"})
	w.OK(w.Refresh(speech))
	check.Equal(w.T, "the other team's spend", speech.Status.SpentUSD, "0.00")
}

func TestALabelOnAJobCountsAndItsBudgetEndsNoOtherPod(t *testing.T) {
	w := newWorld(t, dear)
	bystander := w.running("bystander", team("speech"))
	job := &batchv1.Job{ObjectMeta: w.Meta("train"), Spec: batchv1.JobSpec{Template: w.Template("train", corev1.RestartPolicyNever)}}
	job.Labels = map[string]string{"team": "vision"}
	job.Spec.BackoffLimit = new(int32(0))
	w.teamBudget("vision", "team=vision", 1, terminating)
	w.Create(job)

	w.awaitStates(w.alpha, running, ended)
	w.Until("the Job's run", func() error {
		costs := w.CLI("cost", "--data-dir", w.dataDir, "--where=team=vision", "--by=workload,outcome")
		return check.Want(strings.Contains(strings.Join(strings.Fields(costs), " "), "/Job/train BudgetExhausted 1 "), costs)
	})
	w.Ready(bystander)
}
