package e2e_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v60/github"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/billstatus"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// bookIn puts a run in the manager's ledger, in the pool with a suffix, some days into last week. It returns the instance's id.
func (f *fleet) bookIn(suffix, accelerator, rate string, day, hours int) string {
	ledger, err := accrual.Open(f.Ctx(), f.DataDir())
	f.OK(err)
	defer ledger.Close()
	id := fmt.Sprint(f.Namespace, suffix, "-", day)
	start := thisWeek().Previous().From.AddDate(0, 0, day)
	_, err = ledger.Book(f.Ctx(), time.Now(), v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(id)},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodRef{Namespace: f.Namespace}, Workload: "Job/train", PoolRef: f.Namespace + suffix, Provider: "local",
			CapacityType: v1alpha1.OnDemand, Accelerator: accelerator, PriceUSDPerHour: rate,
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase: v1alpha1.Terminated, Reason: v1alpha1.ReasonCompleted, InstanceID: id,
			StartedAt: &metav1.MicroTime{Time: start}, EndedAt: &metav1.MicroTime{Time: start.Add(time.Duration(hours) * time.Hour)},
		},
	})
	f.OK(err)
	return id
}

func (h *hosted) proposeSavings() {
	report := h.report()
	report.Spec = v1alpha1.CostReportSpec{Schedule: never, ProposeSavings: true}
	report.Spec.SourceRef.Name = h.Namespace
	h.Create(report)
}

// offered has the manager look for savings until the open pull requests have these beginnings of titles. It returns those, oldest first.
func (h *hosted) offered(titles ...string) []*github.PullRequest {
	h.Helper()
	report := h.report()
	h.OK(h.Refresh(report))
	h.Patch(report, fmt.Sprintf(`{"spec":{"path":"look-%d"}}`, report.Generation))

	var open []*github.PullRequest
	h.Until("the savings "+strings.Join(titles, ", "), func() error {
		h.OK(h.Refresh(report))
		open = slices.DeleteFunc(h.pulls(), func(pull *github.PullRequest) bool {
			return pull.GetState() != "open" || !strings.HasPrefix(pull.Head.GetRef(), "nebula/savings/")
		})
		var found, urls []string
		for _, pull := range open {
			found = append(found, pull.GetTitle())
			urls = append(urls, pull.GetHTMLURL())
		}
		inStatus := report.Status.Savings != nil && slices.Equal(report.Status.Savings.URLs, urls)
		return check.Want(inStatus && slices.EqualFunc(found, titles, strings.HasPrefix), fmt.Sprint(found, report.Status.Savings))
	})
	return open
}

func TestSavingsHaveRenovatesManners(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		const layout = "# Ask the platform team.\n%s\n  capacityTypes: [%s] # Safe.\n\n\n  limits: {gpus: %d}\n"
		pool := func(suffix, types string, gpus int) string {
			return fmt.Sprintf(layout, strings.TrimSpace(poolYAML(h.Namespace+suffix, "")), types, gpus)
		}
		pools := files{}
		// Spot saves $2 an hour.
		for suffix, hours := range map[string]int{"-a": 20, "-b": 15, "-c": 10, "-d": 5} {
			pools[suffix[1:]+".yaml"] = pool(suffix, "OnDemand", 8)
			h.bookIn(suffix, "H100:1", "4", 0, hours)
		}
		h.push(pools)
		h.resync()
		h.proposeSavings()

		h.Log("the three largest are opened, and get a plan")
		open := h.offered("Save $40.00 a week: let NodePool "+h.Namespace+"-a prefer Spot", "Save $30.00", "Save $20.00")
		first := open[0]
		check.Equal(h.T, "the edit", h.file(first.Head.GetRef(), "fleet/a.yaml")+"\n", pool("-a", "Spot, OnDemand", 8))
		h.Contains(first.GetBody(), "Spot can be preempted", "| "+h.Namespace+"/Job/train | local/OnDemand | local/Spot | 1 | $40.00 |")
		h.commented(first.GetNumber(), "| capacityTypes |")

		h.Log("one that a person closes makes room, and another is updated in place though its file has changed")
		_, _, err := h.api.PullRequests.Edit(h.Ctx(), h.owner, h.name, open[1].GetNumber(), &github.PullRequest{State: new("closed")})
		h.OK(err)
		h.git("push", "origin", ":"+open[1].Head.GetRef())
		h.bookIn("-a", "H100:1", "4", 2, 5)
		h.push(files{"a.yaml": pool("-a", "OnDemand", 16)})
		open = h.offered("Save $50.00", "Save $20.00", "Save $10.00")
		check.Equal(h.T, "the first", fmt.Sprint(open[0].GetNumber(), open[0].Head.GetSHA()), fmt.Sprint(first.GetNumber(), first.Head.GetSHA()))

		h.Log("one that holds no more is closed, and one that would conflict is replaced")
		h.push(files{"c.yaml": pool("-c", "Spot", 8), "d.yaml": pool("-d", "'OnDemand'", 8)})
		replaced := open[2]
		h.Until("the replacement", func() error {
			open = h.offered("Save $50.00", "Save $10.00")
			return check.Want(open[1].GetNumber() != replaced.GetNumber(), "the old one")
		})
		h.Contains(h.file(open[1].Head.GetRef(), "fleet/d.yaml"), "['Spot', 'OnDemand'] # Safe.")

		h.Log("one that Nebula closed comes back when it holds again")
		h.push(files{"c.yaml": pool("-c", "OnDemand", 8)})
		h.offered("Save $50.00", "Save $10.00", "Save $20.00")

		h.Log("turned off, it closes all but the one that a person has pushed to")
		h.git("fetch", "origin", first.Head.GetRef())
		h.git("reset", "--hard", "FETCH_HEAD")
		h.pushTo(first.Head.GetRef(), files{"notes.md": "Mine."})
		h.Patch(h.report(), `{"spec":{"proposeSavings":false}}`)
		h.Until("the rest to be closed", func() error {
			left := slices.DeleteFunc(h.pulls(), func(pull *github.PullRequest) bool { return pull.GetState() != "open" })
			return check.Want(len(left) == 1 && left[0].GetNumber() == first.GetNumber(), len(left))
		})
	})
}

// This test is not parallel, as every report that proposes savings sees the manager's one bill.
func TestAnImportedBillRaisesALeakAndCorrectsAPrice(t *testing.T) {
	h := onForge(t, (*hosted).onGitea)
	h.push(files{"pool.yaml": poolYAML(h.Namespace, "capacityTypes: [OnDemand]"), "overlay/kustomization.yaml": "resources: [pool.yaml]\nnameSuffix: -b\n" +
		"patches: [{target: {kind: NodePool}, patch: '- {op: add, path: /spec/capacityTypes, value: [OnDemand]}'}]", "overlay/pool.yaml": poolYAML(h.Namespace, "")})
	h.resync()
	h.bookIn("-b", "H100:8", "32", 0, 100)
	install := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system"}}
	h.OK(h.Refresh(install))

	importBill := func(usd string, withStray bool) {
		bill := "ResourceId,ChargePeriodStart,ChargePeriodEnd,BilledCost,BillingCurrency,PricingQuantity,PricingUnit,Tags\n"
		for day := range 3 {
			start := thisWeek().Previous().From.AddDate(0, 0, day)
			rest := fmt.Sprintf("%s,%s,%s,USD,10,Hours,", start.Format(time.RFC3339), start.Add(10*time.Hour).Format(time.RFC3339), usd)
			bill += h.bookIn("", "L4:1", "0.8", day, 10) + "," + rest + "\n"
			if withStray {
				bill += fmt.Sprintf(`stray,%s"{""nebula-install"": ""%s""}"`+"\n", rest, install.UID)
			}
		}
		h.CLI("bill", "import", "--replace", "--provider=local", "--data-dir", h.DataDir(), filepath.Join(h.folder(files{"bill.csv": bill}), "bill.csv"))
	}
	importBill("6", true)
	h.proposeSavings()
	price := h.offered("Price local L4 OnDemand in any region at $0.6, as the bill does")[0]
	h.Contains(price.GetBody(), "**$6.00 a week** too high")
	h.Contains(h.file(price.Head.GetRef(), "fleet/catalog/local.csv"), "L4,,,OnDemand,0.6,,,,true")

	h.CLI("report", h.Namespace, "--data-dir", h.DataDir())
	h.Contains(h.pulls()[1].GetBody(), "**$18.00 was billed with no run**", "The bill has local L4 OnDemand in any region at **$0.6**",
		"of NodePool "+h.Namespace+"-b): `capacityTypes: [Spot, OnDemand]`. The catch: Spot can be preempted. **Make this edit by hand.**")
	const leak = `nebula_bill_leak_usd{provider="local",resource="stray"}`
	h.AwaitMetric(manager, leak, 18)
	h.Until("the leak that doctor shows", func() error {
		leaks, _, err := billstatus.ReadLeaks(h.Ctx(), h.Client)
		return errors.Join(err, check.Want(fmt.Sprint(leaks) == "[{local stray 18}]", leaks))
	})

	t.Log("a restated bill takes both back")
	importBill("8", false)
	h.offered()
	h.Contains(h.pulls()[0].GetBody(), "Closed by Nebula, as this no longer holds")
	h.AwaitMetric(manager, leak, 0)
}

func TestTheGuardrailFailsADearerChange(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		h.push(files{"pool.yaml": poolYAML(h.Namespace, "capacityTypes: [Spot]")})
		h.resync()
		base := h.head
		h.Ended(h.pod("train", "true"), corev1.PodSucceeded)
		h.Patch(h.source, `{"spec":{"forge":{"failPlanAbove":"10%"}}}`)

		dearer := files{"fleet/pool.yaml": poolYAML(h.Namespace, "capacityTypes: [OnDemand]")}
		head := h.pushTo("dearer", dearer)
		h.Contains(h.commented(h.open("dearer"), "Stopped by the guardrail"), "a week more (+100%)", "over the limit of 10%.")
		h.status(head, "plan", "failure Costs $0.")

		h.Log("a fork does not get past it, and learns no figure")
		h.git("reset", "--hard", base)
		h.write(h.repository.Dir, dearer)
		if comment := h.commented(h.open(h.fork("idea")), "Stopped by the guardrail"); strings.ContainsAny(comment, "$%") {
			h.Errorf("the comment shows spend:\n%s", comment)
		}

		h.Patch(h.source, `{"spec":{"forge":{"failPlanAbove":5}}}`)
		h.status(head, "plan", "success Changes 1 object")
	})
}
