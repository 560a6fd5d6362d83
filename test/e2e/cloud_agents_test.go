package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// podOn creates a Pod that only one provider may run.
func (c clouds) podOn(provider, name, script string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := c.NewPod(name, script)
	pod.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: provider}
	for _, change := range changes {
		change(pod)
	}
	c.Create(pod)
	return pod
}

func withInitContainer(pod *corev1.Pod) {
	pod.Spec.InitContainers = []corev1.Container{{Name: "first", Image: pod.Spec.Containers[0].Image, Command: []string{"true"}}}
}

func withPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8000}}
}

func (c clouds) setAgentURL(provider, url string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-" + provider}}
	c.Patch(secret, fmt.Sprintf(`{"stringData":{"NEBULA_AGENT_URL":%q}}`, url))
}

func (c clouds) doctorSays(text string) {
	c.Helper()
	c.Until("doctor to say "+text, func() error {
		output, _ := c.TryCLI("doctor")
		return check.Want(strings.Contains(output, text), output)
	})
}

func TestTheAgentAndTheWholeMarketOnThreeClouds(t *testing.T) {
	c := onThreeClouds(t)
	c.agentNeedsItsURL()
	c.resultsComeWithNoLink()
	c.imageWithNoDownloader()
	c.severalTypesAndADisk()
}

func (c clouds) agentNeedsItsURL() {
	c.Log("with no URL, the Pod and the doctor name the setting")
	pod := c.podOn("runpod", "waiting", "echo ran", withInitContainer)
	c.Waits(pod, "cannot honour spec.initContainers (NEBULA_AGENT_URL is not set)")
	c.doctorSays("FAIL  the agent on runpod: NEBULA_AGENT_URL is not set")
	c.doctorSays("FAIL  the agent on aws: NEBULA_AGENT_URL is not set")
	c.doctorSays("ok    the agent on modal")

	release := host.Publish(c.T.T, filepath.Join(c.Root, "bin/nebula-agent"))
	c.setAgentURL("aws", "http://127.0.0.1:1/agent?signature=secret")
	c.doctorSays("warn  the agent's URL for aws: this host cannot fetch it: dial tcp")
	c.setAgentURL("aws", release.URL+"-of-last-year")
	c.doctorSays("FAIL  the agent's URL for aws: it answers with 404 Not Found")
	c.setAgentURL("aws", host.Publish(c.T.T, filepath.Join(c.Root, "go.mod")).URL)
	c.doctorSays("FAIL  the agent's URL for aws: the file at NEBULA_AGENT_URL has another SHA-256")
	c.setAgentURL("runpod", release.URL)
	c.setAgentURL("aws", release.URL)
	c.Ended(pod, corev1.PodSucceeded)
	check.Equal(c.T, "its output", c.kubectl("logs", pod.Name, "-c", "main"), "ran\n")
	c.doctorSays("ok    the agent on aws\nok    the agent's URL for aws\nok    the way to the machines of aws")
}

func (c clouds) resultsComeWithNoLink() {
	c.Log("a Pod that ends while its link is down has its result from the provider, and its machine ends")
	latch := filepath.Join(c.TempDir(), "go")
	var pods []*corev1.Pod
	for _, provider := range []string{"modal", "runpod", "aws"} {
		pods = append(pods, c.podOn(provider, provider, "echo up; until [ -e "+latch+" ]; do sleep 0.1; done; echo done; exit 3", withPort))
	}
	for _, pod := range pods {
		c.Ready(pod)
		c.logs(pod, "up")
	}

	engines := []*host.Engine{&c.modal.Engine, &c.runpod.Engine, &c.ec2.Engine}
	for _, engine := range engines {
		engine.Fail(host.Refusing)
	}
	c.doctorSays("FAIL  the way to the machines of aws: the manager cannot reach the agent of these Pods: " + c.Namespace + "/aws")
	c.OK(os.WriteFile(latch, nil, 0o600))
	for _, pod := range pods {
		check.Equal(c.T, "the exit code on "+pod.Name, c.Ended(pod, corev1.PodFailed).ExitCode, 3)
		c.logs(pod, "up\ndone\n")
	}
	for _, engine := range engines {
		engine.Fail(host.None)
	}
}

func (c clouds) imageWithNoDownloader() {
	c.Log("an image with no downloader costs one pod, and then runs without the agent if it can")
	c.runpod.Set(func(s *runpod.Settings) {
		s.Programs = strings.Fields("cat chmod date mkdir rm sh sha256sum sleep timeout touch")
	})
	before := len(c.runpod.Pods())
	prefers := c.podOn("runpod", "prefers", "echo ran", withPort)
	needs := c.podOn("runpod", "needs", "echo ran", withInitContainer)

	c.Ended(prefers, corev1.PodSucceeded)
	c.Event(prefers, "UnfitImage: the image has no downloader")
	c.Event(prefers, "runpod runs the Pod directly, as the image lacks a shell or a downloader")
	c.Event(needs, "cannot honour spec.initContainers (the image lacks a shell or a downloader")
	check.Equal(c.T, "the pods that were bought", len(c.runpod.Pods())-before, 3)
	c.Delete(needs)
	c.runpod.Set(func(s *runpod.Settings) { s.Programs = nil })
}

func (c clouds) severalTypesAndADisk() {
	c.Log("the cheaper type is sold out, so the dearer is bought, with the Pod's disk")
	c.runpod.Set(func(s *runpod.Settings) { s.RestrictedGPU = "NVIDIA A40" })
	pod := c.podOn("runpod", "either", forever, func(pod *corev1.Pod) {
		delete(pod.Labels, v1alpha1.AcceleratorLabel)
		pod.Annotations = map[string]string{v1alpha1.AcceleratorTypesAnnotation: "h100, a40"}
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("300G")}
	})
	c.Ready(pod)
	c.Event(pod, "runpod/OnDemand/A40: NoCapacity")
	c.Contains(c.CLI("explain", c.Namespace+"/"+pod.Name), "Bound on runpod/OnDemand/H100 at $4.44", "ACCELERATOR", "A40:1")

	bought := c.runpod.Pods()[len(c.runpod.Pods())-1].Request
	check.Equal(c.T, "what was bought", fmt.Sprint(bought.GPU.ID, " ", bought.Disk), h100+" 350")
	c.Delete(pod)
	c.Released(pod)
	c.Contains(c.CLI("cost", "--data-dir", c.DataDir(), "--by=pod,accelerator,outcome", "-o=csv"), "either,H100,PodDeleted")
}
