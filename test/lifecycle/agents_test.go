package lifecycle_test

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// secretValue is in every Pod of agentPod, and must never reach a provider.
const secretValue = "a-secret-that-only-the-link-may-carry"

// agents lets alpha run the real agent, as a process. Each machine's network begins with its fault, as far as there are any.
func agents(faults ...host.Fault) func(*world) {
	return func(w *world) {
		w.pool.Spec.Providers = w.pool.Spec.Providers[:1]
		w.journal = filepath.Join(w.TempDir(), "journal")
		w.alpha.capabilities.Features = append(w.alpha.capabilities.Features, providers.Agent)
		w.alpha.boot = func(launch providers.AgentLaunch, number int) *host.Host {
			started, err := host.Start(filepath.Join(w.Root, "bin/nebula-agent"), w.TempDir(), launch)
			if err != nil {
				w.Error(err)
				return nil
			}
			if number < len(faults) {
				started.Fail(faults[number])
			}
			return started
		}
		// The order that starts a Pod is large, so that a fault can tell it from a handshake.
		w.Create(&corev1.Secret{
			ObjectMeta: w.Meta("keys"),
			StringData: map[string]string{"token": secretValue, "padding": strings.Repeat("x", 2*host.LargeUpload)},
		})
		w.Cleanup(w.checkNoSecretLeaked)
	}
}

func (w *world) checkNoSecretLeaked() {
	records, err := json.Marshal(w.alpha.received(launch))
	w.OK(err)
	for _, m := range w.alpha.all() {
		if m.host != nil {
			m.host.Close()
			records = append(records, m.host.Output()...)
		}
	}
	for _, form := range []string{secretValue, base64.StdEncoding.EncodeToString([]byte(secretValue))} {
		if strings.Contains(string(records), form) {
			w.Errorf("the provider has a Secret's value: %s", records)
		}
	}
}

// agentPod creates a Pod that needs the agent. Each run of a container adds its name to the journal, and then runs its script.
func (w *world) agentPod(name, script string, changes ...func(*corev1.Pod)) *corev1.Pod {
	w.Helper()
	return w.pod(name, slices.Concat([]func(*corev1.Pod){func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "keys"}}}}
		pod.Spec.Containers = []corev1.Container{w.container(name, script)}
	}}, changes)...)
}

func (w *world) container(name, script string) corev1.Container {
	token := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}, Key: "token"}
	return corev1.Container{
		Name:         name,
		Image:        stack.Image,
		Command:      []string{"sh", "-c", "echo " + name + " >>" + w.journal + "; " + script},
		Env:          []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: token}}},
		VolumeMounts: []corev1.VolumeMount{{Name: "keys", MountPath: "/keys"}},
	}
}

// untilDone is a script that goes on until the test calls done.
const untilDone = "until test -f done; do sleep 0.05; done"

func (w *world) done(number int) { w.touch(number, "done") }

func (w *world) touch(number int, file string) {
	w.OK(os.WriteFile(filepath.Join(w.host(number).Root, file), nil, 0o600))
}

// host waits for the machine that alpha has made as the given one, from 0.
func (w *world) host(number int) *host.Host {
	w.Helper()
	w.Until("the machine", func() error { return check.Want(len(w.alpha.all()) > number, w.alpha.states()) })
	return w.alpha.all()[number].host
}

// ran returns the journal, which only the containers themselves write.
func (w *world) ran() []string {
	text, _ := os.ReadFile(w.journal)
	return strings.Fields(string(text))
}

func (w *world) awaitRuns(names ...string) {
	w.Helper()
	w.Until("the journal", func() error { return check.Want(slices.Equal(w.ran(), names), w.ran()) })
}

func (w *world) awaitWorkload(pod *corev1.Pod, state v1alpha1.WorkloadState) {
	w.Helper()
	w.Until("the workload to be "+string(state), func() error {
		claims := w.Claims(pod)
		return check.Want(slices.ContainsFunc(claims, func(claim v1alpha1.NodeClaim) bool { return claim.Status.Workload.State == state }), claims)
	})
}

func isUnreachable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == v1alpha1.AgentReachableCondition && condition.Status == corev1.ConditionFalse
	})
}

// watchHost brings a machine's record up to its agent. As on Modal, the machine ends when that exits.
func (m *machine) watchHost() {
	if m.host == nil || m.State == ended {
		return
	}
	exited := false
	select {
	case <-m.host.Exited():
		exited = true
	default:
	}
	m.Agent = m.host.Record()
	if exited {
		m.end(providers.CauseExit, new(int32(0)))
	}
}

// reboots starts a machine's agent again, with no end in between for its provider to see.
func (w *world) reboots(m *machine) {
	if err := m.host.Reboot(); err != nil {
		w.Error(err)
	}
}
