package e2e_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/manual"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
)

// trainer follows docs/volumes.md in one cluster, which prefers EC2's Spot machines to Modal's.
type trainer struct {
	env
	ec2   *ec2.Server
	shell *manual.Shell
}

func newTrainer(t *testing.T, cloud *ec2.Server) trainer {
	e := alone(t, stack.Flags{})
	// The page names no namespace.
	e.Namespace = metav1.NamespaceDefault
	e.Env = cloud.Env()
	maps.Copy(e.Env, modal.Start(t).Env())
	maps.Copy(e.Env, map[string]string{
		"AWS_ACCESS_KEY_ID":       ec2.KeyID,
		"AWS_SECRET_ACCESS_KEY":   ec2.KeySecret,
		"NEBULA_AWS_REGIONS":      "us-east-1",
		"MODAL_TOKEN_ID":          modal.TokenID,
		"MODAL_TOKEN_SECRET":      modal.TokenSecret,
		providers.AgentURLSetting: host.Publish(t, filepath.Join(e.Root, "bin/nebula-agent")).URL,
	})
	own, err := e.StartNebula(t.Context(), "--providers=aws,modal")
	e.OK(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(own.Tail())
		}
	})

	pool := e.NewPool("aws", "modal")
	pool.Name = "training"
	pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot, v1alpha1.OnDemand}
	e.Create(pool)
	e.AwaitNode("aws")
	e.says(pool, meta.SucceededReason, "2 of 2")
	return trainer{env: e, ec2: cloud, shell: manual.NewShell(e.T)}
}

func TestASpotJobResumesFromItsCheckpointAsTheManualSays(t *testing.T) {
	t.Parallel()
	cloud := ec2.Start(t)
	old := newTrainer(t, cloud)
	page := manual.Read(old.T, "volumes.md")

	page.SaveFile(old.shell.Dir, "kind: Job", map[string]string{"image: busybox": "image: " + stack.Image})
	said := old.shell.Run(page.Commands("kubectl apply", nil))
	check.Equal(old.T, "what kubectl says", said, "persistentvolumeclaim/checkpoints created\njob.batch/train created\n")
	step := old.preempt(old.startsAt(0))
	old.startsAt(step)
	old.explainShowsThePin(page)

	old.shell.Run(page.Commands("Retain", nil))
	step = old.stoppedAfter(step)
	old.Contains(old.shell.Run("nebula instances --providers aws"), old.volume().ID, "released by default/checkpoints")
	old.shell.Run(page.Commands("claimRef", nil))
	old.startsAt(step)

	t.Log("the old cluster stops using the volume, and a new one imports it")
	old.shell.Run("kubectl delete -f train.yaml")
	fresh := newTrainer(t, cloud)
	step = old.stoppedAfter(step)
	fresh.shell.Dir = old.shell.Dir
	fresh.importVolume(page)
	fresh.startsAt(step)
	page.Finish()

	fresh.shell.Run("kubectl delete -f train.yaml")
	fresh.stoppedAfter(step)
	machines := cloud.Machines()
	check.Equal(fresh.T, "the machines", len(machines), 4)
	check.Equal(fresh.T, "the machines that formatted the volume", fresh.volume().FormattedBy, []string{machines[0].ID})
}

// volume returns the only one that EC2 has ever had.
func (tr trainer) volume() ec2.Volume {
	tr.Helper()
	volumes := tr.ec2.Volumes()
	check.Equal(tr.T, "the volumes", len(volumes), 1)
	return volumes[0]
}

// stepAfter reads the checkpoint at the cloud, which must be later than the step at which its Pod started.
func (tr trainer) stepAfter(start int) int {
	tr.Helper()
	text, err := os.ReadFile(filepath.Join(tr.volume().Dir, "step"))
	tr.OK(err)
	step, err := strconv.Atoi(strings.TrimSpace(string(text)))
	tr.OK(err)
	tr.OK(check.Want(step > start, step))
	return step
}

// startsAt waits for the Job's next Pod, and checks where it starts.
func (tr trainer) startsAt(step int) *corev1.Pod {
	tr.Helper()
	var pods []corev1.Pod
	tr.Until("the Job's next Pod", func() error {
		pods = slices.DeleteFunc(tr.Pods(), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
		return check.Want(len(pods) == 1, pods)
	})
	pod := &pods[0]
	tr.Ready(pod)
	check.Equal(tr.T, "the output", tr.logs(pod, "\n"), "starting at step "+strconv.Itoa(step)+"\n")
	return pod
}

// preempt gives the first Pod's machine its notice, takes it back once the Pod has saved, and returns that step.
func (tr trainer) preempt(pod *corev1.Pod) int {
	id := tr.Claim(pod).Status.InstanceID
	tr.ec2.Warn(id)
	output := tr.logs(pod, "saved step")
	tr.ec2.End(id, ec2.SpotInterruption)
	tr.Ended(pod, corev1.PodFailed)
	check.Equal(tr.T, "why it ended", pod.Status.Reason, "Preempted")

	step := tr.stepAfter(0)
	tr.Contains(output, "saved step "+strconv.Itoa(step)+"\n")
	return step
}

func (tr trainer) explainShowsThePin(page *manual.Page) {
	tr.Contains(tr.shell.Run(page.Commands("nebula explain", nil)),
		"PersistentVolumeClaim checkpoints pins the Pod to aws/"+tr.volume().Zone+".",
		"The cheapest offer elsewhere is modal/OnDemand, at $")
}

// stoppedAfter waits until the deleted Job has let go of its volume, and returns the step that it saved.
func (tr trainer) stoppedAfter(start int) int {
	tr.Helper()
	tr.Until("the volume to be released", func() error {
		phase := tr.kubectl("get", "pv", "-o=jsonpath={.items[*].status.phase}")
		return check.Want(phase == string(corev1.VolumeReleased) && tr.volume().Machine == "", phase)
	})
	check.Equal(tr.T, "the volume is kept", tr.ec2.Engine.Storage.Volumes()[0].DeletedAt.IsZero(), true)
	return tr.stepAfter(start)
}

// importVolume takes the volume's id and region from the list, as the reader does.
func (tr trainer) importVolume(page *manual.Page) {
	var listed []struct {
		ID     string
		Volume struct{ Region string }
	}
	tr.OK(yaml.Unmarshal([]byte(tr.shell.Run(page.Commands("nebula instances --all", nil))), &listed))
	check.Equal(tr.T, "the rows", len(listed), 1)

	page.SaveFile(tr.shell.Dir, "kind: PersistentVolume", map[string]string{
		"vol-0123456789abcdef0": listed[0].ID,
		"us-east-1":             listed[0].Volume.Region,
	})
	tr.shell.Run(page.Commands("import.yaml", nil))
}
