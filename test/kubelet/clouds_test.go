//go:build node

package kubelet_test

import (
	"maps"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/registry"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// clouds are the three stand-ins, whose machines are real containers.
type clouds struct {
	modal  *modal.Server
	runpod *runpod.Server
	ec2    *ec2.Server
}

// useClouds replaces the manager by one that has the clouds, until the test ends. No parallel test may call it.
func useClouds(t *testing.T) clouds {
	agent := filepath.Join(cluster.Root, "bin/nebula-agent")
	release := host.Publish(t, agent)
	c := clouds{modal: modal.Start(t), runpod: runpod.Start(t), ec2: ec2.Start(t)}
	c.modal.Engine.Containers = host.Containers{Runtime: container.Runsc, Init: agent}
	c.runpod.Engine.Containers = host.Containers{Runtime: container.Runc, Init: agent, Internet: []string{release.Address}}
	c.ec2.UseQuickCLI()
	c.ec2.Engine.Containers = host.Containers{Runtime: container.Runc, Init: agent}

	if manager != nil {
		manager.Kill()
	}
	managerRuntime = ""
	cluster.Env = c.modal.Env()
	maps.Copy(cluster.Env, c.runpod.Env())
	maps.Copy(cluster.Env, c.ec2.Env())
	maps.Copy(cluster.Env, map[string]string{
		"MODAL_TOKEN_ID":          modal.TokenID,
		"MODAL_TOKEN_SECRET":      modal.TokenSecret,
		"RUNPOD_API_KEY":          runpod.Key,
		"AWS_ACCESS_KEY_ID":       ec2.KeyID,
		"AWS_SECRET_ACCESS_KEY":   ec2.KeySecret,
		"NEBULA_AWS_REGIONS":      "us-east-1",
		providers.AgentURLSetting: release.URL,
	})

	own, err := cluster.StartNebula(t.Context(), "--providers=modal,runpod,aws")
	t.Cleanup(func() {
		own.Kill()
		if t.Failed() {
			t.Log(own.Tail())
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// onProviders is onNebula for a pool that tries these providers in order.
func onProviders(t *testing.T, policy v1alpha1.AgentPolicy, names ...string) *side {
	s := onKubelet(t)
	s.pool = s.NewPool(names...)
	s.pool.Spec.Agent = policy
	s.Create(s.pool)

	for _, name := range names {
		s.AwaitNode(name)
	}
	return s
}

func TestEachCloudsOwnWay(t *testing.T) {
	c := useClouds(t)
	for name, test := range map[string]func(*testing.T){
		"an image with no shell fails over":           c.noShell,
		"RunPod restarts a container in mid-run":      c.restart,
		"a Spot notice reaches the job":               c.spotNotice,
		"EC2's host reads the image's entrypoint too": c.imageFile,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (clouds) noShell(t *testing.T) {
	s := onProviders(t, v1alpha1.AgentAlways, "runpod", "modal")
	_, err := images.Build(s.Ctx(), "shellless", v1.Config{}, registry.File{Name: "bin/.wh.sh"})
	s.OK(err)

	pod := s.start(`containers: [{name: main, image: shellless, command: [echo, ran]}]`)
	s.Ended(pod, corev1.PodSucceeded)
	s.Event(pod, "runpod/OnDemand: UnfitImage: the image has no /bin/sh")
	check.Equal(s.T, "the Node", pod.Spec.NodeName, "nebula-modal")
}

func (c clouds) restart(t *testing.T) {
	s := onProviders(t, v1alpha1.AgentAlways, "runpod")
	pod := s.running(`containers: [{name: main, image: user, command: [sh, -c, 'echo $(id -un) ${RUNPOD_POD_USER-unset}; sleep inf']}]`)
	s.awaitLog(pod, "app unset\n")

	id := s.Claim(pod).Status.InstanceID
	c.runpod.Disturb(id, "RUNNING")
	s.Ended(pod, corev1.PodFailed)
	check.Equal(s.T, "the reason", pod.Status.Reason, "Preempted")
	check.Equal(s.T, "the output", s.kubectl("logs", "main"), "app unset\n")
}

func (c clouds) spotNotice(t *testing.T) {
	s := onKubelet(t)
	s.pool = s.NewPool("aws")
	s.pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot}
	s.Create(s.pool)
	pod := s.running(`containers: [{name: main, lifecycle: {preStop: {exec: {command: [touch, /tmp/hook]}}},
  command: [sh, -c, 'trap "ls /tmp/hook; echo saved; exit 0" TERM; echo up; while :; do sleep 0.1; done']}]`)
	s.awaitLog(pod, "up\n")

	id := s.Claim(pod).Status.InstanceID
	c.ec2.Warn(id)
	s.Await(pod, "to have stopped", func() bool { return s.Claim(pod).Status.FinishedAt != nil })
	s.awaitLog(pod, "saved")
	c.ec2.End(id, ec2.SpotInterruption)

	s.Ended(pod, corev1.PodFailed)
	check.Equal(s.T, "the reason", pod.Status.Reason, "Preempted")
	check.Equal(s.T, "the exit code", pod.Status.ContainerStatuses[0].State.Terminated.ExitCode, 0)
	check.Equal(s.T, "the output", s.kubectl("logs", "main"), "up\n/tmp/hook\nsaved\n")
}

func (c clouds) imageFile(t *testing.T) {
	s := onProviders(t, v1alpha1.AgentAlways, "aws")
	pod := s.start(`containers: [{name: main, image: number, command: [cat, /.nebula/image.json]}]`)
	s.Ended(pod, corev1.PodSucceeded)
	s.Contains(s.kubectl("logs", "main"), `"User":"1234"`, "HOME=/own")
}
