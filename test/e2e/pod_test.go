package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestAPodEndsWithItsTrueExitCode(t *testing.T) {
	e := pooled(t)
	good, bad, killed := e.pod("good", "true"), e.pod("bad", "exit 3"), e.pod("killed", "kill -TERM $$$$")
	missing := e.pod("missing", "", func(p *corev1.Pod) { p.Spec.Containers[0].Command = []string{"no-such-program"} })
	check.Equal(e.T, "success", e.Ended(good, corev1.PodSucceeded).Reason, "Completed")
	check.Equal(e.T, "failure", e.Ended(bad, corev1.PodFailed).ExitCode, 3)
	check.Equal(e.T, "a signal", e.Ended(killed, corev1.PodFailed).ExitCode, 143)
	check.Equal(e.T, "no such program", e.Ended(missing, corev1.PodFailed).Reason, "StartError")
	check.Equal(e.T, "the Node", good.Spec.NodeName, "nebula-local")
	e.Released(good)
	e.Contains(e.kubectl("get", "pod", "bad"), "Error")
}

func TestDeletingAPodStopsItsProcessesWithinTheGracePeriod(t *testing.T) {
	e := pooled(t)
	keep := func(p *corev1.Pod) { p.Finalizers = []string{"example.com/keep"} }
	polite := e.pod("polite", "trap 'exit 0' TERM; sleep 900 & echo pid $!; wait", keep)
	deaf := e.pod("deaf", "trap '' TERM; echo pid $$$$; "+forever, keep)
	pids := []int{e.pid(polite), e.pid(deaf)}
	e.Delete(polite)
	e.Delete(deaf, client.GracePeriodSeconds(1))
	e.Ended(polite, corev1.PodSucceeded)
	check.Equal(e.T, "the exit code after SIGKILL", e.Ended(deaf, corev1.PodFailed).ExitCode, 137)
	for i, pod := range []*corev1.Pod{polite, deaf} {
		e.Patch(pod, `{"metadata":{"finalizers":null}}`)
		e.Gone(pod)
		e.Released(pod)
		check.Equal(e.T, "a process of "+pod.Name+" lives", alive(pids[i]), false)
	}
}

func TestTheContainerGetsWhatAKubeletWouldGiveIt(t *testing.T) {
	e := pooled(t)
	dir := t.TempDir()
	_, err := e.apply(fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: "s3 cret'$x"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {RATE: "0.1", EPOCHS: "3"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, team: vision}
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    workingDir: %s
    command: [sh, -c, 'pwd; printf "%%s\n" "$@"; env | cut -d= -f1 | grep -E "^(HOME|KUBECONFIG)$"; echo "$TOKEN $CFG_RATE $CFG_EPOCHS $WHO $MEM"', sh]
    args: ["--rate=$(CFG_RATE)", "$$(CFG_RATE)", "$(UNSET)"]
    resources: {limits: {memory: 1Gi}}
    envFrom: [{prefix: CFG_, configMapRef: {name: settings}}, {secretRef: {name: absent, optional: true}}]
    env:
    - {name: CFG_EPOCHS, value: "9"}
    - {name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}
    - {name: TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: WHO, value: "$(TEAM)@$(NODE)"}
    - {name: MEM, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
`, e.Namespace, dir))
	e.OK(err)
	e.Ended(&corev1.Pod{ObjectMeta: e.Meta("train")}, corev1.PodSucceeded)
	check.Equal(e.T, "the output", e.kubectl("logs", "train"), dir+"\n--rate=0.1\n$(CFG_RATE)\n$(UNSET)\ns3 cret'$x 0.1 9 vision@nebula-local 1024\n")
}

func TestAnIndexedJobGivesEachPodItsIndex(t *testing.T) {
	e := pooled(t)
	e.Create(&batchv1.Job{ObjectMeta: e.Meta("shards"), Spec: batchv1.JobSpec{
		Template:       e.Template("echo shard $JOB_COMPLETION_INDEX", corev1.RestartPolicyNever),
		CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(3)), Parallelism: new(int32(3)),
	}})
	e.kubectl("wait", "--for=condition=Complete", "--timeout=1m", "job/shards")
	e.Contains(e.kubectl("logs", "--selector=job-name=shards"), "shard 0", "shard 1", "shard 2")
}

func TestAPodWaitsAtNoCostForWhatItLacks(t *testing.T) {
	t.Parallel()
	e := bare(t)
	pod := e.pod("train", "echo $TOKEN", func(p *corev1.Pod) {
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}}}}
	})
	e.Waits(pod, fmt.Sprintf("PoolNotFound: NodePool %q does not exist", e.Namespace))
	e.Contains(e.kubectl("describe", "pod", "train"), "does not exist; the Pod starts when it does")
	e.Contains(e.CLI("explain", e.Namespace+"/train"), "Waiting: NodePool")

	pool := e.NewPool("local")
	pool.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpus": "yes"}}
	e.Create(pool)
	e.Waits(pod, "NamespaceNotAllowed")
	e.kubectl("label", "namespace", e.Namespace, "gpus=yes")
	e.Waits(pod, `Secret "keys" does not exist`)
	e.Contains(e.CLI("explain", e.Namespace+"/train"), `Waiting: Secret "keys" does not exist.`, "choice 1")
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("keys"), StringData: map[string]string{"TOKEN": "here"}})
	e.Ended(pod, corev1.PodSucceeded)
}

func TestWhatLocalCannotHonourIsNamedBeforeAnySpending(t *testing.T) {
	e := pooled(t)
	pod := e.pod("train", "true", func(p *corev1.Pod) {
		p.Spec.InitContainers = []corev1.Container{{Name: "setup", Image: "busybox"}}
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch"}}
		p.Spec.Containers[0].LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
		p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	})
	const why = "cannot honour spec.initContainers, spec.volumes[scratch], spec.containers[].command (unset), " +
		"spec.containers[].livenessProbe (the provider has no agent), " +
		"and in any case lacks spec.initContainers[setup].image (a second image), fieldRef status.podIP"
	e.Waits(pod, why)
	explained := decode[struct {
		Candidates []struct{ Provider, Rejection string }
	}](e, e.CLI("explain", e.Namespace+"/train", "-o", "json"))
	check.Equal(e.T, "the candidates", explained.Candidates, []struct{ Provider, Rejection string }{{"local", why}})
}

func TestAdmissionThroughTheAPIServer(t *testing.T) {
	e := pooled(t)
	pod := e.pod("train", forever)
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.TolerationSeconds != nil {
			t.Errorf("%s is tolerated only for a time", toleration.Key)
		}
	}
	check.Equal(e.T, "a type with no count", e.Claim(pod).Spec.Accelerator, "H100:1")

	plain := e.pod("plain", forever, func(p *corev1.Pod) { p.Labels[v1alpha1.EnabledLabel] = "false" })
	check.Equal(e.T, "the gates of a Pod that did not opt in", len(plain.Spec.SchedulingGates), 0)

	hopeless := e.NewPod("hopeless", "true")
	delete(hopeless.Labels, v1alpha1.NodePoolLabel)
	hopeless.Spec.NodeName = "nebula-local"
	e.Refused(e.Client.Create(e.Ctx(), hopeless), "add the label nebula.inftyai.com/nodepool", "spec.nodeName")
}

func TestADeploymentRollsOutAndScalesDown(t *testing.T) {
	e := pooled(t)
	_, err := e.apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 2
  selector: {matchLabels: {app: serve}}
  template:
    metadata:
      labels: {app: serve, nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, nebula.inftyai.com/accelerator-type: l4}
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "900"]}]
`, e.Namespace))
	e.OK(err)
	e.kubectl("rollout", "status", "--timeout=1m", "deployment/serve")
	e.kubectl("rollout", "restart", "deployment/serve")
	e.kubectl("rollout", "status", "--timeout=1m", "deployment/serve")
	e.kubectl("scale", "--replicas=1", "deployment/serve")
	e.Until("one instance", func() error {
		pool := e.kubectl("get", "nodepool", e.Namespace)
		instances := e.CLI("instances", "--providers=local", "--data-dir", e.DataDir())
		return check.Want(strings.Contains(pool, `{"local":1}`) && strings.Count(instances, e.Namespace+"/serve-") == 1, pool+instances)
	})
}

func TestTheFakeProviderStartsAtOnce(t *testing.T) {
	t.Parallel()
	e := bare(t)
	e.Create(e.NewPool("fake", "runpod"))
	pod := e.pod("bench", "")
	e.Ready(pod)
	e.Contains(e.kubectl("get", "nodepool", e.Namespace), "1 of 2 providers usable; runpod: not enabled")
	_, err := e.Kubectl("exec", "bench", "--", "true")
	e.Refused(err, "the provider fake has no exec")
	e.Delete(pod)
	e.Gone(pod)
}
