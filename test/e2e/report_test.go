package e2e_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/google/go-github/v60/github"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// never is a schedule that does not fire during a test.
const never = "@every 1000h"

func (f *fleet) reportYAML(schedule string) string {
	return fmt.Sprintf("apiVersion: nebula.inftyai.com/v1alpha1\nkind: CostReport\nmetadata: {name: %[1]s}\n"+
		"spec: {sourceRef: {name: %[1]s}, schedule: %[2]q, path: costs, groupBy: [team]}\n", f.Namespace, schedule)
}

func (f *fleet) report() *v1alpha1.CostReport {
	return &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
}

func (f *fleet) pulls() []*gitea.PullRequest {
	pulls, _, err := forge.API.ListRepoPullRequests(forge.User, f.repository.Name, gitea.ListPullRequestsOptions{State: gitea.StateAll, Sort: "oldest"})
	f.OK(err)
	return pulls
}

func thisWeek() accrual.Period { return accrual.PeriodAt(v1alpha1.Weekly, time.Now().UTC()) }

// book puts an ended run at $4 an hour in a ledger.
func (e env) book(dataDir, team string, start time.Time, length time.Duration) {
	ledger, err := accrual.Create(e.Ctx(), dataDir)
	e.OK(err)
	defer ledger.Close()
	_, err = ledger.Book(e.Ctx(), time.Now(), v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(e.Namespace + team + start.String())},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodRef{Namespace: "ml", Name: team}, Workload: "Job/" + team, PoolRef: "training", Provider: "local",
			CapacityType: v1alpha1.OnDemand, Accelerator: "H100:1", PriceUSDPerHour: "4", CostLabels: map[string]string{"team": team},
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase: v1alpha1.Terminated, Reason: v1alpha1.ReasonCompleted,
			StartedAt: &metav1.MicroTime{Time: start}, EndedAt: &metav1.MicroTime{Time: start.Add(length)},
		},
	})
	e.OK(err)
}

// costOf returns what `nebula cost` says of the test's namespace.
func (e env) costOf() catalog.Money {
	e.Helper()
	type row struct {
		Group   struct{ Namespace string }
		CostUSD string
	}
	for _, r := range decode[struct{ Rows []row }](e, e.CLI("cost", "--data-dir", e.DataDir(), "--by=namespace", "-o=json")).Rows {
		if r.Group.Namespace == e.Namespace {
			cost, err := catalog.ParseMoney(r.CostUSD)
			e.OK(err)
			return cost
		}
	}
	return 0
}

func TestSyncAccrueAndReportEachRunWithNoManager(t *testing.T) {
	f := bare(t).newFleet()
	f.Create(f.source)
	f.applied()
	pod := f.pod("train", forever, func(p *corev1.Pod) { p.Labels["team"] = "vision" })
	f.Ready(pod)
	f.stopManager()

	f.push(files{"pool.yaml": poolYAML(f.Namespace, "strategy: LowestPrice"), "report.yaml": f.reportYAML(never)})
	f.Contains(f.CLI("sync", f.Namespace), "applied main@sha1:"+f.head)
	check.Equal(f.T, "the strategy", f.strategy(), v1alpha1.LowestPrice)

	before := f.costOf()
	f.Contains(f.CLI("accrue", "--data-dir", f.DataDir()), "runs booked: ")
	if after := f.costOf(); after <= before {
		t.Errorf("accrue left the cost at %s, from %s", after, before)
	}

	f.Contains(f.CLI("report", f.Namespace, "--to-date", "--data-dir", f.DataDir()), "opened "+forge.URL)
	f.Contains(f.pulls()[0].Body, "Provisional", f.Namespace+"/Pod/train", "vision")

	f.push(files{"pool.yaml": "kind: ["})
	_, err := f.TryCLI("sync", f.Namespace, "absent")
	f.Refused(err, "exit status 1", "fleet/pool.yaml", `there is no GitSource "absent"`)
}

func TestCronAccruesARunningPodAndTheEndIsExact(t *testing.T) {
	e := pooled(t)
	e.kubectl("label", "namespace", e.Namespace, "team=speech")
	wait, release := e.latch()
	pod := e.pod("train", wait)
	e.Ready(pod)
	series := fmt.Sprintf(`nebula_nodeclaim_cost_usd_total{accelerator="H100",capacity_type="OnDemand",label_team="speech",pool=%q,provider="local"`, e.Namespace)
	e.Until("cost in the ledger and in /metrics", func() error { return check.Want(e.costOf() > 0 && e.Metric(manager, series) > 0, "none") })
	release()
	e.Ended(pod, corev1.PodSucceeded)
	e.Released(pod)

	ledger, err := accrual.Open(e.Ctx(), e.DataDir())
	e.OK(err)
	defer ledger.Close()
	var length time.Duration
	e.OK(ledger.Charges(e.Ctx(), accrual.AllTime(), func(c accrual.Charge) {
		if c.Pod.UID == pod.UID {
			length = c.Through.Sub(c.Start)
		}
	}))
	// $4 an hour is 10,000/9 billionths of a dollar a millisecond.
	check.Equal(e.T, "the cost", e.costOf(), catalog.Money(length.Milliseconds()*10_000/9))
}

func TestTheScheduleOpensLastPeriodsPullRequestOnce(t *testing.T) {
	f := syncing(t, hooked)
	week := thisWeek().Previous()
	f.book(f.DataDir(), "scheduled", week.From.Add(time.Hour), 90*time.Minute)
	f.push(files{"report.yaml": f.reportYAML("@every 1s")})
	report := f.report()
	f.says(report, meta.SucceededReason, thisWeek().Name+" is due")
	pulls := f.pulls()
	check.Equal(f.T, "the pull requests", len(pulls), 1)
	check.Equal(f.T, "the status", []string{report.Status.LastReport.Period, report.Status.LastReport.URL}, []string{week.Name, pulls[0].HTMLURL})
	f.Contains(f.file(pulls[0].Head.Ref, "costs/"+week.Name+".md"), "| scheduled | $6.00 |")

	f.Patch(report, `{"spec":{"timeZone":"Mars/Olympus"}}`)
	f.says(report, v1alpha1.InvalidSpecReason, "not an IANA time zone")
	check.Equal(f.T, "stalled", conditions.IsStalled(report), true)
}

// reporting adds a CostReport that only the command line runs, on a ledger of its own.
func (h *hosted) reporting() (dataDir string, run func(flags ...string) string) {
	h.push(files{"report.yaml": h.reportYAML(never)})
	h.resync()
	h.says(h.report(), meta.SucceededReason)
	dataDir = h.TempDir()
	return dataDir, func(flags ...string) string {
		output, err := h.TryCLI(append([]string{"report", h.Namespace, "--data-dir", dataDir}, flags...)...)
		return fmt.Sprint(output, err)
	}
}

func TestAClosedPeriodHasOnePullRequestThatNeverChanges(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		dataDir, report := h.reporting()
		week := thisWeek().Previous()
		h.book(dataDir, "vision", week.From.Add(-time.Hour), 3*time.Hour)
		h.book(dataDir, "speech", week.To.Add(-30*time.Minute), 31*time.Minute)
		h.fail(fault{call: "POST .*/pulls$", status: http.StatusBadGateway, lost: true})
		h.Contains(report(), week.Name+": opened")
		pull := h.pulls()[0]
		branch := pull.Head.GetRef()
		h.Contains(pull.GetTitle(), week.Name+": $10.00")
		rows, err := csv.NewReader(strings.NewReader(h.file(branch, "costs/"+week.Name+".csv"))).ReadAll()
		h.OK(err)
		check.Equal(h.T, "the runs in the CSV", len(rows)-1, 2)
		h.Contains(h.file(branch, "fleet/pool.yaml"), "NodePool")

		// As if the status write had been lost, and a late fact had come since.
		forget := func() {
			h.kubectl("patch", "costreport", h.Namespace, "--subresource=status", "--type=merge", `--patch={"status":{"lastReport":null}}`)
		}
		h.book(dataDir, "late", week.From, time.Hour)
		forget()
		h.Contains(report(), "unchanged")
		check.Equal(h.T, "the commit", h.pulls()[0].Head.GetSHA(), pull.Head.GetSHA())

		_, _, err = h.api.PullRequests.Edit(h.Ctx(), h.owner, h.name, pull.GetNumber(), &github.PullRequest{State: new("closed")})
		h.OK(err)
		h.git("push", "origin", ":"+branch)
		forget()
		h.fail(fault{call: "GET .*/pulls.*nebula", status: http.StatusInternalServerError})
		failure := report()
		if h.Contains(failure, "exit status 1", "no luck"); strings.Contains(failure, forge.Token) || strings.Contains(failure, "ghp_") {
			h.Errorf("the token is in %q", failure)
		}
		h.Contains(report(), "left closed")
		check.Equal(h.T, "the pull requests", len(h.pulls()), 1)
	})
}

func TestABranchThatGiteaHasNoRecordOfStillGetsItsPullRequest(t *testing.T) {
	t.Parallel()
	h := onForge(t, (*hosted).onGitea)
	dataDir, report := h.reporting()
	h.book(dataDir, "vision", thisWeek().Previous().From, time.Hour)
	h.fail(fault{call: "POST .*/pulls$", status: http.StatusBadGateway})
	h.Contains(report(), "no luck")

	// As when the manager is killed while Gitea commits.
	name := "nebula/cost-report/" + h.Namespace + "/" + thisWeek().Previous().Name
	branch, _, err := forge.API.GetRepoBranch(h.owner, h.name, name)
	h.OK(err)
	_, _, err = forge.API.DeleteRepoBranch(h.owner, h.name, name)
	h.OK(err)
	h.git("--git-dir", filepath.Join(h.Dir, "gitea/data/gitea-repositories", h.owner, h.name+".git"), "update-ref", "refs/heads/"+name, branch.Commit.ID)
	h.Contains(report(), ": opened")
}

func TestToDateIsProvisionalAndClosesNothing(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		dataDir, report := h.reporting()
		week := thisWeek()
		h.book(dataDir, "vision", week.From, time.Hour)
		h.Contains(report("--to-date"), "opened")
		h.book(dataDir, "speech", week.From, time.Hour)
		h.Contains(report("--to-date"), "updated")
		pull := h.pulls()[0]
		branch, path := "nebula/cost-report/"+h.Namespace+"/"+week.Name+"-to-date", "costs/"+week.Name+"-to-date.md"
		h.Contains(pull.GetTitle()+pull.GetBody(), "(provisional): $", "| speech | $4.00 |")
		h.Contains(h.file(branch, path), "Provisional", "speech")
		status := h.report()
		h.OK(h.Refresh(status))
		check.Equal(h.T, "the last report", status.Status.LastReport, nil)

		h.git("checkout", "FETCH_HEAD")
		h.pushTo(branch, files{path: "my notes"})
		h.Until("the forge to show the commit", func() error {
			return check.Want(h.pulls()[0].Head.GetSHA() == h.git("rev-parse", "HEAD"), "the old one")
		})
		h.Contains(report("--to-date"), "left as someone edited it")
		check.Equal(h.T, "the file", h.file(branch, path), "my notes")
	})
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	aloneOnEachForge(t, func(h *hosted) {
		dataDir, report := h.reporting()
		h.book(dataDir, "vision", thisWeek().From, time.Hour)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: h.Namespace + "-weak"}, StringData: map[string]string{"token": h.readOnly}}
		h.Create(secret)
		doctor := func() string { output, _ := h.TryCLI("doctor"); return output }
		h.Contains(doctor(), "ok    the forge of "+h.Namespace)
		h.Patch(h.source, `{"spec":{"forge":{"secretRef":{"name":"`+secret.Name+`"}}}}`)
		needs := map[v1alpha1.ForgeType]string{v1alpha1.Gitea: "the scope write:repository", v1alpha1.GitHub: `the permission "Contents: read and write"`}
		h.Contains(report("--to-date"), "commit to branch", "credentials need "+needs[h.source.Spec.Forge.Type])
		h.Contains(regexp.MustCompile("FAIL  the forge of "+h.Namespace+".*").FindString(doctor()), needs[h.source.Spec.Forge.Type])
		h.fail(fault{call: "GET .*/pulls.*nebula", status: http.StatusFound, header: http.Header{"Location": {forge.URL + "/login"}}})
		h.Contains(report("--to-date"), "not trusted with its credentials")
		h.Patch(secret, `{"stringData":{"token":"revoked"}}`)
		h.Contains(report("--to-date"), "does not accept the credentials")
	})
}

func TestMissedPeriodsAreCaughtUpOldestFirstWithReviewersAndLabels(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		dataDir, report := h.reporting()
		h.push(files{"report.yaml": strings.Replace(h.reportYAML(never), "path:", "labels: [cost, 'to read'], reviewers: [nobody, "+h.colleague+"], path:", 1)})
		h.resync()
		third := thisWeek().Previous()
		second := third.Previous()
		h.book(dataDir, "vision", second.To.Add(-time.Hour), 3*time.Hour)
		h.kubectl("patch", "costreport", h.Namespace, "--subresource=status", "--type=merge",
			fmt.Sprintf(`--patch={"status":{"lastReport":{"period":"before","url":"","end":%q}}}`, second.Previous().From.Format(time.RFC3339)))
		h.fail(fault{call: "POST .*/issues/2/labels", status: http.StatusBadGateway})
		h.Contains(report(), second.Previous().Name+": opened", "exit status 1")
		h.Contains(report(), second.Name+": unchanged", third.Name+": opened", "warning: ask nobody for a review")
		var got []string
		for _, pull := range h.pulls() {
			got = append(got, fmt.Sprint(strings.SplitAfter(pull.GetTitle(), ", ")[1], " ", len(pull.Labels), " ", pull.RequestedReviewers[0].GetLogin()))
		}
		asked := " 2 " + h.colleague
		check.Equal(h.T, "the pull requests", got, []string{second.Previous().Name + ": $0.00" + asked, second.Name + ": $4.00" + asked, third.Name + ": $8.00" + asked})

		h.Log("--out needs no forge, and gives the same bytes after late news")
		h.book(dataDir, "late", second.From, time.Hour)
		h.Patch(h.source, `{"spec":{"forge":null}}`)
		out := h.TempDir()
		h.Contains(report("--out", out, "--period", second.Name), filepath.Join(out, "costs", second.Name+".csv"))
		written, err := os.ReadFile(filepath.Join(out, "costs", second.Name+".md"))
		h.OK(err)
		check.Equal(h.T, "the file", strings.TrimSpace(string(written)), h.file(h.pulls()[1].Head.GetRef(), "costs/"+second.Name+".md"))
		h.Contains(report("--out", out, "--period", second.Previous().Previous().Name), ".csv")
		h.Contains(report("--out", out, "--period", thisWeek().Name), "is not a period that has ended")
	})
}

func TestKubectlShowsCostAndABackupOpens(t *testing.T) {
	e := pooled(t)
	e.kubectl("patch", "nodepool", e.Namespace, "--type=merge", `--patch={"spec":{"budget":{"usd":5000}}}`)
	e.kubectl("create", "cronjob", "nightly", "--image=busybox", "--schedule=0 0 1 1 *")
	cron := &batchv1.CronJob{ObjectMeta: e.Meta("nightly")}
	e.OK(e.Refresh(cron))
	job := &batchv1.Job{ObjectMeta: e.Meta("nightly-29000000"), Spec: batchv1.JobSpec{Template: e.Template(forever, corev1.RestartPolicyNever)}}
	job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(cron, batchv1.SchemeGroupVersion.WithKind("CronJob"))}
	e.Create(job)
	for kind, want := range map[string]string{"nc": e.Namespace + ` +local +H100:1 +4 +0\.\d{4} +Bound`, "np": e.Namespace + ` .* 4 +0\.\d\d +5000 +True`} {
		e.Until("the cost in kubectl get "+kind, func() error {
			table := e.kubectl("get", kind)
			return check.Want(regexp.MustCompile(want).MatchString(table), table)
		})
	}
	restored := e.folder(files{"ledger.db": e.CLI("ledger", "backup", "-", "--data-dir", e.DataDir())})
	e.Contains(e.CLI("ledger", "verify", "--data-dir", restored), "is sound")
	e.Contains(e.CLI("cost", "--data-dir", restored, "-o=focus"), "BilledCost", ","+e.Namespace+",CronJob/nightly,")
}
