//go:build node

package serving_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// scriptTimeout ends a script that waits for longer than a healthy node could need.
const scriptTimeout = 3 * time.Minute

// service is a namespace with the Deployment llm, its Service llm, and the Pod client on the real node.
type service struct {
	*check.T
	// dir is where scripts run.
	dir string
}

func newService(t *testing.T) *service {
	s := &service{T: check.New(t, cluster.Stack), dir: t.TempDir()}
	s.kubectl("config", "set-context", "--current", "--namespace", s.Namespace)
	t.Setenv("PATH", strings.Join([]string{filepath.Dir(s.Nebula()), filepath.Dir(s.Tool("kubectl")), os.Getenv("PATH")}, ":"))
	return s
}

// describeIfFailed is to be deferred, so that it comes before any clean-up.
func (s *service) describeIfFailed() {
	if s.Failed() {
		s.Log(cluster.Describe(s.Ctx()))
	}
}

func (s *service) kubectl(args ...string) string {
	s.Helper()
	output, err := s.Kubectl(args...)
	s.OK(err)
	return output
}

// shell runs a script that must succeed, and returns all of its output.
func (s *service) shell(script string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Ctx(), scriptTimeout)
	defer cancel()
	cmd := s.Command(ctx, "sh", "-e", "-c", script)
	cmd.Dir = s.dir
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
	s.Logf("$ %s\n%s", strings.TrimSpace(script), output)
	return string(output)
}

// address stands for the Service's name, as the cluster has no DNS.
func (s *service) address() string {
	return s.kubectl("get", "service", "llm", "-o=jsonpath={.spec.clusterIP}:{.spec.ports[0].port}")
}

// replicas returns the Deployment's Pods that have not been deleted.
func (s *service) replicas() []corev1.Pod {
	return slices.DeleteFunc(s.Pods(), func(pod corev1.Pod) bool { return pod.Labels["app"] != "llm" || pod.DeletionTimestamp != nil })
}

// ofRelays selects them by the labels that the manual gives for egress policies.
func (s *service) ofRelays() []client.ListOption {
	labels := client.MatchingLabels{"nebula.inftyai.com/namespace": s.Namespace, "nebula.inftyai.com/workload": "llm"}
	return []client.ListOption{client.InNamespace(v1alpha1.Namespace), labels}
}

func (s *service) relays() []corev1.Pod {
	var relays corev1.PodList
	s.OK(s.Client.List(s.Ctx(), &relays, s.ofRelays()...))
	return relays.Items
}

func (s *service) relayOf(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	relays := s.relays()
	at := slices.IndexFunc(relays, func(relay corev1.Pod) bool { return relay.Status.PodIP == pod.Status.PodIP })
	if at < 0 {
		s.Fatalf("no relay has the IP %q of Pod %s", pod.Status.PodIP, pod.Name)
	}
	return &relays[at]
}

func (s *service) mirrors() []networkingv1.NetworkPolicy {
	var mirrors networkingv1.NetworkPolicyList
	s.OK(s.Client.List(s.Ctx(), &mirrors, s.ofRelays()...))
	return mirrors.Items
}

// awaitEndpoints waits until a Service's ready endpoints are those Pods, at their IPs and on that port.
func (s *service) awaitEndpoints(service string, port int32, pods ...corev1.Pod) {
	s.Helper()
	var want []string
	for _, pod := range pods {
		want = append(want, fmt.Sprint(pod.Name, " ", pod.Status.PodIP, ":", port))
	}
	slices.Sort(want)
	s.Until(fmt.Sprint("the endpoints ", want), func() error {
		got, err := s.readyEndpoints(service)
		return errors.Join(err, check.Want(slices.Equal(got, want), got))
	})
}

func (s *service) readyEndpoints(service string) ([]string, error) {
	var list discoveryv1.EndpointSliceList
	err := s.Client.List(s.Ctx(), &list, client.InNamespace(s.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service})
	var ready []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, false) {
				ready = append(ready, fmt.Sprint(endpoint.TargetRef.Name, " ", endpoint.Addresses[0], ":", *slice.Ports[0].Port))
			}
		}
	}
	slices.Sort(ready)
	return ready, err
}

// awaitAnswer waits for kube-proxy to have caught up with the Service's endpoints.
func (s *service) awaitAnswer() {
	s.Helper()
	address := s.address()
	s.Until("the Service to answer", func() error {
		_, err := s.Kubectl("exec", "client", "--", "timeout", "2", "wget", "-qO-", "http://"+address+"/health")
		return err
	})
}

// checkServes is what both ways of running Nebula must give.
func (s *service) checkServes(port int32) {
	replicas := s.replicas()
	check.Equal(s.T, "the replicas and their relays", []int{len(replicas), len(s.relays())}, []int{2, 2})
	for _, pod := range replicas {
		relay := s.relayOf(&pod)
		check.Equal(s.T, "the relay is the claim's first", strings.HasSuffix(relay.Name, "-1"), true)
		check.Equal(s.T, "the relay's owner", relay.OwnerReferences[0].UID, s.Claim(&pod).UID)
		check.Equal(s.T, "the relay's volumes, of which none is a token", len(relay.Spec.Volumes), 1)
	}
	s.awaitEndpoints("llm", port, replicas...)
	s.awaitAnswer()
	check.Equal(s.T, "the other protocols", s.kubectl("exec", "client", "--", "podtool", "protocols", s.address()),
		"WebSocket: hello\ngRPC: SERVING\nhalf-closed: 1000000\n")
}

// checkRollout makes steady requests through a script that replaces both replicas.
func (s *service) checkRollout(script string) {
	old := s.replicas()
	requests := s.startLoad()
	requests.awaitAnswersFrom(old...)
	s.shell(script)
	for _, pod := range old {
		s.Gone(&pod)
	}
	requests.awaitAnswersFrom(s.replicas()...)
	requests.finish()
	s.awaitRelays(2)
}

// awaitRelays also waits for what goes with each relay.
func (s *service) awaitRelays(count int) {
	s.Helper()
	s.Until(fmt.Sprint(count, " relays, mirrors and keys"), func() error {
		var keys corev1.SecretList
		s.OK(s.Client.List(s.Ctx(), &keys, s.ofRelays()...))
		found := []int{len(s.relays()), len(s.mirrors()), len(keys.Items)}
		return check.Want(slices.Equal(found, []int{count, count, count}), found)
	})
}

func (s *service) awaitUnready(pod *corev1.Pod) corev1.PodCondition {
	s.Helper()
	s.Await(pod, "to be unready", func() bool { return !stack.Holds(pod, corev1.PodReady) })
	return readyCondition(pod)
}

func readyCondition(pod *corev1.Pod) corev1.PodCondition {
	at := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady })
	return pod.Status.Conditions[at]
}
