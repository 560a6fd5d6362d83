//go:build node

package node_test

import (
	"strings"
	"testing"

	"code.gitea.io/sdk/gitea"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/manual"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

func TestGettingStartedAndThenLosingTheManager(t *testing.T) {
	u := newUser(t)

	guide := manual.Read(u.T, "getting-started.md")
	u.install(guide)
	u.pointManagerAtStandIn()
	u.addCredentials(guide)
	u.pointAtGit(guide)
	u.runJob(guide)
	u.getReport(guide)
	guide.Finish()

	u.deleteManagerDuringRun()
	u.runLaterJob()
	u.checkLedger("hello", "long", "later")
	u.checkNothingCrashed()
	u.restore()
	u.uninstall()
}

func (u *user) install(guide *manual.Page) {
	// Make has built the command, and the node has loaded the image's tarball in place of pulling it.
	guide.Commands("make push", nil)

	u.OK(cluster.AddVolume(u.Ctx()))
	u.shell(guide.Commands("nebula install", map[string]string{"registry.example.com/nebula:TAG": image}))
}

// pointManagerAtStandIn is the one step that the page does not have. It comes before
// the credentials, so the manager never calls Modal's own address.
func (u *user) pointManagerAtStandIn() {
	loopback := strings.TrimPrefix(u.modal.Env()["MODAL_SERVER_URL"], "http://")
	address, err := cluster.Expose(u.Context(), loopback)
	u.OK(err)

	u.checkNothingCrashed()
	u.shell("kubectl -n nebula-system set env deploy/nebula-manager MODAL_SERVER_URL=http://" + address)
	u.shell("kubectl -n nebula-system rollout status deploy/nebula-manager")
}

func (u *user) addCredentials(guide *manual.Page) {
	u.shell(guide.Commands("create secret", map[string]string{
		"ak-…":         standin.TokenID,
		"as-…":         standin.TokenSecret,
		"github_pat_…": forge.Token,
	}))
}

func (u *user) pointAtGit(guide *manual.Page) {
	guide.SaveFile(u.repository.Dir, "kind: NodePool", nil)
	u.shell(guide.Commands("git push", nil))

	guide.SaveFile(u.repository.Dir, "kind: GitSource", map[string]string{
		"https://github.com/acme/fleet": u.repository.CloneURL,
		"type: github":                  "type: gitea",
	})
	u.shell(guide.Commands("kubectl apply", nil))

	doctor := guide.Commands("nebula doctor", nil)
	var findings string
	u.Until("doctor to find nothing", func() error {
		var err error
		findings, err = u.tryShell(doctor)
		return err
	})
	u.Contains(findings, "the credentials for modal", "GitSource fleet", "NodePool training", "CostReport weekly")
}

func (u *user) runJob(guide *manual.Page) {
	guide.SaveFile(u.repository.Dir, "kind: Job", nil)
	u.Contains(u.shell(guide.Commands("kubectl logs", nil)), gpuReport)

	pod := u.jobPod("hello")
	check.Equal(u.T, "the exit code", u.Ended(pod, corev1.PodSucceeded).ExitCode, 0)
	u.Released(pod)

	sandboxes := u.modal.Sandboxes()
	check.Equal(u.T, "the sandboxes", len(sandboxes), 1)
	check.Equal(u.T, "the GPU", sandboxes[0].Definition.GetResources().GetGpuConfig().GetGpuType(), "T4")
}

func (u *user) getReport(guide *manual.Page) {
	output := u.shell(guide.Commands("nebula report", nil))

	options := gitea.ListPullRequestsOptions{State: gitea.StateOpen}
	pulls, _, err := forge.API.ListRepoPullRequests(forge.User, u.repository.Name, options)
	u.OK(err)
	check.Equal(u.T, "the open pull requests", len(pulls), 1)
	u.Contains(output, pulls[0].HTMLURL)

	diff, _, err := forge.API.GetPullRequestDiff(forge.User, u.repository.Name, pulls[0].Index, gitea.PullRequestDiffOptions{})
	u.OK(err)
	u.Contains(string(diff), "reports/weekly/", ".md", ".csv", "training", "Job/hello", u.modal.Sandboxes()[0].ID)
}

// checkNothingCrashed catches a crash, a failed probe or an OOM kill that the kubelet has covered up.
func (u *user) checkNothingCrashed() {
	u.Helper()
	var pods corev1.PodList
	u.OK(u.Client.List(u.Ctx(), &pods, client.InNamespace(v1alpha1.Namespace)))
	check.Equal(u.T, "Nebula's Pods", len(pods.Items), 3)
	for _, pod := range pods.Items {
		check.Equal(u.T, "the restarts of "+pod.Name, check.Restarts(&pod), 0)
	}
}
