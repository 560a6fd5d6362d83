// Package e2e_test uses the built binary as a user would: with a real control
// plane, a real Gitea, kubectl and the local provider.
//
// Tests that stop the shared manager are not parallel, and so run before the rest.
package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

var (
	shared  *stack.Stack
	forge   *stack.Gitea
	manager *stack.Manager
)

func TestMain(m *testing.M) {
	check.Main(m, func(ctx context.Context, s *stack.Stack) (err error) {
		shared = s
		if forge, err = s.StartGitea(ctx); err != nil {
			return err
		}
		if err = s.StartControlPlane(ctx, stack.Flags{}); err != nil {
			return err
		}
		manager, err = s.StartNebula(ctx, "--providers=fake", "--cost-labels=team", "--accrual-schedule=@every 1s")
		return err
	})
}

type env struct{ *check.T }

// bare is a test with a namespace and no pool.
func bare(t *testing.T) env {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the end of the manager's log:\n" + manager.Tail())
		}
	})
	e := env{check.New(t, shared)}
	t.Cleanup(e.clearAway)
	return e
}

// clearAway deletes what the shared manager would otherwise go on syncing, listing and booking through all later tests.
func (e env) clearAway() {
	background := client.PropagationPolicy(metav1.DeletePropagationBackground)
	for _, kind := range []client.Object{&appsv1.Deployment{}, &batchv1.Job{}, &corev1.Pod{}} {
		e.OK(e.Client.DeleteAllOf(e.Ctx(), kind, client.InNamespace(e.Namespace), background))
	}
	for _, kind := range []string{"Budget", "CostReport", "GitSource", "NodePool"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(v1alpha1.GroupVersion().WithKind(kind + "List"))
		e.OK(e.Client.List(e.Ctx(), &list))
		for _, object := range list.Items {
			if strings.HasPrefix(object.Name, e.Namespace) {
				e.OK(client.IgnoreNotFound(e.Client.Delete(e.Ctx(), &object)))
			}
		}
	}
}

// ownControlPlanes has an element for each that runs. With more at once, two cores starve the stand-ins' machines.
var ownControlPlanes = make(chan struct{}, 4)

// alone is a test with a control plane of its own, and no manager yet.
func alone(t *testing.T, flags stack.Flags) env {
	ownControlPlanes <- struct{}{}
	t.Cleanup(func() { <-ownControlPlanes })
	s, err := stack.New()
	early := &check.T{T: t}
	early.OK(err)
	t.Cleanup(func() { early.OK(s.Stop()) })
	early.OK(s.StartControlPlane(t.Context(), flags))
	return env{check.New(t, s)}
}

// files maps a path to its content. Empty content removes the file.
type files map[string]string

func (e env) write(dir string, changes files) {
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		path := filepath.Join(dir, name)
		e.OK(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)))
		if changes[name] != "" {
			e.OK(os.WriteFile(path, []byte(changes[name]), 0o600))
		}
	}
}

// folder returns a new folder with the files in it.
func (e env) folder(content files) string {
	dir := e.TempDir()
	e.write(dir, content)
	return dir
}

// pooled is a parallel test with a pool on the local provider.
func pooled(t *testing.T) env {
	t.Parallel()
	e := bare(t)
	e.Create(e.NewPool("local"))
	return e
}

// stopManager stops it for the rest of the test, as an operator would.
func (e env) stopManager() {
	check.Equal(e.T, "the manager's exit code", manager.Interrupt(), 0)
	e.Cleanup(func() { e.OK(manager.Restart(e.Ctx())) })
}

func (e env) pod(name, script string, changes ...func(*corev1.Pod)) *corev1.Pod {
	e.Helper()
	pod := e.NewPod(name, script)
	for _, change := range changes {
		change(pod)
	}
	e.Create(pod)
	return pod
}

func (e env) kubectl(args ...string) string {
	e.Helper()
	output, err := e.Kubectl(args...)
	e.OK(err)
	return output
}

// apply is kubectl apply on a text.
func (e env) apply(manifest string, flags ...string) (string, error) {
	path := e.folder(files{"manifest.yaml": manifest})
	return e.Kubectl(append([]string{"apply", "-f", path}, flags...)...)
}

// logs waits until the Pod's output has the text, and returns all of it.
func (e env) logs(pod *corev1.Pod, text string) (output string) {
	e.Helper()
	e.Until("the output "+text, func() (err error) {
		output, err = e.Kubectl("logs", pod.Name)
		return errors.Join(err, check.Want(strings.Contains(output, text), output))
	})
	return output
}

// pid waits for a Pod that has printed "pid N".
func (e env) pid(pod *corev1.Pod) int {
	e.Helper()
	pid, err := strconv.Atoi(strings.Fields(e.logs(pod, "pid "))[1])
	e.OK(err)
	return pid
}

// alive counts a zombie as dead, as this host may have no init that reaps it.
func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// latch returns a shell command that waits, and the call that lets it go on.
func (e env) latch() (wait string, release func()) {
	path := filepath.Join(e.TempDir(), "latch")
	e.OK(syscall.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	e.OK(err)
	e.Cleanup(func() { _ = fifo.Close() })
	return "read _ <" + path, func() {
		_, err := fifo.WriteString("\n")
		e.OK(err)
	}
}

func decode[V any](e env, text string) (value V) {
	e.Helper()
	e.OK(json.Unmarshal([]byte(text), &value))
	return value
}

// forever outlasts any test, and still ends if the test binary crashes.
const forever = "exec sleep 900"
