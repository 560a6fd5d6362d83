//go:build node

package kubelet_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// podCase is one row of the table in testdata.
type podCase struct {
	Name string `json:"name"`
	// Sample puts the case in every run, and not only in a full one.
	Sample bool `json:"sample"`
	// Objects are the ConfigMaps and Secrets that the Pod needs.
	Objects []json.RawMessage `json:"objects"`
	Spec    corev1.PodSpec    `json:"spec"`
	// Then are kubectl commands to run once the first container has printed "up".
	Then []string `json:"then"`
	// Until is when the Pod is compared: once it shows this and all of Want. By default, that is once it has ended.
	Until string `json:"until"`
	// Want keeps two sides that are wrong in the same way from passing.
	Want []string `json:"want"`
	// Event is a text that both sides must tell the Pod.
	Event   string       `json:"event"`
	Differs []difference `json:"differs"`
}

// difference is one that remains.
type difference struct {
	Kubelet string `json:"kubelet"`
	Agent   string `json:"agent"`
	// At is set if only these places have the difference: local's runtimes, or clouds.
	At []string `json:"at"`
	// Doc is the text of docs/pods.md that tells of it, and Warning that of the warning at apply.
	Doc     string `json:"doc"`
	Warning string `json:"warning"`
}

func readCases(t *testing.T) []podCase {
	paths, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatal("there is no table:", err)
	}
	var all []podCase
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var cases []podCase
		if err := yaml.UnmarshalStrict(text, &cases); err != nil {
			t.Fatal(path, err)
		}
		all = append(all, cases...)
	}
	return slices.DeleteFunc(all, func(c podCase) bool { return !c.Sample && !*full })
}

func TestTheAgentBehavesAsAKubelet(t *testing.T) {
	cases := readCases(t)
	// onKubelets has each case's outcome there, by name, for the other places to use too.
	var onKubelets sync.Map

	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			useRuntime(t, runtime)
			for _, c := range cases {
				t.Run(c.Name, func(t *testing.T) { c.compare(t, "local", runtime, &onKubelets) })
			}
		})
	}

	// The clouds take turns in one queue, as a Pod spends most of its time waiting for the next poll.
	t.Run("clouds", func(t *testing.T) {
		useClouds(t)
		for _, c := range cases {
			for _, cloud := range []string{"modal", "runpod", "aws"} {
				t.Run(c.Name+" on "+cloud, func(t *testing.T) { c.compare(t, cloud, cloud, &onKubelets) })
			}
		}
	})
}

func (c podCase) compare(t *testing.T, provider, place string, onKubelets *sync.Map) {
	t.Parallel()
	agent := onProviders(t, v1alpha1.AgentAlways, provider)
	agentsPod, warnings := agent.apply(c)
	want, known := onKubelets.Load(c.Name)
	got := agent.outcome(c, agentsPod, place)
	if !known {
		kubelet := onKubelet(t)
		pod, _ := kubelet.apply(c)
		want = kubelet.outcome(c, pod, "")
		onKubelets.Store(c.Name, want)
	}

	check.Equal(agent.T, "the Pod under the agent, against the kubelet's", got, c.asOn(place, want.(string)))
	for _, d := range c.Differs {
		if len(d.At) == 0 {
			agent.Contains(want.(string), d.Kubelet)
		}
		agent.Contains(warnings, d.Warning)
	}
}

func TestEachDifferenceIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(cluster.Root, "docs/pods.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range readCases(t) {
		for _, d := range c.Differs {
			if d.Doc == "" || !strings.Contains(strings.Join(strings.Fields(string(manual)), " "), d.Doc) {
				t.Errorf("%s: docs/pods.md does not say %q", c.Name, d.Doc)
			}
		}
	}
}

// asOn turns a text about the kubelet into what is expected at a place. The kubelet's own is empty.
func (c podCase) asOn(place, text string) string {
	for _, d := range c.Differs {
		if place != "" && (len(d.At) == 0 || slices.Contains(d.At, place)) {
			text = strings.ReplaceAll(text, d.Kubelet, d.Agent)
		}
	}
	return text
}

// apply creates the case's objects with kubectl, and returns the Pod and all that kubectl said.
func (s *side) apply(c podCase) (*corev1.Pod, string) {
	pod := s.newPod(c.Spec)
	pod.APIVersion = "v1"
	pod.Kind = "Pod"
	// This keeps a deleted Pod's last status for the test to see.
	pod.Finalizers = []string{"example.com/test"}
	podJSON, err := json.Marshal(pod)
	s.OK(err)
	list, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": append(slices.Clone(c.Objects), podJSON)})
	s.OK(err)

	said, err := s.kubectlWithInput(string(list), "create", "--filename=-")
	if err != nil {
		s.Fatal(said, err)
	}
	s.OK(s.Refresh(pod))
	return pod, said
}

// outcome takes the Pod through its case, and describes it.
func (s *side) outcome(c podCase, pod *corev1.Pod, place string) string {
	var followed func() string
	if len(c.Then) > 0 {
		followed = s.follow(pod)
	}
	for _, command := range c.Then {
		s.kubectl(strings.Fields(command)...)
	}

	var description string
	s.Until("the Pod at "+cmp.Or(place, "the kubelet"), func() error {
		if err := s.Refresh(pod); err != nil {
			return err
		}
		description = describeStatus(pod)
		over := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if c.Until == "" && !over || !strings.Contains(description, c.asOn(place, c.Until)) || stillRuns(pod) && over {
			return fmt.Errorf("found\n%s", description)
		}
		description += s.describeLogs(pod, followed)
		for _, want := range c.Want {
			if !strings.Contains(description, c.asOn(place, want)) && !over {
				return fmt.Errorf("no %q in\n%s", want, description)
			}
		}
		return nil
	})
	for _, want := range c.Want {
		s.Contains(description, c.asOn(place, want))
	}
	if c.Event != "" {
		s.Event(pod, c.Event)
	}
	return description
}

// stillRuns is needed because a kubelet may fail a Pod before it has stopped the containers.
func stillRuns(pod *corev1.Pod) bool {
	return stack.Holds(pod, corev1.PodReadyToStartContainers) ||
		slices.ContainsFunc(allContainers(pod), func(container corev1.ContainerStatus) bool { return container.State.Running != nil })
}

func allContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// follow returns once the Pod's first container has printed "up". The function that it returns waits for the rest of that output.
func (s *side) follow(pod *corev1.Pod) func() string {
	s.Until("the Pod to be ready", func() error {
		return errors.Join(s.Refresh(pod), check.Want(stack.Holds(pod, corev1.PodReady), pod.Status))
	})
	cmd := s.Command(s.Context(), s.Tool("kubectl"), "logs", "--namespace", s.Namespace, "--follow", pod.Name, "-c", pod.Spec.Containers[0].Name)
	stdout, err := cmd.StdoutPipe()
	s.OK(err)
	s.OK(cmd.Start())

	var output strings.Builder
	lines := bufio.NewScanner(io.TeeReader(stdout, &output))
	for lines.Scan() && lines.Text() != "up" {
	}
	return sync.OnceValue(func() string {
		_, _ = io.Copy(&output, stdout)
		s.OK(cmd.Wait())
		// A kubelet that removes the container while it is followed ends the output with an error of its own.
		printed, _, _ := strings.Cut(output.String(), "rpc error: code = NotFound")
		return printed
	})
}

// describeLogs has only the followed output of a Pod that was deleted, as a kubelet drops the rest.
func (s *side) describeLogs(pod *corev1.Pod, followed func() string) string {
	if pod.DeletionTimestamp != nil {
		return "followed:\n" + followed()
	}
	var text strings.Builder
	for _, container := range allContainers(pod) {
		fmt.Fprintf(&text, "log of %s:\n%s\n", container.Name, s.logs(pod, corev1.PodLogOptions{Container: container.Name}))
		if hasPrevious(container) {
			fmt.Fprintf(&text, "previous log of %s:\n%s\n", container.Name, s.logs(pod, corev1.PodLogOptions{Container: container.Name, Previous: true}))
		}
	}
	return text.String()
}

// hasPrevious is false of a container that has ended for good, as a kubelet drops its earlier run at some moment after that.
func hasPrevious(container corev1.ContainerStatus) bool {
	return container.LastTerminationState.Terminated != nil && container.State.Terminated == nil
}

func describeStatus(pod *corev1.Pod) string {
	lines := []string{strings.TrimSpace(fmt.Sprintf("phase %s %s", pod.Status.Phase, pod.Status.Reason))}
	var conditions []string
	for _, condition := range pod.Status.Conditions {
		conditions = append(conditions, strings.TrimSpace(fmt.Sprintf("%s=%s %s", condition.Type, condition.Status, condition.Reason)))
	}
	lines = append(lines, slices.Sorted(slices.Values(conditions))...)

	for _, container := range allContainers(pod) {
		line := fmt.Sprintf("%s: %s, restarts %d, ready %t, started %t",
			container.Name, describeState(container.State), container.RestartCount, container.Ready, ptr.Deref(container.Started, false))
		if hasPrevious(container) {
			line += ", last " + describeState(container.LastTerminationState)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func describeState(state corev1.ContainerState) string {
	switch exit := state.Terminated; {
	case state.Running != nil:
		return "running"
	case state.Waiting != nil:
		return "waiting " + state.Waiting.Reason
	case exit == nil:
		return "unknown"
	case exit.Message == "" || exit.Reason == "StartError":
		// The message of a StartError is in the runtime's own words.
		return fmt.Sprintf("%s %d", exit.Reason, exit.ExitCode)
	default:
		return fmt.Sprintf("%s %d %q", exit.Reason, exit.ExitCode, exit.Message)
	}
}
