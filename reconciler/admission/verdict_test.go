package admission

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/providers/local"
)

// fleetWith has the providers local, with the agent, and fake, without. More YAML is laid over a pool of local alone.
func fleetWith(t *testing.T, more string) Fleet {
	t.Helper()
	pool := &v1alpha1.NodePool{}
	for _, text := range []string{"{metadata: {name: training}, spec: {providers: [{name: local}], capacityTypes: [OnDemand]}}", more} {
		if err := yaml.UnmarshalStrict([]byte(text), pool); err != nil {
			t.Fatal(err)
		}
	}
	enabled := []providers.Provider{local.New("", nil, local.Containers{Runtime: "runc"}, clock.RealClock{}), fake.New(clock.RealClock{})}
	return Fleet{Pool: pool, Namespace: &corev1.Namespace{}, Prices: catalog.New(), Nodes: NodesOf(enabled)}
}

func expectLines(t *testing.T, what string, got []string, parts ...string) {
	t.Helper()
	for i := range max(len(got), len(parts)) {
		if i >= len(got) || i >= len(parts) || !strings.Contains(got[i], parts[i]) {
			t.Errorf("%s: got\n%s\nwant lines with\n%s", what, strings.Join(got, "\n"), strings.Join(parts, "\n"))
			return
		}
	}
}

func TestOtherClustersNamesForAGPU(t *testing.T) {
	for name, want := range map[string]string{
		"nvidia-tesla-t4":                   "t4",
		"Tesla-T4-SHARED":                   "t4",
		"nvidia-l4":                         "l4",
		"nvidia-tesla-a100":                 "a100",
		"nvidia-a100-80gb":                  "a100-80gb",
		"NVIDIA-A100-SXM4-40GB":             "a100-40gb",
		"NVIDIA-A100-SXM4-80GB-MIG-1g.10gb": "a100-80gb",
		"A100_PCIE_80GB":                    "a100-80gb-pcie a100-80gb",
		"NVIDIA-H100-NVL":                   "h100-nvl",
		"nvidia-tesla-t4-vws":               "t4",
		"none":                              "",
		"1":                                 "",
		"nvidia-h100-mega-80gb":             "h100",
		"NVIDIA-H100-80GB-HBM3":             "h100",
		"nvidia-h200-141gb":                 "h200",
		"a10g":                              "a10g",
		"NVIDIA-L40S":                       "l40s",
		"NVIDIA-GeForce-RTX-4090":           "rtx-4090",
		"NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition": "rtx-pro-6000",
		"nvidia": "",
		"true":   "",
	} {
		if got := strings.Join(gpuTypesOf(name), " "); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestSelectorsAreMappedOrRemovedOrKept(t *testing.T) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	pod := podWith(t, `
spec:
  containers: [{name: main, resources: {requests: {nvidia.com/gpu: 2}}}]
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-l4
    cloud.google.com/gke-gpu-driver-version: latest
    cloud.google.com/gke-nodepool: big
    kubernetes.io/os: linux
    topology.kubernetes.io/region: europe-west4
  affinity: {nodeAffinity: {`+required+`: {nodeSelectorTerms: [
    {matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: [Tesla-T4, NVIDIA-A10G]}]},
    {matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: Exists}]}]}}}`)
	fleet := fleetWith(t, `spec: {ignoreNodeSelectors: ["cloud.google.com/*", "kubernetes.io/*"]}`)

	verdict := Admit(pod, fleet)
	expectLines(t, "the notes", verdict.Notes,
		"gke-accelerator=nvidia-l4 was removed: the label nebula.inftyai.com/accelerator-type=l4 chooses",
		"gke-gpu-driver-version=latest was removed: it only describes",
		`gke-nodepool=big was removed: NodePool "training" ignores it`,
		"nvidia.com/gpu.product In (Tesla-T4,NVIDIA-A10G) was removed: the label nebula.inftyai.com/accelerator-type=l4 chooses",
		"pci-10de.present (Exists) was removed")
	expectLines(t, "the waits", verdict.Waits, "topology.kubernetes.io/region=europe-west4: remove it, or add its key to the pool's ignoreNodeSelectors")
	expectLines(t, "the refusals", verdict.Refusals)
	kept := map[string]string{"kubernetes.io/os": "linux", "topology.kubernetes.io/region": "europe-west4"}
	if !cmp.Equal(pod.Spec.NodeSelector, kept) || strings.Count(pod.Annotations[v1alpha1.RemovedSelectorsAnnotation], ";") != 4 {
		t.Errorf("got %v and %v", pod.Spec.NodeSelector, pod.Annotations)
	}

	once := pod.DeepCopy()
	Admit(pod, fleet)
	if diff := cmp.Diff(once, pod); diff != "" {
		t.Errorf("a second call changes the Pod:\n%s", diff)
	}
	delete(pod.Spec.NodeSelector, "topology.kubernetes.io/region")
	expectLines(t, "the waits once that is gone", Admit(pod, fleet).Waits)
}

func TestASelectorSuppliesTheBoardThatThePoolOffers(t *testing.T) {
	for values, want := range map[string]string{
		"[Tesla-V100, NVIDIA-L4, NVIDIA-H100]": "v100,l4,h100",
		"[NVIDIA-H100-PCIe]":                   "h100",
		"[Tesla-V100-PCIE-16GB, Tesla-P4]":     "v100,p4",
	} {
		pod := podWith(t, `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: `+values+`}]}]}}}}`)
		Admit(pod, fleetWith(t, ""))
		if got := pod.Labels[v1alpha1.AcceleratorLabel] + pod.Annotations[v1alpha1.AcceleratorTypesAnnotation]; got != want {
			t.Errorf("%s: got %q, want %q", values, got, want)
		}
	}
}

func TestAPodThatWouldGetAnotherMachineThanItMeantIsWarned(t *testing.T) {
	for manifest, want := range map[string][]string{
		`metadata: {labels: {nebula.inftyai.com/accelerator: h100}}`:                                                     {"the label nebula.inftyai.com/accelerator does nothing"},
		`spec: {nodeSelector: {nvidia.com/gpu.present: "true"}}`:                                                         {"was removed", "the number of GPUs that it gets is 0"},
		`spec: {nodeSelector: {nvidia.com/gpu.count: "8", gpu: l4}}`:                                                     {"was removed", "was removed", "the number of GPUs that it gets is 1"},
		`metadata: {annotations: {nebula.inftyai.com/accelerator-type: "h100,l4"}}`:                                      {"make it a label, or write"},
		`spec: {serviceAccountName: reads-a-bucket}`:                                                                     {"no token of its service account"},
		`spec: {serviceAccountName: a, automountServiceAccountToken: false}`:                                             nil,
		`spec: {containers: [{name: main, resources: {requests: {ephemeral-storage: 200Gi}}}]}`:                          nil,
		`spec: {volumes: [{name: a}], containers: [{name: main, volumeMounts: [{name: a, mountPath: /a, subPath: b}]}]}`: {"may be a symbolic link"},
	} {
		expectLines(t, manifest, Admit(podWith(t, manifest), fleetWith(t, "")).Notes, want...)
	}
}

func TestAPodWhosePoolDoesNotExistLosesOnlyTheWellKnownKeys(t *testing.T) {
	fleet := fleetWith(t, "")
	fleet.Pool = nil
	pod := podWith(t, "spec: {nodeSelector: {nvidia.com/gpu.present: 'true', pool: big}, hostPID: true}")
	expectLines(t, "the waits", Admit(pod, fleet).Waits, "spec.hostPID", `NodePool "training" does not exist`, "pool=big")
	if !cmp.Equal(pod.Spec.NodeSelector, map[string]string{"pool": "big"}) {
		t.Error(pod.Spec.NodeSelector)
	}
}

func TestEverythingThatWouldKeepAPodWaitingIsSaidAtOnce(t *testing.T) {
	pod := podWith(t, `
metadata: {labels: {nebula.inftyai.com/accelerator-type: b200}}
spec:
  hostIPC: true
  nodeSelector: {zone: a}
  securityContext: {runAsUser: 0, runAsNonRoot: true}
  volumes:
  - {name: models, persistentVolumeClaim: {claimName: models}}
  - {name: bucket, csi: {driver: gcsfuse.csi.storage.gke.io}}
  - {name: identity, projected: {sources: [{serviceAccountToken: {path: token}}]}}
  - {name: one, emptyDir: {}}
  - {name: two, emptyDir: {}}
  initContainers: [{name: fetch, image: other, command: [a], volumeMounts: [{name: one, mountPath: /data}]}]
  containers:
  - name: main
    command: [a]
    securityContext: {privileged: true}
    volumeMounts: [{name: two, mountPath: /data/}, {name: one, mountPath: /etc}]
    env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`)
	fleet := fleetWith(t, `{metadata: {annotations: {nebula.inftyai.com/paused: "true"}}, spec: {
  agent: Never, namespaceSelector: {matchLabels: {team: vision}}, providers: [{name: local}, {name: modal}]}}`)

	expectLines(t, "the waits", Admit(pod, fleet).Waits,
		"spec.volumes[bucket].csi: use a PersistentVolumeClaim of the class nebula",
		"spec.volumes[identity].projected.serviceAccountToken",
		"spec.containers[main].volumeMounts[/data]: the containers share one filesystem, and another has one there",
		"spec.containers[main].volumeMounts[/etc]",
		"spec.volumes[models] with no mount",
		"spec.hostIPC: remove it, and mount an emptyDir",
		"spec.initContainers[fetch].image (a second image)",
		"spec.containers[main].securityContext.privileged",
		"fieldRef status.podIP",
		"has runAsNonRoot, and would run as root",
		"is paused",
		"does not match namespace",
		"zone=a",
		"local: cannot honour spec.initContainers, spec.volumes[models], spec.volumes[identity], spec.volumes[one], spec.volumes[two], "+
			"securityContext.runAsUser: 0, securityContext.runAsNonRoot (the pool has agent: Never)",
		"B200",
		"modal: the provider is not enabled")
}

func TestAnOrdinaryServerGetsNoWaitWhereOneProviderWillDo(t *testing.T) {
	const server = `
metadata: {labels: {nebula.inftyai.com/accelerator-type: h100}}
spec:
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}]
  containers:
  - name: main
    ports: [{name: http, containerPort: 8000}]
    livenessProbe: {httpGet: {port: http}}
    volumeMounts: [{name: shm, mountPath: /dev/shm}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}`
	verdict := Admit(podWith(t, server), fleetWith(t, "spec: {providers: [{name: fake}, {name: local}]}"))
	expectLines(t, "the waits", verdict.Waits)
	expectLines(t, "the notes", verdict.Notes, "no cloud can apply securityContext.seccompProfile; the Pod runs without")

	verdict = Admit(podWith(t, "spec: {containers: [{name: main, ports: [{containerPort: 80}]}]}"), fleetWith(t, "spec: {agent: Never}"))
	expectLines(t, "a port with no agent", slices.Concat(verdict.Waits, verdict.Notes),
		"local runs the Pod directly, as the pool has agent: Never, and so ignores spec.containers[].ports")
}

func TestATemplateIsJudgedAsItsPodsWouldBe(t *testing.T) {
	const (
		labels   = `labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: training}`
		plain    = `{metadata: {` + labels + `}, spec: {containers: [{name: main}]}}`
		unopted  = `{spec: {containers: [{name: main}]}}`
		limitGPU = `{metadata: {` + labels + `}, spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}`
	)
	for manifest, want := range map[string][]string{
		`{kind: Job, spec: {template: ` + plain + `}}`:                                                                           nil,
		`{kind: Job, spec: {template: ` + unopted + `}}`:                                                                         nil,
		`{kind: Job, metadata: {` + labels + `}, spec: {template: ` + unopted + `}}`:                                             {"the Pod itself needs the label"},
		`{kind: CronJob, spec: {jobTemplate: {spec: {template: ` + limitGPU + `}}}}`:                                             {"with no GPU type"},
		`{kind: DaemonSet, spec: {template: ` + plain + `}}`:                                                                     {"a DaemonSet cannot buy machines"},
		`{kind: StatefulSet, spec: {volumeClaimTemplates: [{metadata: {name: d}}], template: ` + plain + `}}`:                    {"spec.volumes[d] with no mount"},
		`{kind: LeaderWorkerSet, spec: {leaderWorkerTemplate: {size: 2, workerTemplate: ` + plain + `}}}`:                        {"several nodes"},
		`{kind: LeaderWorkerSet, spec: {leaderWorkerTemplate: {workerTemplate: ` + plain + `}}}`:                                 nil,
		`{kind: TFJob, spec: {tfReplicaSpecs: {PS: {template: ` + unopted + `}, Worker: {template: ` + plain + `}}}}`:            {"several nodes"},
		`{kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {template: ` + plain + `}, Worker: {replicas: 0}}}}`:            nil,
		`{kind: Job, spec: {parallelism: 2, template: ` + plain + `}}`:                                                           nil,
		`{kind: Job, spec: {parallelism: 2, template: ` + strings.Replace(plain, "spec: {", "spec: {subdomain: ddp, ", 1) + `}}`: {"several nodes"},
		`{kind: Job, metadata: {namespace: kube-system}, spec: {template: ` + plain + `}}`:                                       {"Pods in kube-system cannot opt in"},
		`{kind: Job, spec: {template: ` + strings.Replace(plain, "containers", "container", 1) + `}}`:                            {`unknown field "spec.container"`, "spec.containers is empty"},
		`{kind: Job, spec: {template: ` + strings.Replace(limitGPU, "nvidia.com/gpu: 1", "memory: 16GB", 1) + `}}`:               {"write it as in 16Gi"},
		`{kind: Job, spec: {template: ` + strings.Replace(plain, "main", "main, args: train it", 1) + `}}`:                       {"args must be a list"},
		`{kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {template: ` + plain + `}}}}`:                                   nil,
		`{kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Worker: {replicas: 2, template: ` + plain + `}}}}`:                      {"several nodes"},
		`{kind: Pod, metadata: {` + labels + `}, spec: {containers: [{name: main, comand: [a]}]}}`:                               {`unknown field "spec.containers[0].comand"`},
	} {
		workload := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), &workload.Object); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, template := range TemplatesOf(workload) {
			verdict := template.Judge(fleetWith(t, ""))
			got = slices.Concat(got, verdict.Faults, verdict.Refusals, verdict.Waits)
		}
		expectLines(t, manifest, got, want...)
	}
}
