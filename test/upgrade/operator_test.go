//go:build node

package upgrade_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// operator has a kubeconfig and three cloud accounts, and keeps a list of all that it has run.
type operator struct {
	*check.T
	clouds
	runs []*run
}

// run is a Pod that notes each of its starts in a file, and ends with the exit code 7 once another file exists.
type run struct {
	pod      *corev1.Pod
	provider string
	dir      string
	// These are as its claim had them when it was first seen running.
	instance   string
	usdPerHour float64
}

func newOperator(t *testing.T) *operator {
	o := &operator{T: &check.T{T: t, Stack: cluster.Stack, Namespace: metav1.NamespaceDefault}, clouds: startClouds(t)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Describe(o.Ctx()))
		}
	})
	return o
}

func (o *operator) kubectl(args ...string) string {
	o.Helper()
	output, err := o.Kubectl(args...)
	o.OK(err)
	return output
}

func (o *operator) system(args ...string) string {
	o.Helper()
	return o.kubectl(append([]string{"--namespace=" + v1alpha1.Namespace}, args...)...)
}

// nebula runs a command of this version, and logs what it prints.
func (o *operator) nebula(args ...string) string {
	o.Helper()
	output := o.CLI(args...)
	o.Logf("$ nebula %s\n%s", strings.Join(args, " "), output)
	return output
}

func (o *operator) installOld() {
	o.Helper()
	_, err := o.Stack.Run(o.Ctx(), oldNebula, "install", "--image", oldImage, "--providers", strings.Join(providers(), ","))
	o.OK(err)
}

func (o *operator) awaitInstall() {
	o.Helper()
	o.system("rollout", "status", "--timeout=3m", "deploy/nebula-admission")
	o.system("rollout", "status", "--timeout=3m", "deploy/nebula-manager")
	o.Until("the webhook", func() error {
		_, err := o.Kubectl("run", "probe", "--image=none", "--dry-run=server", "--labels="+v1alpha1.EnabledLabel+"=true,"+v1alpha1.NodePoolLabel+"=modal")
		return err
	})
}

func (o *operator) addSecret(name string, data map[string]string) {
	o.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name}, StringData: data})
}

// submit creates a Pod in each pool.
func (o *operator) submit(name string) []*run {
	var runs []*run
	for _, provider := range providers() {
		runs = append(runs, o.submitTo(provider, name))
	}
	return runs
}

func (o *operator) submitTo(provider, name string, changes ...func(*corev1.Pod)) *run {
	r := &run{provider: provider, dir: o.TempDir()}
	script := fmt.Sprintf("echo started >>%[1]s/starts; until [ -e %[1]s/finish ]; do sleep 0.2; done; exit 7", r.dir)
	r.pod = o.NewPod(name+"-"+provider, script)
	r.pod.Labels = stack.Labels(provider, "h100")
	for _, change := range changes {
		change(r.pod)
	}
	o.Create(r.pod)
	o.runs = append(o.runs, r)
	return r
}

// running waits until each run has started once, on the machine that it had before, if any.
func (o *operator) running(runs ...*run) {
	o.Helper()
	for _, r := range runs {
		o.Ready(r.pod)
		o.Until("the start of "+r.pod.Name, func() error { return check.Want(r.starts() == 1, r.starts()) })
		claim := o.Claim(r.pod)
		if r.instance == "" {
			var err error
			r.instance = claim.Status.InstanceID
			r.usdPerHour, err = strconv.ParseFloat(claim.Price(), 64)
			o.OK(err)
		}
		check.Equal(o.T, "the machine of "+r.pod.Name, claim.Status.InstanceID, r.instance)
		check.Equal(o.T, "whether it has ended", o.machines()[r.instance].end.IsZero(), true)
	}
}

func (r *run) starts() int {
	content, _ := os.ReadFile(filepath.Join(r.dir, "starts"))
	return strings.Count(string(content), "\n")
}

// release lets the runs end.
func (o *operator) release(runs ...*run) {
	for _, r := range runs {
		o.OK(os.WriteFile(filepath.Join(r.dir, "finish"), nil, 0o600))
	}
}

// finish lets the runs end, and waits until each has its own exit code, and is booked.
func (o *operator) finish(runs ...*run) {
	o.Helper()
	o.release(runs...)
	for _, r := range runs {
		check.Equal(o.T, "the exit code of "+r.pod.Name, o.Ended(r.pod, corev1.PodFailed).ExitCode, 7)
		o.Released(r.pod)
	}
}

func (o *operator) gaps() []accrual.Gap {
	var cost struct{ Gaps []accrual.Gap }
	o.OK(json.Unmarshal([]byte(o.CLI("cost", "-o=json")), &cost))
	return cost.Gaps
}

func (o *operator) awaitDoctor(text string) {
	o.Helper()
	o.Until("doctor to say "+text, func() error {
		output, _ := o.TryCLI("doctor")
		return check.Want(strings.Contains(output, text), output)
	})
}

// managerPods returns a field of each of the manager's Pods.
func (o *operator) managerPods(field string) string {
	return o.system("get", "pods", "--selector=app.kubernetes.io/name=nebula-manager", "-o=jsonpath={.items[*]"+field+"}")
}
