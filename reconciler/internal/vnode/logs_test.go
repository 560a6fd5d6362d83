package vnode

import (
	"context"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

// printed is a runtime whose every container has printed a text.
type printed struct {
	runtime.Runtime
	text string
}

func (p printed) Logs(context.Context, runtime.Container, runtime.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(p.text)), nil
}

func TestTheSavedOutputOfTheRightRunIsShown(t *testing.T) {
	kubelet := Kubelet{Tails: runtime.NewTails(t.TempDir())}
	for restartCount, text := range []string{"first\n", "second\nits end\n"} {
		if err := kubelet.Tails.Save(t.Context(), printed{text: text}, "", runtime.Container{RestartCount: int32(restartCount)}); err != nil {
			t.Fatal(err)
		}
	}
	podWith := func(policy corev1.RestartPolicy, claim v1alpha1.NodeClaim) *corev1.Pod {
		pod, _ := show(t, boundPod(policy), after(time.Minute), claim)
		return pod
	}
	firstRun := podWith(always, running(0))
	secondRun := podWith(always, running(1))
	betweenRuns := podWith(always, ended(1, v1alpha1.ReasonError, 1))
	succeeded := podWith(onFailure, ended(1, v1alpha1.ReasonCompleted, 0))

	for _, tc := range []struct {
		pod   *corev1.Pod
		query string
		want  string
	}{
		{succeeded, "", "second\nits end\n"},
		{succeeded, "tailLines=1", "its end\n"},
		{succeeded, "tailLines=0", ""},
		{succeeded, "previous=true", "first\n"},
		{secondRun, "previous=true", "first\n"},
		{betweenRuns, "", "second\nits end\n"},
		{betweenRuns, "previous=true", "second\nits end\n"},
		{firstRun, "previous=true", "Pod train has no previous run"},
		{podWith(never, ended(2, v1alpha1.ReasonLost)), "", "Pod train has no running instance, and no saved output"},
		{succeeded, "tailLines=-1", "tailLines is not a count"},
		{succeeded, "sinceSeconds=5", "this output has no timestamps: use --tail instead of --since or --timestamps; " +
			"it needs the agent, which a pool with agent: Always gives every Pod"},
	} {
		got, err := readTail(&kubelet, tc.pod, tc.query)
		if err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("%s with %q: got %q, want %q", summary(tc.pod), tc.query, got, tc.want)
		}
	}
}

func readTail(kubelet *Kubelet, pod *corev1.Pod, query string) (string, error) {
	options, err := parseLogOptions((&url.URL{RawQuery: query}).Query(), time.Now())
	if err != nil {
		return "", err
	}
	output, err := kubelet.openLogs(context.Background(), target{pod: pod, container: runtime.Container{Name: pod.Spec.Containers[0].Name}}, options)
	if err != nil {
		return "", err
	}
	defer output.Close()
	text, err := io.ReadAll(output)
	return string(text), err
}
