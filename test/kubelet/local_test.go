//go:build node

package kubelet_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestWhatCannotStartBuysNothing(t *testing.T) {
	useRuntime(t, "runc")
	for spec, event := range map[string]string{
		`containers: [{name: main, image: absent}]`:                                           "ErrImagePull",
		`containers: [{name: main, command: [id], securityContext: {runAsNonRoot: true}}]`:    "has runAsNonRoot, and would run as root",
		`containers: [{name: main, image: user, securityContext: {runAsNonRoot: true}}]`:      "names its user (app) by no number",
		`{volumes: [{name: v, configMap: {name: absent}}], containers: [{name: main}]}`:       `ConfigMap "absent" does not exist`,
		`containers: [{name: main, command: [id]}, {name: more, image: user, command: [id]}]`: "spec.containers[more].image (a second image)",
	} {
		s := onNebula(t, v1alpha1.AgentAuto)
		s.Waits(s.start(spec), event)
	}
}

func TestAMachineHasLoopbackOnlyAndCannotMount(t *testing.T) {
	for _, runtime := range []string{"runc", "runsc"} {
		useRuntime(t, runtime)
		s := onNebula(t, v1alpha1.AgentAlways)
		pod := s.start(`containers: [{name: main, command: [sh, -c,
  'grep -o "[a-z0-9]*:" /proc/net/dev; mount -t tmpfs none /srv 2>/dev/null || echo no mount; cat /proc/self/oom_score_adj; tr "\0" " " </proc/1/cmdline | cut -d" " -f2']}]`)
		s.Ended(pod, corev1.PodSucceeded)
		check.Equal(s.T, "the output under "+runtime, s.kubectl("logs", "main"), "lo:\nno mount\n1000\ninit\n")
	}
}

func TestAPlainPodRunsItsImageWithoutTheAgent(t *testing.T) {
	for _, runtime := range []string{"runc", "runsc"} {
		useRuntime(t, runtime)
		s := onNebula(t, v1alpha1.AgentAuto)
		pod := s.start(`containers: [{name: main, image: entrypoint, env: [{name: SHAPE, value: square}]}]`)
		s.Ended(pod, corev1.PodSucceeded)
		check.Equal(s.T, "the output", s.kubectl("logs", "main"), "entrypoint in /srv/work as 0 with blue square: default args\n")

		s = onNebula(t, v1alpha1.AgentAuto)
		pod = s.running(`containers: [{name: main, image: user, command: [sleep, inf]}]`)
		check.Equal(s.T, "it has the agent", s.Claim(pod).Spec.Agent != nil, false)
		s.Until("exec as the image's user", func() error {
			output, err := s.Kubectl("exec", "main", "--", "sh", "-c", "echo $(id -un) $HOME")
			return errors.Join(err, check.Want(output == "app /home/app\n", output))
		})
		_, err := s.Kubectl("logs", "main", "--timestamps")
		s.Refused(err, "it needs the agent")
	}
}

func TestAManagerWithNoAgentBesideItTakesItFromItsImage(t *testing.T) {
	useRuntime(t, "runc")
	s := onNebula(t, v1alpha1.AgentAlways)
	shipped, err := tarball.ImageFromPath(filepath.Join(s.Root, "dist/nebula-image.tar"), nil)
	s.OK(err)
	image, err := images.Push(s.Ctx(), "nebula", shipped)
	s.OK(err)
	program, err := os.ReadFile(s.Nebula())
	s.OK(err)
	alone := filepath.Join(s.TempDir(), "nebula")
	s.OK(os.WriteFile(alone, program, 0o755))

	manager.Kill()
	managerRuntime = ""
	command := []string{alone, "run", "--standalone", "--providers=local", "--data-dir=" + s.DataDir()}
	_, err = s.Stack.Run(s.Ctx(), command[0], command[1:]...)
	s.Refused(err, "needs the agent", "--image")
	own, err := s.StartManager(s.Ctx(), append(command, "--image="+image)...)
	s.OK(err)
	defer own.Interrupt()

	pod := s.start(`containers: [{name: main, image: user, command: [id, -un]}]`)
	s.Ended(pod, corev1.PodSucceeded)
	s.Released(pod)
	check.Equal(s.T, "the output", s.kubectl("logs", "main"), "app\n")
}
