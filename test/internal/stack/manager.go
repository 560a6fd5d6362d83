package stack

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Manager is a Nebula manager that can be killed and started again on the same ports.
type Manager struct {
	*Process
	// HookURL is where the manager takes Git webhooks.
	HookURL string

	stack      *Stack
	metricsURL string
	command    []string
}

// StartNebula starts `nebula run --standalone` with the local provider.
func (s *Stack) StartNebula(ctx context.Context, flags ...string) (*Manager, error) {
	command := []string{s.Nebula(), "run", "--standalone", "--providers=local", "--data-dir=" + s.DataDir()}
	return s.StartManager(ctx, slices.Concat(command, flags)...)
}

// StartManager starts a command that takes the address flags of `nebula run`.
func (s *Stack) StartManager(ctx context.Context, command ...string) (*Manager, error) {
	addresses, err := s.reserve(ctx, 2)
	if err != nil {
		return nil, err
	}
	hook := addresses[0].String()
	metrics := addresses[1].String()

	manager := &Manager{
		HookURL:    "http://" + hook + "/hook",
		stack:      s,
		metricsURL: "http://" + metrics,
		command:    slices.Concat(command, []string{"--hook-bind-address=" + hook, "--metrics-bind-address=" + metrics}),
	}
	return manager, manager.Restart(ctx)
}

// Restart kills the manager if it runs, and starts it with any further flags.
// It returns once the API server gates Pods through the new process.
func (m *Manager) Restart(ctx context.Context, flags ...string) error {
	if m.Process != nil {
		m.Kill()
	}

	var err error
	m.Process, err = m.stack.Start(ctx, m.command[0], slices.Concat(m.command[1:], flags)...)
	if err != nil {
		return err
	}
	if err := m.Await(ctx, answers(http.DefaultClient, m.metricsURL+"/readyz")); err != nil {
		return err
	}
	return m.Await(ctx, m.gatesPods)
}

// gatesPods checks with a dry run that the webhook gives a Pod its scheduling gate.
func (m *Manager) gatesPods(ctx context.Context) error {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "probe-", Labels: Labels("probe", "")},
		Spec:       PodSpec("true"),
	}
	if err := m.stack.Client.Create(ctx, probe, client.DryRunAll); err != nil {
		return err
	}
	if len(probe.Spec.SchedulingGates) == 0 {
		return errors.New("the webhook is not in force")
	}
	return nil
}

// Page returns a page from the metrics port, such as /metrics.
func (m *Manager) Page(ctx context.Context, path string) (string, error) {
	return Get(ctx, http.DefaultClient, m.metricsURL+path)
}

// Sum adds up the series in a page of metrics whose name and labels match a regular expression.
func Sum(page, series string) float64 {
	samples := regexp.MustCompile(`(?m)^` + series + `.* (\S+)$`)

	var sum float64
	for _, match := range samples.FindAllStringSubmatch(page, -1) {
		value, _ := strconv.ParseFloat(match[len(match)-1], 64)
		sum += value
	}
	return sum
}
