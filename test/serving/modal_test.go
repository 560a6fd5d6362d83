//go:build node

package serving_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/manual"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
)

const (
	awaitInstall = `
kubectl -n nebula-system rollout status deploy/nebula-admission
kubectl -n nebula-system rollout status deploy/nebula-manager`
	// outage is past the 50 s after which Kubernetes gives a Node up, and the time that it takes to notice.
	outage = 65 * time.Second
)

// onModal follows the manual's page, and disturbs the Service between its steps.
func onModal(t *testing.T) {
	s := newService(t)
	cloud := modal.StartOn(t, cluster.Address.String())
	cloud.Engine.Containers = host.Containers{Runtime: container.Runsc, Init: filepath.Join(cluster.Root, "bin/nebula-agent")}
	defer s.describeIfFailed()
	s.install(cloud)

	page := manual.Read(s.T, "serving.md")
	page.SaveFile(s.dir, "kind: NodePool", nil)
	page.SaveFile(s.dir, "kind: Deployment", map[string]string{"vllm/vllm-openai:v0.11.0": toolsImage})
	applied := s.shell(page.Commands("kubectl rollout status", nil))
	s.Contains(applied, s.replicas()[0].Status.PodIP, "nebula-modal")
	s.Contains(s.shell("nebula explain deploy/llm"), "modal/OnDemand")

	call := page.Commands("wget", map[string]string{"--image=busybox": "--image=" + toolsImage, "http://llm/": "http://" + s.address() + "/"})
	startClient, ask, _ := strings.Cut(call, "kubectl exec")
	s.shell(startClient)
	s.checkServes(8000)
	s.Contains(s.shell("kubectl exec"+ask), `"object":"text_completion"`)

	page.SaveFile(s.dir, "kind: NetworkPolicy", nil)
	s.Contains(s.shell(page.Commands("policy.yaml", nil)), s.relays()[0].Name)
	s.checkMirrors()
	s.checkRollout(page.Commands("kubectl set env", nil))
	s.checkMirrors()
	s.checkDroppedLinks(cloud)
	s.checkUpgradeAndOutage()

	replicas := s.replicas()
	s.shell(page.Commands("kubectl delete", nil))
	page.Finish()
	s.Released(&replicas[0])
	s.Released(&replicas[1])
	s.awaitRelays(0)
	check.Equal(s.T, "the sandboxes of two replicas and one rollout", len(cloud.Sandboxes()), 4)
	for _, sandbox := range cloud.Sandboxes() {
		check.Equal(s.T, sandbox.ID+" has ended", sandbox.Finished.IsZero(), false)
	}
}

// install points the manager at the stand-in before it has credentials, so it never calls Modal's own address.
func (s *service) install(cloud *modal.Server) {
	s.OK(cluster.AddVolume(s.Ctx()))
	s.shell("nebula install --image " + nebulaImage)
	s.shell("kubectl -n nebula-system set env deploy/nebula-manager MODAL_SERVER_URL=" + cloud.Env()["MODAL_SERVER_URL"] + awaitInstall)
	s.shell("kubectl -n nebula-system create secret generic nebula-modal" +
		" --from-literal MODAL_TOKEN_ID=" + modal.TokenID + " --from-literal MODAL_TOKEN_SECRET=" + modal.TokenSecret)
	s.AwaitNode("modal")
}

// checkMirrors looks for the page's policy on each relay.
func (s *service) checkMirrors() {
	want := `[{"ports":[{"protocol":"TCP","port":8000}],"from":[{"podSelector":{"matchLabels":{"role":"chat"}},` +
		`"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"` + s.Namespace + `"}}}]}]`
	s.awaitRelays(2)
	s.Until("the mirrors", func() error {
		for _, mirror := range s.mirrors() {
			rules, err := json.Marshal(mirror.Spec.Ingress)
			s.OK(err)
			if string(rules) != want {
				return check.Want(false, string(rules))
			}
		}
		return nil
	})
	for _, mirror := range s.mirrors() {
		selected := s.kubectl("-n", v1alpha1.Namespace, "get", "pods", "-o=name", "-l", metav1.FormatLabelSelector(&mirror.Spec.PodSelector))
		check.Equal(s.T, "what the mirror selects", selected, "pod/"+mirror.Name+"\n")
	}
}

func (s *service) checkDroppedLinks(cloud *modal.Server) {
	replicas := s.replicas()
	cloud.Engine.Fail(host.Refusing)
	s.Contains(s.awaitUnready(&replicas[0]).Message, "relay has no link to its machine")
	s.awaitEndpoints("llm", 8000)
	s.Contains(s.kubectl("-n", v1alpha1.Namespace, "logs", s.relayOf(&replicas[0]).Name), "There is no link to the agent")

	cloud.Engine.Fail(host.None)
	s.awaitEndpoints("llm", 8000, replicas...)
	s.awaitAnswer()
}

func (s *service) checkUpgradeAndOutage() {
	replicas := s.replicas()
	relays := s.relays()
	requests := s.startLoad()
	requests.awaitAnswersFrom(replicas...)

	next := clusters.Image + ":next"
	s.OK(cluster.TagImage(s.Ctx(), nebulaImage, next))
	s.shell("nebula install --image " + next + awaitInstall)
	requests.awaitAnswersFrom(replicas...)

	s.shell("kubectl -n nebula-system scale deploy/nebula-manager --replicas=0")
	s.awaitOutage()
	requests.awaitAnswersFrom(replicas...)
	s.shell("kubectl -n nebula-system scale deploy/nebula-manager --replicas=1" + awaitInstall)
	requests.awaitAnswersFrom(replicas...)
	requests.finish()

	for _, pod := range replicas {
		readySince := readyCondition(&pod).LastTransitionTime
		s.Ready(&pod)
		check.Equal(s.T, "ready since", readyCondition(&pod).LastTransitionTime, readySince)
	}
	for _, relay := range relays {
		s.Ready(&relay)
		check.Equal(s.T, "the relay's image and restarts", []any{relay.Spec.Containers[0].Image, check.Restarts(&relay)}, []any{nebulaImage, int32(0)})
	}
}

// awaitOutage returns once no manager has renewed the Node's Lease for that long.
func (s *service) awaitOutage() {
	ctx, cancel := context.WithTimeout(s.Ctx(), scriptTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "nebula-modal"}}
	s.OK(stack.Until(ctx, "the outage to have lasted", func(context.Context) error {
		s.OK(s.Refresh(lease))
		renewed, err := time.Parse(time.RFC3339, lease.Annotations[v1alpha1.ManagerRenewedAnnotation])
		s.OK(err)
		return check.Want(time.Since(renewed) > outage, renewed)
	}))
}
