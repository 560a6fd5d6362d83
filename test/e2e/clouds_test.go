package e2e_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-github/v60/github"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// clouds is a cluster whose manager has all three, each of them a stand-in, and a repository.
type clouds struct {
	*fleet
	modal   *modal.Server
	runpod  *runpod.Server
	ec2     *ec2.Server
	manager *stack.Manager
}

const h100 = "NVIDIA H100 80GB HBM3"

func onThreeClouds(t *testing.T, flags ...string) clouds {
	t.Parallel()
	c := clouds{modal: modal.Start(t), runpod: runpod.Start(t), ec2: ec2.Start(t)}
	e := alone(t, stack.Flags{})
	e.Env = c.modal.Env()
	maps.Copy(e.Env, c.runpod.Env())
	maps.Copy(e.Env, c.ec2.Env())
	own, err := e.StartNebula(t.Context(), append(flags, "--providers=modal,runpod,aws", "--cost-labels=team")...)
	e.OK(err)
	c.manager = own
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(own.Tail())
		}
	})
	repository, err := forge.In(e.Stack).CreateRepository(e.Ctx(), e.Namespace, true)
	e.OK(err)
	c.fleet = &fleet{env: e, repository: repository}
	c.source, err = repository.Source(e.Ctx(), "fleet")
	e.OK(err)
	c.push(files{"report.yaml": c.reportYAML(never), "pool.yaml": strings.Replace(
		poolYAML(e.Namespace, "strategy: LowestPrice\n  capacityTypes: [Spot, OnDemand]\n  failover: {launchTimeout: 5s, blocklistTTL: 5m}"),
		"{name: local}", "{name: runpod}, {name: modal}, {name: aws, regions: [us]}", 1)})
	e.Create(c.source)
	c.applied()
	e.says(c.pool(""), v1alpha1.ProviderUnavailableReason, "there is no RunPod key", "there are no AWS credentials")
	c.addCredentials()
	e.says(c.pool(""), meta.SucceededReason, "3 of 3")
	return c
}

func (c clouds) addCredentials() {
	for name, data := range map[string]map[string]string{
		"modal":  {"MODAL_TOKEN_ID": modal.TokenID, "MODAL_TOKEN_SECRET": modal.TokenSecret},
		"runpod": {"RUNPOD_API_KEY": runpod.Key},
		"aws":    {"AWS_ACCESS_KEY_ID": ec2.KeyID, "AWS_SECRET_ACCESS_KEY": ec2.KeySecret},
	} {
		c.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-" + name}, StringData: data})
	}
}

// job runs a script on eight H100s, and does not count a disruption as a failure.
func (c clouds) job(name, script string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: c.Meta(name), Spec: batchv1.JobSpec{
		Template: c.Template(script, corev1.RestartPolicyNever), BackoffLimit: new(int32(0)),
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}},
	}}
	container := &job.Spec.Template.Spec.Containers[0]
	container.Image, container.Resources.Limits = "busybox", corev1.ResourceList{v1alpha1.GPUResource: resource.MustParse("8")}
	c.Create(job)
	c.Until("the Job's Pod", func() error { return check.Want(len(c.Pods()) > 0, "none") })
	return job
}

// finished waits for a Job's success, and for the clouds to hold nothing.
func (c clouds) finished(job *batchv1.Job) {
	c.Helper()
	c.Until("the Job", func() error { c.OK(c.Refresh(job)); return check.Want(job.Status.Succeeded == 1, c.Pods()) })
	for _, pod := range c.Pods() {
		c.Released(&pod)
	}
	c.holdNothing()
}

// holdNothing goes by the clouds' own records.
func (c clouds) holdNothing() {
	c.Helper()
	left := c.ec2.Remains()
	for _, pod := range c.runpod.Pods() {
		if pod.Deleted.IsZero() {
			left = append(left, pod.ID)
		}
	}
	for _, sandbox := range c.modal.Sandboxes() {
		if sandbox.Result == nil {
			left = append(left, sandbox.ID)
		}
	}
	check.Equal(c.T, "what is left", strings.Join(left, " "), "")
}

func TestAJobFailsOverAcrossThreeClouds(t *testing.T) {
	c := onThreeClouds(t)
	c.ec2.Set(func(s *ec2.Settings) { s.SoldOut = []string{"us"} })
	c.modal.Set(func(s *modal.Settings) { s.Full = true })
	c.runpod.Set(func(s *runpod.Settings) { s.Prices[h100] = 4.5 })
	job := c.job("train", `echo "trained by $POD"`)
	uid := c.Pods()[0].UID
	c.finished(job)
	pods := c.Pods()
	check.Equal(c.T, "the Pod", fmt.Sprintln(len(pods), pods[0].UID, pods[0].Spec.NodeName), fmt.Sprintln(1, uid, "nebula-runpod"))
	check.Equal(c.T, "its output", c.kubectl("logs", pods[0].Name), "trained by "+string(uid)+"\n")
	check.Equal(c.T, "what each cloud made", []int{len(c.ec2.Machines()), len(c.modal.Sandboxes()), len(c.runpod.Pods())}, []int{0, 1, 1})
	c.Contains(c.CLI("explain", c.Namespace+"/"+pods[0].Name), "offer blocked (NoCapacity)", "offer blocked (LaunchTimeout)")

	c.CLI("report", c.Namespace, "--to-date", "--data-dir", c.DataDir())
	c.Contains(strings.ReplaceAll(c.pulls()[0].Body, `\`, ""),
		"| aws us-east-1 Spot | NoCapacity | 1 |", "| modal anywhere OnDemand | LaunchTimeout | 1 |", "| runpod anywhere OnDemand | Completed | 1 |")
	c.Contains(c.CLI("cost", "--data-dir", c.DataDir(), "-o=focus"), ",36.00833334,", "reported by runpod")

	t.Log("an empty balance blocks the account, and a region that is down only itself")
	c.runpod.Fail("POST /pods", runpod.Fault{Status: http.StatusPaymentRequired, Detail: "Insufficient balance"})
	c.ec2.Set(func(s *ec2.Settings) { s.Down = "eu-west-1" })
	c.job("broke", "true")
	pool := c.pool("")
	c.says(pool, meta.SucceededReason, "2 of 3", "runpod: InsufficientBalance")
	c.Until("the region's block", func() error {
		c.OK(c.Refresh(pool))
		return check.Want(slices.ContainsFunc(pool.Status.Blocked, func(b v1alpha1.Block) bool {
			return b.Scope == v1alpha1.BlockRegion && b.Region == "eu-west-1"
		}), pool.Status)
	})
}

func TestAJobOutlivesASpotInterruption(t *testing.T) {
	c := onThreeClouds(t)
	c.ec2.Set(func(s *ec2.Settings) { s.Spot = map[string]string{"p5.48xlarge us-east-1d": "17.250000"} })
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	job := c.job("train", fmt.Sprintf("[ -e %s ] && exit 0; touch %[1]s; echo saved; %s", checkpoint, forever))
	first := &c.Pods()[0]
	c.Ready(first)
	c.logs(first, "saved")
	check.Equal(c.T, "the price of its zone, with its disk and its address", c.Claim(first).Price(), "17.2772222")
	c.Contains(c.CLI("instances", "--providers=aws"), c.ec2.Machines()[0].ID, "17.2772222")
	c.ec2.End(c.ec2.Machines()[0].ID, "Server.SpotInstanceTermination")
	check.Equal(c.T, "why it ended", c.Ended(first, corev1.PodFailed).Reason, "Preempted")
	check.Equal(c.T, "its last output", c.kubectl("logs", first.Name), "saved\n")
	c.finished(job)
	check.Equal(c.T, "the machines", len(c.ec2.Machines()), 2)
	c.Contains(c.CLI("cost", "--data-dir", c.DataDir(), "--by=capacityType,outcome", "-o=csv"), "Spot,Preempted", "Spot,Completed")

	t.Log("prices, on a schedule")
	c.ec2.Set(func(s *ec2.Settings) { s.OnDemand = map[string]string{"p5.48xlarge eu-west-1": "61.0000000000"} })
	c.Patch(c.source, `{"spec":{"priceRefresh":{"schedule":"daily"}}}`)
	c.Event(c.source, `schedule "daily"`)
	c.Patch(c.source, `{"spec":{"priceRefresh":{"schedule":"@every 1s"}}}`)
	passes := map[metav1.Time]bool{}
	c.Until("two refreshes", func() error {
		if c.OK(c.Client.Get(c.Ctx(), client.ObjectKeyFromObject(c.source), c.source)); c.source.Status.LastPriceRefresh != nil && c.source.Status.LastPriceRefresh.URL != "" {
			passes[c.source.Status.LastPriceRefresh.Time] = true
		}
		return check.Want(len(passes) > 1, c.source.Status.LastPriceRefresh)
	})
	pulls := c.pulls()
	check.Equal(c.T, "the pull requests", fmt.Sprint(len(pulls), " ", pulls[0].Title), "1 Refresh the prices of aws")
	c.Contains(pulls[0].Body, "Changes 0 objects and 2 prices", "The last 7 days, replayed", "17.25")
}

func TestPriceComparesThreeClouds(t *testing.T) {
	t.Parallel()
	e := bare(t)
	type offer struct{ Provider, CapacityType, USDPerHour string }
	check.Equal(e.T, "the offers", decode[[]offer](e, e.CLI("price", "--gpu=H100:8", "-o=json")), []offer{
		{"aws", "Spot", "14.2732222"}, {"modal", "OnDemand", "31.6143405"}, {"runpod", "OnDemand", "35.12833334"}, {"aws", "OnDemand", "55.0672222"},
	})
}

// refresh runs the command with a stand-in for RunPod, and no AWS credentials.
func (e env) refresh(cloud *runpod.Server, args ...string) (string, error) {
	cmd := e.Command(e.Ctx(), e.Nebula(), append([]string{"catalog", "refresh", "--providers=runpod"}, args...)...)
	cmd.Env = append(cmd.Env, "RUNPOD_API_URL="+cloud.Env()["RUNPOD_API_URL"], "RUNPOD_API_KEY="+runpod.Key, "AWS_EC2_METADATA_DISABLED=true")
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return string(output), err
}

func TestCatalogRefreshWritesAFolder(t *testing.T) {
	t.Parallel()
	e, cloud := bare(t), runpod.Start(t)
	const theirs = "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,4\n"
	dir := e.folder(files{"catalog/aws.csv": "accelerator_type,gpu_count,region,capacity_type,price_per_hour\nH100,8,us-east-1,Spot,9\n"})
	output, err := e.refresh(cloud, dir)
	e.OK(err)
	check.Equal(e.T, "with the built-in prices", output, "No price has changed.\n")
	cloud.Set(func(s *runpod.Settings) { s.Prices[h100] = 3.99 })
	_, err = e.refresh(cloud, dir, "--providers=aws")
	e.Refused(err, "runpod.csv: prices changed: 1", "aws: Unauthorized: there are no AWS credentials")
	e.Contains(e.CLI("price", "--gpu=H100:8", "--catalog="+dir, "-o=csv"), "aws,us-east-1,Spot,9.0272222,", "runpod,,OnDemand,31.92833334,")

	e.write(dir, files{"catalog/runpod.csv": theirs + "L4,OnDemand,1,200,x\n"})
	_, err = e.refresh(cloud, dir)
	e.Refused(err, "runpod.csv:3")
	kept, _ := os.ReadFile(filepath.Join(dir, "catalog/runpod.csv"))
	e.Contains(string(kept), theirs)
}

func TestFreshPricesAreOnePullRequest(t *testing.T) {
	onEachForge(t, func(h *hosted) {
		cloud := runpod.Start(h.T.T)
		refresh := func(price float64, says, states string) {
			h.Helper()
			cloud.Set(func(s *runpod.Settings) { s.Prices = map[string]float64{h100: price, "NVIDIA L4": 0.75} })
			output, _ := h.refresh(cloud, "--source="+h.Namespace)
			h.Contains(output, says)
			var got []string
			for _, pull := range h.pulls() {
				got = append(got, pull.GetState())
			}
			check.Equal(h.T, "the pull requests", strings.Join(got, " "), states)
		}
		const contract = "accelerator_type,capacity_type,price_per_hour,negotiated\nL4,OnDemand,0.5,true\n"
		h.push(files{"catalog/runpod.csv": contract})
		refresh(4.39, "no price has changed", "")
		h.fail(fault{call: "POST .*/pulls$", status: http.StatusBadGateway})
		refresh(5, "open the pull request", "")
		refresh(5, ": opened http", "open")
		refresh(5, ": unchanged http", "open")
		h.Contains(h.pulls()[0].GetBody(), "$4.39", "$5")
		h.Contains(h.file(h.pulls()[0].GetHead().GetRef(), "fleet/catalog/runpod.csv"), "\nL4,OnDemand,0.5,true,,\nH100,OnDemand,5,,"+h100)
		cloud.Fail("GET /catalog/gpus", runpod.Fault{Status: http.StatusBadGateway})
		refresh(4.39, "RunPod answered 502", "open")
		refresh(6, ": opened http", "closed open")
		refresh(4.39, "no price has changed", "closed closed")
		refresh(6, ": opened http", "closed closed open")
		_, _, err := h.api.PullRequests.Edit(h.Ctx(), h.owner, h.name, h.pulls()[2].GetNumber(), &github.PullRequest{State: new("closed")})
		h.OK(err)
		refresh(6, ": left closed", "closed closed closed")
	})
}
