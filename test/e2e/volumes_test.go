package e2e_test

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// pvcSpec is the YAML of a PVC's spec, also for a template.
func pvcSpec(class, mode, size string) string {
	return fmt.Sprintf("{storageClassName: %s, accessModes: [%s], resources: {requests: {storage: %s}}}", class, mode, size)
}

func pvcYAML(name, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s}\nspec: %s\n---\n", name, spec)
}

// jobYAML is a Job that mounts PVCs. A provider that is not empty is the only one that may run it.
func (e env) jobYAML(name, provider string, pvcs ...string) string {
	var volumes, mounts []string
	for _, pvc := range pvcs {
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", pvc))
		mounts = append(mounts, fmt.Sprintf("{name: %s, mountPath: /%[1]s}", pvc))
	}
	selector := ""
	if provider != "" {
		selector = v1alpha1.ProviderLabel + ": " + provider
	}
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    metadata: {labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, nebula.inftyai.com/accelerator-type: h100}}
    spec:
      restartPolicy: Never
      nodeSelector: {%s}
      volumes: [%s]
      containers: [{name: main, image: "%s", command: ["true"], volumeMounts: [%s]}]
`, name, e.Namespace, selector, strings.Join(volumes, ", "), stack.Image, strings.Join(mounts, ", "))
}

func (e env) statefulSetYAML(template string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: %s}]
  template:
    metadata: {labels: {app: db, nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, nebula.inftyai.com/accelerator-type: h100}}
    spec: {containers: [{name: main, image: "%s", command: ["true"], volumeMounts: [{name: data, mountPath: /data}]}]}
`, template, e.Namespace, stack.Image)
}

func (e env) newPVC(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: e.Meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(v1alpha1.StorageClassName),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("900Gi")}},
	}}
}

// inVolume has a Pod work in a PVC.
func inVolume(pvc *corev1.PersistentVolumeClaim) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pvc.Name}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		pod.Spec.Containers[0].WorkingDir = "/data"
	}
}

// podOf waits for the one Pod with a label.
func (e env) podOf(label, value string) *corev1.Pod {
	e.Helper()
	var found *corev1.Pod
	e.Until("the Pod of "+value, func() error {
		for _, pod := range e.Pods() {
			if pod.Labels[label] == value {
				found = &pod
			}
		}
		return check.Want(found != nil, "none")
	})
	return found
}

// otherClass is what a user is told of a PVC of the class standard, after its name.
const otherClass = `has the storage class "standard", whose volumes no cloud's machine can mount: create it again with storageClassName: nebula`

// keeper is a cloud, and the PVC that has its volume there. The PVC has the cloud's name.
type keeper struct {
	pvc     *corev1.PersistentVolumeClaim
	storage *host.Storage
}

func TestVolumesOnModalAndRunPod(t *testing.T) {
	c := onThreeClouds(t)
	release := host.Publish(t, filepath.Join(c.Root, "bin/nebula-agent"))
	for _, provider := range []string{"runpod", "aws"} {
		c.setAgentURL(provider, release.URL)
		c.doctorSays("ok    the agent on " + provider)
	}
	c.Env["MODAL_TOKEN_ID"] = modal.TokenID
	c.Env["MODAL_TOKEN_SECRET"] = modal.TokenSecret
	c.Env["RUNPOD_API_KEY"] = runpod.Key

	onModal := keeper{pvc: c.newPVC("modal"), storage: &c.modal.Engine.Storage}
	onRunPod := keeper{pvc: c.newPVC("runpod"), storage: &c.runpod.Engine.Storage}
	c.dataOutlivesItsPod(onModal, onRunPod)
	c.otherClassesWait()
	c.providersAreRuledOutByName()
	c.volumesAreListedAndBooked(onModal, onRunPod)
	c.aVolumeGoesWithItsPVC(onModal, onRunPod)
	c.aVolumeWithNoRecordIsAnOrphan()
}

// volume returns the first that the cloud has made.
func (k keeper) volume() host.Volume { return k.storage.Volumes()[0] }

func (c clouds) dataOutlivesItsPod(keepers ...keeper) {
	c.Log("a Pod that could run anywhere follows its volume, and finds what the last one wrote")
	var writers, readers []*corev1.Pod
	for _, k := range keepers {
		c.Create(k.pvc)
		writers = append(writers, c.podOn(k.pvc.Name, "write-"+k.pvc.Name, "echo $POD >note", inVolume(k.pvc)))
	}
	for i, k := range keepers {
		c.Ended(writers[i], corev1.PodSucceeded)
		readers = append(readers, c.pod("read-"+k.pvc.Name, "cat note", inVolume(k.pvc)))
	}
	for i, k := range keepers {
		c.Ended(readers[i], corev1.PodSucceeded)
		c.Released(readers[i])
		check.Equal(c.T, "the note on "+k.pvc.Name, c.kubectl("logs", readers[i].Name), string(writers[i].UID)+"\n")
		check.Equal(c.T, "the volumes on "+k.pvc.Name, len(k.storage.Volumes()), 1)
	}
	c.Contains(c.CLI("explain", c.Namespace+"/read-runpod"),
		"PersistentVolumeClaim runpod pins the Pod to runpod/US-", "The cheapest offer elsewhere is modal/OnDemand, at $")
}

func (c clouds) otherClassesWait() {
	c.Log("a PVC of another class is named at apply, and in its Pod's condition")
	spec := pvcSpec("standard", "ReadWriteOnce", "1Gi")
	const warning = "Warning: Nebula: its Pods will wait: PersistentVolumeClaim "
	c.Contains(c.said(pvcYAML("disk", spec)+c.jobYAML("foreign", "", "disk")), warning+`"disk" `+otherClass)
	c.Contains(c.said(c.statefulSetYAML(spec)), warning+`"data" has the storage class "standard"`, "give its template storageClassName: nebula")

	for pvc, pod := range map[string]*corev1.Pod{"disk": c.podOf(batchv1.JobNameLabel, "foreign"), "data-db-0": c.podOf("app", "db")} {
		message := fmt.Sprintf("PersistentVolumeClaim %q %s", pvc, otherClass)
		c.Waits(pod, "ForeignStorageClass: "+message)
		c.Await(pod, "to have the condition", func() bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
				isFalse := condition.Type == v1alpha1.VolumesReadyCondition && condition.Status == corev1.ConditionFalse
				return isFalse && condition.Reason == "ForeignStorageClass" && condition.Message == message
			})
		})
		c.Contains(c.CLI("explain", c.Namespace+"/"+pod.Name), "Waiting: "+message)
	}
}

func (c clouds) providersAreRuledOutByName() {
	c.Log("a provider that lacks the mode, the size or the number is named, and only if no other would do")
	small := pvcSpec("nebula", "ReadWriteOnce", "1Gi")
	c.said(pvcYAML("many", pvcSpec("nebula", "ReadWriteMany", "1Gi")) + pvcYAML("big", pvcSpec("nebula", "ReadWriteOnce", "5Ti")) +
		pvcYAML("a", small) + pvcYAML("b", small))

	for _, job := range []struct {
		name     string
		provider string
		pvcs     []string
		lack     string
	}{
		{"mode", "aws", []string{"many"}, "cannot honour the access mode ReadWriteMany"},
		{"size", "runpod", []string{"big"}, `PersistentVolumeClaim "big": a volume holds at most 4096G, and not 5Ti`},
		{"number", "runpod", []string{"a", "b"}, "the Pod has 2 PersistentVolumeClaims, and a machine can mount 1"},
	} {
		c.Contains(c.said(c.jobYAML(job.name, job.provider, job.pvcs...)), "its Pods will wait: "+job.provider+": "+job.lack)
		c.Waits(c.podOf(batchv1.JobNameLabel, job.name), job.provider+": "+job.lack)
		c.Contains(c.CLI("explain", c.Namespace+"/job/"+job.name), job.lack)
	}
	said := c.said(c.jobYAML("anywhere", "", "many", "big"), "--dry-run=server")
	check.Equal(c.T, "what kubectl says if Modal may run it", said, "job.batch/anywhere created (server dry run)\n")
}

// csvRows returns some columns of each row, with spaces between, in sorted order.
func (e env) csvRows(text string, columns ...string) []string {
	e.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	e.OK(err)
	var rows []string
	for _, record := range records[1:] {
		var cells []string
		for _, column := range columns {
			at := slices.Index(records[0], column)
			if at < 0 {
				e.Fatalf("no column %s in:\n%s", column, text)
			}
			cells = append(cells, record[at])
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return slices.Sorted(slices.Values(rows))
}

func (c clouds) listed() []string {
	c.Helper()
	return c.csvRows(c.CLI("instances", "--providers=modal,runpod", "-o=csv"), "provider", "id", "state", "usd_per_hour", "owner")
}

func (c clouds) volumesAreListedAndBooked(onModal, onRunPod keeper) {
	c.Log("each volume has its owner and its price: 900 GiB at $0.09 a month, and 967 GB at $0.07")
	check.Equal(c.T, "the list", c.listed(), []string{
		"modal " + onModal.volume().ID + " Volume 0.1125 PVC " + c.Namespace + "/modal",
		"runpod " + onRunPod.volume().ID + " Volume 0.094013674 PVC " + c.Namespace + "/runpod",
	})

	costs := c.CLI("cost", "--data-dir", c.DataDir(), "--by=kind,volume", "-o=csv")
	check.Equal(c.T, "the cost's rows", c.csvRows(costs, "kind", "volume", "runs"),
		[]string{"machine none 4", "volume " + c.Namespace + "/modal 0", "volume " + c.Namespace + "/runpod 0"})

	focus := c.CLI("cost", "--data-dir", c.DataDir(), "-o=focus")
	storage := c.csvRows(focus, "ServiceCategory", "ProviderName", "ResourceId", "PricingUnit", "x_VolumeGb", "x_Workload")
	storage = slices.DeleteFunc(storage, func(row string) bool { return strings.HasPrefix(row, "Compute ") })
	// A charge is split at the end of a day.
	check.Equal(c.T, "the storage in FOCUS", slices.Compact(storage), []string{
		"Storage Modal " + onModal.volume().ID + " GB-Months 900 Pod/write-modal",
		"Storage RunPod " + onRunPod.volume().ID + " GB-Months 967 Pod/write-runpod",
	})
	check.Equal(c.T, "a volume costs nothing", slices.Contains(c.csvRows(focus, "ServiceCategory", "BilledCost"), "Storage 0"), false)
}

func (c clouds) aVolumeGoesWithItsPVC(keepers ...keeper) {
	c.Log("a volume is deleted with its PVC")
	for _, k := range keepers {
		c.OK(c.Refresh(k.pvc))
		check.Equal(c.T, "the volume is there until then", k.volume().DeletedAt.IsZero(), true)
		c.kubectl("delete", "pod/write-"+k.pvc.Name, "pod/read-"+k.pvc.Name, "pvc/"+k.pvc.Name, "--wait=false")
	}
	for _, k := range keepers {
		c.Gone(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: k.pvc.Spec.VolumeName}})
		check.Equal(c.T, "the volume on "+k.pvc.Name+" is there", k.volume().DeletedAt.IsZero(), false)
	}
}

func (c clouds) aVolumeWithNoRecordIsAnOrphan() {
	c.Log("the data outlives a retained PersistentVolume")
	pvc := c.newPVC("kept")
	c.Create(pvc)
	c.Ended(c.podOn("modal", "keep", "touch note", inVolume(pvc)), corev1.PodSucceeded)
	c.OK(c.Refresh(pvc))
	c.kubectl("patch", "pv", pvc.Spec.VolumeName, "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	c.kubectl("delete", "pod/keep", "pvc/kept", "pv/"+pvc.Spec.VolumeName, "--timeout=1m")

	orphan := c.modal.Engine.Storage.Volumes()[1]
	check.Equal(c.T, "the list", c.listed(), []string{"modal " + orphan.ID + " Volume  none (an orphan)"})
}

func TestValidateJudgesThePVCsInAFile(t *testing.T) {
	t.Parallel()
	e := bare(t)
	job := e.jobYAML("train", "", "data")
	dir := e.folder(files{
		"fleet/pool.yaml": strings.Replace(poolYAML(e.Namespace, ""), "local", "modal", 1),
		"own.yaml":        pvcYAML("data", pvcSpec("nebula", "ReadWriteOnce", "1Gi")) + job,
		"other.yaml":      pvcYAML("data", pvcSpec("standard", "ReadWriteOnce", "1Gi")) + job,
		"absent.yaml":     job,
	})
	validate := func(name string) (string, error) {
		return e.TryCLI("validate", "--fleet", filepath.Join(dir, "fleet"), filepath.Join(dir, name))
	}

	output, err := validate("own.yaml")
	e.OK(err)
	check.Equal(e.T, "it has a warning", strings.Contains(output, "warning"), false)

	output, err = validate("absent.yaml")
	e.OK(err)
	e.Contains(output, `absent.yaml:5: Job train: PersistentVolumeClaim "data" is not there`)

	output, err = validate("other.yaml")
	e.Refused(err, "faults: 1")
	e.Contains(output, `other.yaml:10: Job train: would not run: PersistentVolumeClaim "data" `+otherClass)
}
