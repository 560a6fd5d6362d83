//go:build node

package node_test

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// t4USDPerHour is the price in Modal's rate card of a T4, with the least CPU and memory that a sandbox has.
const t4USDPerHour = 0.5904 + 0.125*0.141912 + 0.125*0.024012

// startJob runs a script once on a T4 of the page's pool, and returns the Job's Pod.
func (u *user) startJob(name, script string) *corev1.Pod {
	u.Helper()
	u.Create(&batchv1.Job{
		ObjectMeta: u.Meta(name),
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: stack.Labels("training", "t4")},
				Spec:       stack.PodSpec(script),
			},
		},
	})
	return u.jobPod(name)
}

// awaitLogs waits until kubectl shows exactly this output for a Job.
func (u *user) awaitLogs(job, want string) {
	u.Helper()
	u.Until("the logs of "+job, func() error {
		logs, err := u.tryShell("kubectl logs job/" + job)
		if err != nil {
			return err
		}
		return check.Want(logs == want, logs)
	})
}

// deleteManagerDuringRun checks that a run goes on in the same sandbox, and ends once with its own exit code.
func (u *user) deleteManagerDuringRun() {
	// The run lasts until the test writes a line to this pipe. As the test holds both ends, that write cannot block.
	pipePath := filepath.Join(u.TempDir(), "finish")
	u.OK(syscall.Mkfifo(pipePath, 0o600))
	pipe, err := os.OpenFile(pipePath, os.O_RDWR, 0)
	u.OK(err)
	defer pipe.Close()

	pod := u.startJob("long", "echo started; read line <"+pipePath+"; echo finished; exit 3")
	u.Ready(pod)
	u.awaitLogs("long", "started\n")
	instance := u.Claim(pod).Status.InstanceID
	u.Contains(u.shell("kubectl get nc"), u.Claim(pod).Name)

	u.replaceManager()

	// The logs come through the new Pod's address, so they show that it has taken the virtual Node over.
	u.awaitLogs("long", "started\n")
	u.Ready(pod)
	check.Equal(u.T, "the instance", u.Claim(pod).Status.InstanceID, instance)
	check.Equal(u.T, "the logs of the Job that had ended", u.shell("kubectl logs job/hello"), gpuReport+"\n")

	_, err = pipe.WriteString("\n")
	u.OK(err)
	check.Equal(u.T, "the exit code", u.Ended(pod, corev1.PodFailed).ExitCode, 3)
	check.Equal(u.T, "the restarts", check.Restarts(pod), 0)
	u.Released(pod)
	u.awaitLogs("long", "started\nfinished\n")
	u.shell("kubectl wait --for=condition=Failed job/long")
	check.Equal(u.T, "the Job's only Pod", u.jobPod("long").UID, pod.UID)

	sandboxes := u.modal.Sandboxes()
	check.Equal(u.T, "the sandboxes of two Jobs", len(sandboxes), 2)
	check.Equal(u.T, "the second sandbox", sandboxes[1].ID, instance)
	check.Equal(u.T, "its exit code", sandboxes[1].Result.GetExitcode(), 3)
}

// replaceManager deletes the manager's Pod, and waits until the Deployment's next one is ready.
func (u *user) replaceManager() {
	u.checkNothingCrashed()
	old := u.managerPod()
	// The finalizer keeps the Pod until its exit code has been read.
	u.Patch(old, `{"metadata":{"finalizers":["example.com/exit-code"]}}`)
	u.shell("kubectl -n nebula-system delete pod --wait=false " + old.Name)
	check.Equal(u.T, "the old manager's exit code", u.Ended(old, corev1.PodSucceeded).ExitCode, 0)
	u.Patch(old, `{"metadata":{"finalizers":null}}`)
	u.Gone(old)

	replacement := u.managerPod()
	check.Equal(u.T, "the manager's Pod is new", replacement.UID != old.UID, true)
	u.Ready(replacement)
}

// runLaterJob shows that the new manager launches too. It would not after a gap in the ledger, as the pool has a budget.
func (u *user) runLaterJob() {
	pod := u.startJob("later", "nvidia-smi")
	u.Ended(pod, corev1.PodSucceeded)
	u.Released(pod)
}

// checkLedger checks that each Job, in the order of their sandboxes, is booked once, for as long as it ran and at its price.
func (u *user) checkLedger(jobs ...string) {
	u.Contains(u.shell("nebula ledger verify"), "the ledger is sound")
	u.shell("nebula doctor")
	u.checkCommandsFromAKubeconfig()

	var cost struct {
		UnpricedRuns  int
		EstimatedRuns int
		Gaps          []any
	}
	u.OK(json.Unmarshal([]byte(u.shell("nebula cost -o json")), &cost))
	check.Equal(u.T, "the gaps", len(cost.Gaps), 0)
	check.Equal(u.T, "the unpriced runs", cost.UnpricedRuns, 0)
	check.Equal(u.T, "the runs with an unknown end", cost.EstimatedRuns, 0)

	sandboxes := u.modal.Sandboxes()
	check.Equal(u.T, "the sandboxes", len(sandboxes), len(jobs))
	booked := u.bookedRuns()
	check.Equal(u.T, "the booked runs", len(booked), len(jobs))
	for i, sandbox := range sandboxes {
		run := booked[sandbox.ID]
		check.Equal(u.T, "the workload of "+sandbox.ID, run.workload, "Job/"+jobs[i])

		// The ledger keeps times to the millisecond.
		ran := sandbox.Finished.Sub(sandbox.Started).Seconds()
		if run.seconds < ran-0.002 || run.seconds > ran+0.002 {
			u.Errorf("%s ran for %.3f s, and is booked for %.3f s", jobs[i], ran, run.seconds)
		}
		// The ledger keeps money to the nanodollar, which is a visible share of a run that lasts a millisecond.
		if want := run.seconds / 3600 * t4USDPerHour; math.Abs(run.dollars-want) > 2e-9 {
			u.Errorf("%s is booked at $%.9f, and should cost $%.9f", jobs[i], run.dollars, want)
		}
	}
}

// bookedRun is what the ledger has for one instance.
type bookedRun struct {
	workload string
	seconds  float64
	dollars  float64
}

// bookedRuns reads the ledger's FOCUS export, and returns the runs by instance. A run that spans two months has two rows.
func (u *user) bookedRuns() map[string]bookedRun {
	rows, err := csv.NewReader(strings.NewReader(u.shell("nebula cost -o focus"))).ReadAll()
	u.OK(err)
	header := rows[0]

	runs := map[string]bookedRun{}
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(header, column)] }
		hours, err := strconv.ParseFloat(cell("PricingQuantity"), 64)
		u.OK(err)

		dollars, err := strconv.ParseFloat(cell("BilledCost"), 64)
		u.OK(err)

		run := runs[cell("ResourceId")]
		run.workload = cell("x_Workload")
		run.seconds += hours * 3600
		run.dollars += dollars
		runs[cell("ResourceId")] = run
	}
	return runs
}

// checkCommandsFromAKubeconfig checks what comes back from the manager's Pod: files, flags and failures.
func (u *user) checkCommandsFromAKubeconfig() {
	dir := u.TempDir()
	u.shell("kubectl nebula ledger backup " + dir + "/ledger.db")
	const query = " --where workload=default/Job/hello --where workload=default/Job/later --by pool,workload -o csv"
	costs := u.shell("kubectl nebula cost" + query)
	check.Equal(u.T, "the lines of the cost", strings.Count(costs, "\n"), 3)
	check.Equal(u.T, "the cost by the backup", u.shell("nebula cost --data-dir "+dir+query), costs)
	u.Contains(u.shell("kubectl -n nebula-system exec deploy/nebula-manager -- nebula ledger acknowledge"), "gaps acknowledged: 0")

	paths := strings.Fields(u.shell("nebula report weekly --to-date --out " + dir))
	page, err := os.ReadFile(paths[0])
	u.OK(err)
	u.Contains(string(page), "Job/hello")

	const bill = "printf 'ResourceId,ChargePeriodStart,ChargePeriodEnd,BilledCost,BillingCurrency\\ni-1,2026-12-01,2026-12-02,7.5,%s\\n' "
	u.shell(bill + "USD | gzip >" + dir + "/bill.csv.gz")
	u.Contains(u.shell(bill+"USD | nebula bill import --provider fake -o json - "+dir+"/bill.csv.gz"), `"rows": 2`, `"billedUSD": "15"`)
	_, err = u.tryShell(bill + "EUR | nebula bill import --provider fake -")
	u.Refused(err, "exit status 1", `standard input: line 2: column BillingCurrency: the currency is "EUR"`)
	// Modal bills its App as a whole, so that is the row of the Job's machine.
	u.Contains(u.shell("nebula bill"), "modal", " ap-", "TOTAL")

	_, err = u.tryShell("nebula cost --by taem")
	u.Refused(err, "exit status 1", `"taem" is no cost label`)
	check.Equal(u.T, "the messages", strings.Count(err.Error(), "nebula: "), 1)
}
