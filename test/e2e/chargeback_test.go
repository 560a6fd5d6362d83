package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// asEngineer returns a way to run `kubectl nebula` with only the role edit, in the test's namespace.
func (e env) asEngineer() func(args ...string) string {
	e.kubectl("create", "rolebinding", "engineer", "--clusterrole=edit", "--user="+e.Namespace)
	config, err := clientcmd.LoadFromFile(e.Kubeconfig)
	e.OK(err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = e.Namespace
	config.AuthInfos[current.AuthInfo].Impersonate = e.Namespace
	kubeconfig := filepath.Join(e.TempDir(), "kubeconfig")
	e.OK(clientcmd.WriteToFile(*config, kubeconfig))
	e.Until("the role", func() error {
		_, err := e.Kubectl("--kubeconfig", kubeconfig, "get", "jobs")
		return err
	})

	return func(args ...string) string {
		e.Helper()
		environment := []string{"KUBECONFIG=" + kubeconfig, "PATH=" + filepath.Dir(e.Nebula()) + ":" + os.Getenv("PATH")}
		output, err := e.Stack.Run(e.Ctx(), "env", append(append(environment, e.Tool("kubectl"), "nebula"), args...)...)
		e.OK(err)
		return output
	}
}

func TestAnEngineerLearnsWhatTheirJobCost(t *testing.T) {
	e := pooled(t)
	nebula := e.asEngineer()
	e.Contains(nebula("explain", "--help"), "kubectl nebula explain [NAMESPACE/]")

	running := e.pod("running", forever)
	e.Ready(running)
	e.Contains(nebula("explain", "running"), "Running on local/OnDemand at $4 an hour.")
	e.Delete(running)
	e.Released(running)
	e.Waits(e.pod("lost", "true", func(pod *corev1.Pod) { pod.Labels[v1alpha1.NodePoolLabel] = "absent" }), "PoolNotFound")
	e.Contains(nebula("explain", "lost"), `Waiting for a machine. Nebula last told the Pod: NodePool "absent" does not exist`)
	before := e.costOf()

	job := &batchv1.Job{ObjectMeta: e.Meta("train"), Spec: batchv1.JobSpec{Template: e.Template("true", corev1.RestartPolicyNever)}}
	job.Spec.Completions = new(int32(3))
	job.Spec.Parallelism = new(int32(3))
	e.Create(job)
	e.kubectl("wait", "--for=condition=Complete", "--timeout=2m", "job/train")
	for _, pod := range e.Pods() {
		e.Released(&pod)
	}
	booked := e.costOf() - before
	e.Contains(nebula("explain", "job/train"), "Succeeded.\nCost: $"+booked.Round(4)+" for 3 Pods.\n")
	e.Contains(nebula("explain", "job/train", "-o=json"), fmt.Sprintf(`"usd": "%s"`, booked), `"final": true`, `"unranked": true`)
	e.Contains(e.CLI("explain", "-n", e.Namespace, "job/train"), " for 3 Pods.\n", "choice 1")

	pods := e.Pods()
	e.Delete(&pods[len(pods)-1])
	e.Gone(&pods[len(pods)-1])
	e.Contains(nebula("explain", "job/train"), "for 2 Pods. That leaves out the Pods that are gone or show no cost: 1.")
}

func TestABudgetComesFromGitWithAPlanAndItsTeamGetsAStatement(t *testing.T) {
	f := syncing(t, hooked)
	f.kubectl("label", "namespace", f.Namespace, "team="+f.Namespace)
	budgetYAML := func(fields string) string {
		return fmt.Sprintf("{apiVersion: nebula.inftyai.com/v1alpha1, kind: Budget, metadata: {name: %[1]s}, spec: {selector: {costLabels: {team: %[1]s}}, %s}}", f.Namespace, fields)
	}
	pod := f.pod("train", forever)
	f.Ready(pod)
	f.Until("some spend", func() error { return check.Want(f.costOf() > 1000, f.costOf()) })

	f.write(f.repository.Dir, files{
		"fleet/budget.yaml": budgetYAML("usd: 0.000001, period: Quarterly, onExhausted: Terminate, limits: {gpus: 4}"),
		"fleet/report.yaml": strings.Replace(f.reportYAML(never), "groupBy:", "statementsBy: team, groupBy:", 1),
	})
	pull, err := f.repository.Propose(f.Ctx(), "budget", "Give the team a budget")
	f.OK(err)
	comments, err := f.repository.AwaitComment(f.Ctx(), pull.Index, "Ends 1 running Pod of Budget "+f.Namespace+" at once")
	f.OK(err)
	f.Contains(strings.Join(comments, ""), "| "+f.Namespace+"/Pod/train | Budget/"+f.Namespace+" | 1 |", "| last 7 days |")
	f.OK(f.repository.Merge(f.Ctx(), pull.Index))
	f.Ended(pod, corev1.PodFailed)

	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.says(budget, v1alpha1.BudgetExhaustedReason, "is spent")
	apply := func(gpus int) (string, error) {
		return f.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: next, labels: {%s: "true", %s: %s, %s: h100}},
			spec: {containers: [{name: main, image: busybox, command: ["true"], resources: {limits: {nvidia.com/gpu: %d}}}]}}`,
			v1alpha1.EnabledLabel, v1alpha1.NodePoolLabel, f.Namespace, v1alpha1.AcceleratorLabel, gpus), "--dry-run=server", "--warnings-as-errors")
	}
	_, err = apply(8)
	f.Refused(err, fmt.Sprintf("Budget %q is spent", f.Namespace), "more by itself than Budget "+f.Namespace+"'s limits.gpus of 4")

	f.Released(pod)
	f.CLI("report", f.Namespace, "--to-date", "--data-dir", f.DataDir())
	report := f.pulls()[1]
	folder := "costs/" + thisWeek().Name + "-to-date/"
	f.Contains(report.Body, "| Budget "+f.Namespace+" |", "### Statements")
	f.Contains(f.file(report.Head.Ref, folder+f.Namespace+".md"), "# Statement of team "+f.Namespace, "has spent its budget")
	f.Contains(f.file(report.Head.Ref, folder+f.Namespace+".csv"), ","+f.costOf().String()+",")

	_, err = f.repository.Git(f.Ctx(), "pull", "origin", "main")
	f.OK(err)
	f.push(files{"budget.yaml": ""})
	f.Gone(budget)
}
