package admission

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

func TestSeveralTypesComeFromTheAnnotationOrAnAffinity(t *testing.T) {
	annotation := func(value string) string {
		return fmt.Sprintf("metadata: {annotations: {nebula.inftyai.com/accelerator-types: %q}}", value)
	}
	labelled := func(value string) string {
		return strings.Replace(annotation(value), "{", "{labels: {nebula.inftyai.com/accelerator-type: l4}, ", 1)
	}
	affinity := func(terms ...string) string {
		return "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
			strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}}"
	}
	const (
		big   = "{key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3, NVIDIA-A100-SXM4-80GB, NVIDIA-H100-PCIe]}"
		small = "{key: cloud.google.com/gke-accelerator, operator: In, values: [nvidia-l4]}"
	)

	for more, want := range map[string]string{
		annotation("h100,a100-80gb"):           "H100 A100-80GB",
		annotation(" A100-80GB ,\nh100,H100,"): "A100-80GB H100",
		annotation("l4"):                       "L4",
		labelled("h100,l4"):                    "H100 L4",
		labelled(""):                           "L4",
		affinity(big):                          "H100 A100-80GB",
		affinity(small, big):                   "L4 H100 A100-80GB",
		affinity(big + ", {key: gpu, operator: In, values: [a100-80gb, l4]}"): "A100-80GB",
		affinity(big + ", {key: gpu, operator: NotIn, values: [h100]}"):       "A100-80GB",
		annotation("l4") + "\n" + affinity(big):                               "L4",
	} {
		pod := podWith(t, more)
		verdict := Admit(pod, fleetWith(t, ""))
		types, _ := podspec.GPUTypes(pod)
		if got := strings.Join(types, " "); got != want || len(verdict.Refusals)+len(verdict.Waits) > 0 {
			t.Errorf("%s: got %s and %+v, want %s", more, got, verdict, want)
		}
	}

	for more, want := range map[string]string{
		annotation("h100 a100"):                         "write only types, with commas",
		annotation("h100:8"):                            "write only types, with commas",
		annotation(`["h100", "a100"]`):                  "write only types, with commas",
		annotation("a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"): "more than 16 types",
		labelled("h100,a100-80gb"):                      "add it there, or remove the label",
	} {
		expectLines(t, more, Admit(podWith(t, more), fleetWith(t, "")).Refusals, want)
	}

	verdict := Admit(podWith(t, annotation("h1000,l4")), fleetWith(t, ""))
	expectLines(t, "a slip in one type", append(verdict.Notes, verdict.Waits...), "has no offer of the GPU type H1000")
}

func TestADiskIsWhatThePodRequestsAndItsEmptyDirsMayHold(t *testing.T) {
	pod := podWith(t, `
spec:
  containers:
  - name: main
    resources: {requests: {ephemeral-storage: 100Gi}}
    volumeMounts: [{name: shm, mountPath: /dev/shm}, {name: cache, mountPath: /cache}]
  volumes:
  - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
  - {name: cache, emptyDir: {sizeLimit: 20Gi}}`)
	if _, request, err := podspec.Request(pod); err != nil || request.Shape.DiskBytes != 120<<30 {
		t.Errorf("got %+v, %v", request, err)
	}

	huge := podWith(t, "spec: {volumes: [{name: v, emptyDir: {sizeLimit: 9E}}, {name: w, emptyDir: {sizeLimit: 9E}}]}")
	expectLines(t, "a huge disk", Admit(huge, Fleet{}).Refusals, "ask for at most 64Ti")
}

func TestAJobThatItsPoolCannotHoldWholeIsWarned(t *testing.T) {
	const template = `template: {metadata: {labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: training},
  annotations: {nebula.inftyai.com/accelerator-types: "h100,l4"}}, spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]}}`
	job := func(fields string) string { return "{kind: Job, spec: {" + fields + ", " + template + "}}" }

	for _, tc := range []struct {
		manifest string
		limits   string
		want     []string
	}{
		{job("parallelism: 4"), "{gpus: 7}", []string{`asks for 4 Pods at once, and the limits of NodePool "training" hold at most 3, so part of the Job may run and be billed`}},
		{job("parallelism: 4"), "{gpus: 8}", nil},
		{job("parallelism: 4"), "{}", nil},
		{job("parallelism: 4, completions: 3"), "{gpus: 7}", nil},
		{job("parallelism: 4"), `{usdPerHour: "4"}`, []string{"hold at most 2"}},
		{job("parallelism: 4"), `{usdPerHour: "8"}`, nil},
		{"{kind: CronJob, spec: {jobTemplate: " + job("parallelism: 2") + "}}", "{gpus: 2}", []string{"hold at most 1"}},
		{strings.Replace(job("replicas: 4"), "Job", "Deployment", 1), "{gpus: 2}", nil},
	} {
		workload := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(tc.manifest), &workload.Object); err != nil {
			t.Fatal(err)
		}
		verdict := TemplatesOf(workload)[0].Judge(fleetWith(t, "spec: {limits: "+tc.limits+"}"))
		expectLines(t, tc.manifest+" under "+tc.limits, append(verdict.Notes, verdict.Waits...), tc.want...)
	}
}
