//go:build node

package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

const (
	// gpuReport is what nvidia-smi prints in a sandbox.
	gpuReport = "Tesla T4"
	// scriptTimeout ends a script that waits for longer than a healthy node could need, such as a stuck rollout.
	scriptTimeout = 3 * time.Minute
)

// user has a shell with kubectl and nebula, a clone of an empty repository, and a Modal account.
type user struct {
	*check.T
	repository *stack.Repository
	modal      *standin.Server
}

func newUser(t *testing.T) *user {
	u := &user{
		T:     &check.T{T: t, Stack: cluster.Stack, Namespace: metav1.NamespaceDefault},
		modal: standin.Start(t),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Describe(u.Ctx()))
		}
	})

	var err error
	u.repository, err = forge.CreateRepository(u.Ctx(), "fleet", true)
	u.OK(err)

	u.Env = u.modal.Env()
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		u.Env["GIT_"+role+"_NAME"] = forge.User
		u.Env["GIT_"+role+"_EMAIL"] = forge.User + "@example.com"
	}

	// The stand-in runs a sandbox's command as a process, which it looks for on this process's PATH.
	gpuTools := t.TempDir()
	u.OK(os.WriteFile(filepath.Join(gpuTools, "nvidia-smi"), []byte("#!/bin/sh\necho "+gpuReport+"\n"), 0o755))
	path := []string{gpuTools, filepath.Dir(u.Nebula()), filepath.Dir(u.Tool("kubectl")), os.Getenv("PATH")}
	t.Setenv("PATH", strings.Join(path, ":"))
	u.modal.Set(func(settings *standin.Settings) { settings.Registry["ubuntu:24.04"] = standin.Image{} })
	return u
}

// tryShell runs a script in the clone, up to its first command that fails, and returns its standard output.
func (u *user) tryShell(script string) (string, error) {
	ctx, cancel := context.WithTimeout(u.Ctx(), scriptTimeout)
	defer cancel()

	var stderr strings.Builder
	cmd := u.Command(ctx, "sh", "-e", "-c", script)
	cmd.Dir = u.repository.Dir
	cmd.Stderr = &stderr
	// The timeout kills only the shell, whose command would keep the output open.
	cmd.WaitDelay = time.Second

	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.TrimSpace(script), err, output, &stderr)
	}
	return string(output), nil
}

// shell runs a script that must succeed.
func (u *user) shell(script string) string {
	u.Helper()
	output, err := u.tryShell(script)
	u.OK(err)
	u.Logf("$ %s\n%s", strings.TrimSpace(script), output)
	return output
}

// onlyPod waits until exactly one Pod of a namespace has the label, and returns it.
func (u *user) onlyPod(namespace, label, value string) *corev1.Pod {
	u.Helper()
	var pods corev1.PodList
	u.Until("one Pod of "+value, func() error {
		if err := u.Client.List(u.Ctx(), &pods, client.InNamespace(namespace), client.MatchingLabels{label: value}); err != nil {
			return err
		}
		return check.Want(len(pods.Items) == 1, len(pods.Items))
	})
	return &pods.Items[0]
}

func (u *user) jobPod(job string) *corev1.Pod {
	u.Helper()
	return u.onlyPod(u.Namespace, "job-name", job)
}

func (u *user) managerPod() *corev1.Pod {
	u.Helper()
	return u.onlyPod(v1alpha1.Namespace, "app.kubernetes.io/name", "nebula-manager")
}
