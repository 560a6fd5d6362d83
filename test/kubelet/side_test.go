//go:build node

package kubelet_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// side is a namespace whose Pods run on the kubelet, or else through Nebula.
type side struct {
	*check.T
	// pool is nil on the kubelet's side.
	pool *v1alpha1.NodePool
}

func onKubelet(t *testing.T) *side {
	s := &side{T: check.New(t, cluster.Stack)}
	t.Cleanup(s.cleanUp)
	return s
}

func onNebula(t *testing.T, policy v1alpha1.AgentPolicy) *side {
	return onProviders(t, policy, "local")
}

// cleanUp also checks that no machine outlives its Pod.
func (s *side) cleanUp() {
	for _, pod := range s.Pods() {
		if s.Failed() {
			s.Log("the Pod's Events:\n" + s.Events(&pod))
		}
		s.Patch(&pod, `{"metadata":{"finalizers":null}}`)
		_, err := s.Kubectl("delete", "pod", pod.Name, "--grace-period=1", "--wait=false", "--ignore-not-found")
		s.OK(err)
		s.Released(&pod)
	}
	if s.pool != nil {
		// The manager would otherwise keep up the status of every pool through all later tests.
		s.Delete(s.pool)
		s.pool = nil
	}
}

// newPod returns a Pod named main. A container's image is a name in the registry, and plain by default.
func (s *side) newPod(spec corev1.PodSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: s.Meta("main"), Spec: *spec.DeepCopy()}
	pod.Labels = map[string]string{"team": "vision"}
	if s.pool != nil {
		maps.Copy(pod.Labels, stack.Labels(s.pool.Name, "h100"))
	}
	if pod.Spec.RestartPolicy == "" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if containers[i].Image == "" {
				containers[i].Image = "plain"
			}
			containers[i].Image = images.Name(containers[i].Image)
		}
	}
	return pod
}

// start creates a Pod from the YAML of its spec.
func (s *side) start(spec string) *corev1.Pod {
	s.Helper()
	var parsed corev1.PodSpec
	s.OK(yaml.UnmarshalStrict([]byte(spec), &parsed))
	pod := s.newPod(parsed)
	s.Create(pod)
	return pod
}

func (s *side) kubectl(args ...string) string {
	s.Helper()
	output, err := s.Kubectl(args...)
	s.OK(err)
	return output
}

// kubectlWithInput returns standard output and standard error.
func (s *side) kubectlWithInput(input string, args ...string) (string, error) {
	cmd := s.Command(s.Context(), s.Tool("kubectl"), append([]string{"--namespace", s.Namespace}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// logs is "(none)" if there is an error, whose words differ between the sides.
func (s *side) logs(pod *corev1.Pod, options corev1.PodLogOptions) string {
	clientset, err := kubernetes.NewForConfig(s.Config)
	s.OK(err)
	output, err := clientset.CoreV1().Pods(s.Namespace).GetLogs(pod.Name, &options).DoRaw(s.Ctx())
	if err != nil {
		return "(none)"
	}
	return string(output)
}

func (s *side) awaitLog(pod *corev1.Pod, text string) {
	s.Helper()
	s.Until("the log to have "+text, func() error {
		if got := s.logs(pod, corev1.PodLogOptions{}); !strings.Contains(got, text) {
			return fmt.Errorf("found %q", got)
		}
		return nil
	})
}
