//go:build node && bench

package kubelet_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// TestFigures prints each of the agent's figures beside its target, and fails only if it cannot measure.
func TestFigures(t *testing.T) {
	useRuntime(t, "runc")
	program, err := os.Stat(filepath.Join(cluster.Root, "bin/nebula-agent"))
	if err != nil {
		t.Fatal(err)
	}
	stack.ShowFigure("the agent: size", float64(program.Size())/1e6, "MB", 15, "")
	t.Run("idle", measureIdleAgent)
	t.Run("start", measureStart)
	t.Run("port-forward", measurePortForward)
}

// agentsProcesses returns the agent and its reapers, of the one machine that runs.
func agentsProcesses() []reap.Process {
	return slices.DeleteFunc(reap.Processes(), func(process reap.Process) bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.PID))
		return !strings.HasPrefix(string(command), "/.nebula/agent\x00serve") && !strings.HasPrefix(string(command), "/.nebula/agent\x00reap")
	})
}

func measureIdleAgent(t *testing.T) {
	const window = time.Minute
	s := onNebula(t, v1alpha1.AgentAlways)
	s.running(`containers: [{name: main, command: [httpd, -f, -p, "8080", -h, /srv], readinessProbe: {httpGet: {port: 8080, path: /}}}]`)
	ticks := func() (sum int64) {
		for _, process := range agentsProcesses() {
			sum += process.Ticks
		}
		return sum
	}
	before := ticks()
	<-time.After(window)
	percent := float64(ticks()-before) / window.Seconds()

	processes := agentsProcesses()
	check.Equal(s.T, "the agent and its reaper", len(processes), 2)
	var residentMiB float64
	for _, process := range processes {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID))
		s.OK(err)
		residentMiB += stack.Sum(strings.ReplaceAll(string(status), " kB", ""), "VmRSS:") / 1024
	}
	stack.ShowFigure("the agent when idle: resident memory", residentMiB, "MiB", 20, "with its one reaper, and their shared pages counted twice")
	stack.ShowFigure("the agent when idle: CPU", percent, "%", 0.5, "with a link, and an HTTP probe every 10 s")
}

// measureStart goes from the call of runc to the first line that the container prints.
func measureStart(t *testing.T) {
	const runs = 21
	var lengths []float64
	for range runs {
		s := onNebula(t, v1alpha1.AgentAlways)
		pod := s.running(`containers: [{name: main, command: [sh, -c, 'echo up; exec sleep inf']}]`)
		s.awaitLog(pod, "up")
		stamp, _, _ := strings.Cut(s.logs(pod, corev1.PodLogOptions{Timestamps: true}), " ")
		printedAt, err := time.Parse(time.RFC3339Nano, stamp)
		s.OK(err)
		lengths = append(lengths, float64(printedAt.Sub(s.instance(pod).ContainerStartedAt).Milliseconds()))
		s.cleanUp()
	}
	slices.Sort(lengths)
	stack.ShowFigure("from machine up to container started: median", lengths[runs/2], "ms", 300,
		fmt.Sprintf("from %.0f to %.0f ms in %d runs, with runc's own start", lengths[0], lengths[runs-1], runs))
}

// measurePortForward takes turns between the two, so that both meet the same noise.
func measurePortForward(t *testing.T) {
	const (
		rounds = 9
		size   = 512 << 20
	)
	sides := []*side{onKubelet(t), onNebula(t, v1alpha1.AgentAlways)}
	pods := make([]*corev1.Pod, len(sides))
	for i, s := range sides {
		pods[i] = s.running(`containers: [{name: main, image: servers, command: [podtool, zeros, "9000"]}]`)
		s.awaitLog(pods[i], "listening")
	}
	rates := make([][]float64, len(sides))
	for round := range rounds {
		for i, s := range sides {
			connection := s.dial(s.forward(9000))
			began := time.Now()
			_, err := io.CopyN(io.Discard, connection, size)
			s.OK(err)
			rates[i] = append(rates[i], size/1e6/time.Since(began).Seconds())
			s.OK(connection.Close())
			// Until then the stream goes on, and would slow the next.
			s.awaitLog(pods[i], strings.Repeat("a client has gone\n", round+1))
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[rounds/2] }
	kubelet := median(rates[0])
	agent := median(rates[1])
	stack.ShowFigure("port-forward: time against the kubelet's", kubelet/agent, "times", 1/0.8,
		fmt.Sprintf("%.0f MB/s, which is %.2f of the kubelet's %.0f", agent, agent/kubelet, kubelet))
}
