package admission

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// podWith is an opted-in Pod with more YAML laid over it.
func podWith(t *testing.T, more string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	for _, text := range []string{`
metadata: {labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: training}}
spec: {containers: [{name: main}]}`, more} {
		if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
	}
	return pod
}

// admit returns the Pod's refusals as an error.
func admit(pod *corev1.Pod) error {
	if refusals := Admit(pod, Fleet{}).Refusals; len(refusals) > 0 {
		return errors.New(strings.Join(refusals, "; "))
	}
	return nil
}

func TestAPodIsGatedAndToleratesForGood(t *testing.T) {
	pod := podWith(t, `
metadata: {labels: {nebula.inftyai.com/accelerator-type: h100}}
spec:
  schedulingGates: [{name: kueue}]
  tolerations:
  - {key: nebula.inftyai.com/provider, operator: Equal, value: modal, effect: NoSchedule}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`)
	want := podWith(t, `
metadata: {labels: {nebula.inftyai.com/accelerator-type: h100}}
spec:
  containers: [{name: main, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}}]
  schedulingGates: [{name: kueue}, {name: nebula.inftyai.com/provider-selection}]
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
    {matchExpressions: [{key: nebula.inftyai.com/provider, operator: Exists}]}]}}}
  tolerations:
  - {key: nebula.inftyai.com/provider, operator: Equal, value: modal, effect: NoSchedule}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
  - {key: nebula.inftyai.com/provider, operator: Exists, effect: NoSchedule}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}`)
	for _, call := range []string{"first", "second"} {
		if err := admit(pod); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, pod); diff != "" {
			t.Errorf("after the %s call (-want +got):\n%s", call, diff)
		}
	}
}

func TestACopyOfAPlacedPodLosesItsCapacityRevision(t *testing.T) {
	pod := podWith(t, "")
	if err := admit(pod); err != nil {
		t.Fatal(err)
	}
	want := pod.DeepCopy()
	lifecycle.PrepareToBind(pod, 7)
	if err := admit(pod); err != nil || !cmp.Equal(want, pod) {
		t.Errorf("got %v, and the change %s", err, cmp.Diff(want, pod))
	}
}

func TestAPodThatDidNotOptInIsLeftAlone(t *testing.T) {
	pod := podWith(t, "spec: {nodeName: real}")
	pod.Labels[v1alpha1.EnabledLabel] = "false"
	want := pod.DeepCopy()
	if err := admit(pod); err != nil || !cmp.Equal(want, pod) {
		t.Errorf("got %v, and the change %s", err, cmp.Diff(want, pod))
	}
}

func TestWhatCanNeverWorkIsRefusedByName(t *testing.T) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	for more, want := range map[string]string{
		`metadata: {labels: {nebula.inftyai.com/nodepool: ""}}`:              "add the label nebula.inftyai.com/nodepool",
		`spec: {containers: [{resources: {requests: {nvidia.com/gpu: 2}}}]}`: "add the label nebula.inftyai.com/accelerator-type",
		`spec: {containers: [{resources: {requests: {amd.com/gpu: 1}}}]}`:    "the request for amd.com/gpu",
		`spec: {nodeName: a}`: "spec.nodeName",
		`spec: {affinity: {podAffinity: {` + required + `: [{}]}}}`:               "spec.affinity.podAffinity." + required,
		`spec: {affinity: {podAntiAffinity: {` + required + `: [{}]}}}`:           "spec.affinity.podAntiAffinity." + required,
		`spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}`: "spec.topologySpreadConstraints[0].whenUnsatisfiable",
		`spec: {containers: [{name: main, ports: [{hostPort: 80}]}]}`:             "hostPort in container main",
		`spec: {resourceClaims: [{name: gpu}]}`:                                   "spec.resourceClaims",
		`spec: {schedulerName: volcano}`:                                          "spec.schedulerName",
		`metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}`:      "a DaemonSet cannot buy machines",
	} {
		if err := admit(podWith(t, more)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", more, err, want)
		}
	}
}
