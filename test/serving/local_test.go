//go:build node

package serving_test

import (
	"fmt"
	"slices"
	"testing"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// onLowPort takes the pool and the image. The second container serves a port that it does not declare.
const onLowPort = `kubectl apply -f - <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 2
  selector: {matchLabels: {app: llm}}
  template:
    metadata:
      labels: {app: llm, nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %[1]s, nebula.inftyai.com/accelerator-type: l4}
    spec:
      containers:
      - name: model
        image: %[2]s
        command: [vllm, serve, tiny, --port, "80"]
        ports: [{name: http, containerPort: 80}]
        readinessProbe: {httpGet: {path: /health, port: http}, periodSeconds: 1, failureThreshold: 1}
      - {name: admin, image: "%[2]s", command: [podtool, count, "9000"]}
---
{apiVersion: v1, kind: Service, metadata: {name: llm}, spec: {selector: {app: llm}, ports: [{port: 8080, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {app: llm}, ports: [{port: 80}]}}
END
kubectl run client --image=%[2]s -- sleep inf
kubectl wait --for=condition=Ready pod/client
kubectl rollout status deploy/llm`

func onLocal(t *testing.T) {
	s := newService(t)
	cluster.Env = map[string]string{local.RuntimeVariable: "runc", local.AddressVariable: cluster.Address.String()}
	manager, err := cluster.StartNebula(t.Context(), "--image="+nebulaImage)
	s.OK(err)
	defer s.removeStandalone(manager)
	defer s.describeIfFailed()
	s.Create(s.NewPool("local"))
	s.AwaitNode("local")
	s.shell(fmt.Sprintf(onLowPort, s.Namespace, toolsImage))

	s.checkServes(80)
	s.checkHeadless()
	s.checkReadiness()
	s.checkRollout("kubectl rollout restart deploy/llm; kubectl rollout status deploy/llm")
	s.checkGracefulShutdown()
	s.checkEviction()

	// The relays must go although no manager has seen their Pods' deletion begin.
	replicas := s.replicas()
	manager.Kill()
	s.kubectl("delete", "deploy", "llm")
	s.kubectl("delete", "pod", replicas[0].Name, "--force")
	s.OK(manager.Restart(s.Ctx()))
	s.Released(&replicas[0])
	s.Released(&replicas[1])
	s.awaitRelays(0)
}

// removeStandalone leaves the cluster fit for the install.
func (s *service) removeStandalone(manager *stack.Manager) {
	if s.Failed() {
		s.Log(manager.Tail())
	}
	manager.Interrupt()
	cluster.Env = nil
	s.ForgetLedger()
}

// checkHeadless calls each address that DNS would give.
func (s *service) checkHeadless() {
	replicas := s.replicas()
	s.awaitEndpoints("headless", 80, replicas...)
	for _, pod := range replicas {
		s.Contains(s.kubectl("exec", "client", "--", "wget", "-qO-", "--post-data={}", "http://"+pod.Status.PodIP+"/v1/completions"), pod.Name)
		_, err := s.Kubectl("exec", "client", "--", "wget", "-qO-", "http://"+pod.Status.PodIP+":9000")
		s.Refused(err, "Connection refused")
	}
}

func (s *service) checkReadiness() {
	replicas := s.replicas()
	s.kubectl("exec", replicas[0].Name, "-c", "model", "--", "touch", "/tmp/unready")
	s.awaitEndpoints("llm", 80, replicas[1])
	s.kubectl("exec", replicas[0].Name, "-c", "model", "--", "rm", "/tmp/unready")
	s.awaitEndpoints("llm", 80, replicas...)
}

// checkGracefulShutdown deletes a Pod under a response that goes on past its SIGTERM.
func (s *service) checkGracefulShutdown() {
	pod := &s.replicas()[0]
	response := s.startInClient("wget", "-qO-", "http://"+pod.Status.PodIP+"/slow")
	s.Until("the response to begin", func() error { return check.Want(response.lines()[0] == "token 0", response.lines()) })
	s.Delete(pod)
	s.Until("the SIGTERM", func() error {
		logs := s.kubectl("logs", pod.Name, "-c", "model")
		return check.Want(logs == "shutting down\n", logs)
	})
	check.Equal(s.T, "the response's end", response.wait()[9:], []string{"token 9", "done"})
	s.Gone(pod)
	s.shell("kubectl rollout status deploy/llm")
	s.awaitRelays(2)
}

// checkEviction does to a relay what a drain of its node would.
func (s *service) checkEviction() {
	replicas := s.replicas()
	pod := &replicas[0]
	old := s.relayOf(pod)
	readySince := readyCondition(pod).LastTransitionTime
	requests := s.startLoad()
	requests.awaitAnswersFrom(replicas...)

	s.OK(s.Client.SubResource("eviction").Create(s.Ctx(), old, &policyv1.Eviction{}))
	s.Await(pod, "to have another IP", func() bool { return !slices.Contains([]string{"", old.Status.PodIP}, pod.Status.PodIP) })
	s.awaitEndpoints("llm", 80, replicas...)
	requests.awaitAnswersFrom(replicas...)
	requests.finish()
	s.Contains(s.kubectl("exec", "client", "--", "wget", "-qO-", "--post-data={}", "http://"+pod.Status.PodIP+"/v1/completions"), pod.Name)
	check.Equal(s.T, "ready since", readyCondition(pod).LastTransitionTime, readySince)
	check.Equal(s.T, "the restarts", check.Restarts(pod), 0)
}
