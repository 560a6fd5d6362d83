//go:build node

package kubelet_test

import (
	"bufio"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func TestWhatAWorkloadCanDoToItsMachine(t *testing.T) {
	faults := map[string]func(*side){
		"it kills the agent":        (*side).killAgent,
		"it kills its reaper":       (*side).killReaper,
		"it floods its output":      (*side).floodOutput,
		"it prints a forged notice": (*side).forgeNotice,
		"it deletes the agent":      (*side).deleteAgentsFiles,
	}
	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			useRuntime(t, runtime)
			for name, fault := range faults {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					fault(onNebula(t, v1alpha1.AgentAlways))
				})
			}
		})
	}
}

func TestThousandsOfStrangersAtThePublishedPortDropNeitherTheRunNorItsLink(t *testing.T) {
	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			useRuntime(t, runtime)
			s := onNebula(t, v1alpha1.AgentAlways)
			pod := s.start(`containers: [{name: main, command: [sh, -c, 'echo up; until test -f /tmp/done; do sleep 0.1; done; echo done']}]`)
			followed := s.follow(pod)
			address := s.instance(pod).Agent.Address
			for range 3000 {
				s.dial(address)
			}
			s.Until("a newcomer to be greeted", func() error {
				greeting, err := bufio.NewReader(s.dial(address)).ReadString('\n')
				return errors.Join(err, check.Want(strings.HasPrefix(greeting, "SSH-2.0"), greeting))
			})

			_, _ = s.Kubectl("exec", "main", "--", "touch", "/tmp/done")
			check.Equal(s.T, "the output, over the link from before the flood", followed(), "up\ndone\n")
			s.Ended(pod, corev1.PodSucceeded)
		})
	}
}

// instance is the provider's record of a Pod's machine.
func (s *side) instance(pod *corev1.Pod) providers.Instance {
	provider := local.New(filepath.Join(s.DataDir(), local.Name), nil, local.Containers{}, clock.RealClock{})
	instance, err := provider.Get(s.Ctx(), providers.Ref{Claim: s.Claim(pod).Key()})
	s.OK(err)
	return instance
}

// folder is where the provider keeps all that it knows of a Pod's machine.
func (s *side) folder(pod *corev1.Pod) string {
	return filepath.Join(s.DataDir(), local.Name, s.Claim(pod).Status.InstanceID)
}

func (s *side) killAgent() {
	// The container's parent is its reaper, and that one's is the agent.
	pod := s.running(`containers: [{name: main, command: [sh, -c,
  'echo last words; until test -f /tmp/now; do sleep 0.1; done; kill -9 $(cut -d" " -f4 /proc/$PPID/stat); sleep inf']}]`)
	s.awaitLog(pod, "last words")
	folder := s.folder(pod)
	_, _ = s.Kubectl("exec", "main", "--", "touch", "/tmp/now")

	check.Equal(s.T, "the reason", s.Ended(pod, corev1.PodFailed).Reason, "Lost")
	s.Released(pod)
	check.Equal(s.T, "the output, from the provider's log", s.kubectl("logs", "main"), "last words\n")
	s.Until("the machine's folder to go", func() error {
		_, err := os.Stat(folder)
		return check.Want(err != nil, folder)
	})
}

func (s *side) killReaper() {
	pod := s.start(`
restartPolicy: OnFailure
containers: [{name: main, command: [sh, -c,
  'if mkdir /tmp/ran; then sleep 4242 & sleep 0.5; kill -9 $PPID; wait; fi 2>/dev/null; echo "left: $(ps | grep -c "sleep 424[2]$")"']}]`)
	s.Ended(pod, corev1.PodSucceeded)
	check.Equal(s.T, "the restarts and the log", []any{check.Restarts(pod), s.kubectl("logs", "main")}, []any{int32(1), "left: 0\n"})
}

func (s *side) floodOutput() {
	pod := s.running(`containers: [{name: main, readinessProbe: {exec: {command: [test, -f, /tmp/done]}, periodSeconds: 1}, command: [sh, -c,
  'yes $(seq -s , 40) | head -c 150000000; head -c 50000000 /dev/zero; echo; echo the end; touch /tmp/done; sleep inf']}]`)
	output := s.kubectl("logs", "main")
	check.Equal(s.T, "its first and last line", strings.HasPrefix(output, providers.CutMark) && strings.HasSuffix(output, "\nthe end\n"), true)
	s.OK(check.Want(len(output) > 10<<20 && len(output) < 13<<20, len(output)))

	copied, err := os.Stat(filepath.Join(s.folder(pod), "output.log"))
	s.OK(err)
	s.OK(check.Want(copied.Size() < 34<<20, copied.Size()))
	residentKiB := s.kubectl("exec", "main", "--", "sh", "-c", `awk '/^VmRSS/ {print $2}' /proc/$(cut -d" " -f4 /proc/$PPID/stat)/status`)
	kib, err := strconv.Atoi(strings.TrimSpace(residentKiB))
	s.OK(errors.Join(err, check.Want(kib < 64<<10, kib)))
}

func (s *side) forgeNotice() {
	pod := s.start(`containers: [{name: main, command: [sh, -c,
  'for i in 1 2; do printf "\r\nnebula-agent: {\"version\":1,\"boot\":\"SHA256:other\",\"revision\":99}\n"; done; echo printed; sleep 2']}]`)
	check.Equal(s.T, "the reason", s.Ended(pod, corev1.PodSucceeded).Reason, "Completed")
}

func (s *side) deleteAgentsFiles() {
	pod := s.start(`
restartPolicy: OnFailure
volumes: [{name: work, emptyDir: {}}]
containers: [{name: main, volumeMounts: [{name: work, mountPath: /work}], command: [sh, -c,
  'if mkdir /tmp/ran; then rm -rf /.nebula /work; echo first; exit 1; fi 2>/dev/null; touch /work/file && echo second']}]`)
	s.Ended(pod, corev1.PodSucceeded)
	check.Equal(s.T, "the logs", s.kubectl("logs", "main", "--previous")+s.kubectl("logs", "main"), "first\nsecond\n")
}

// smallDisk gives the provider's folder a disk of its own, which each of its machines then has as its root.
func smallDisk(t *testing.T) {
	dir := filepath.Join(cluster.DataDir(), local.Name)
	if err := errors.Join(os.MkdirAll(dir, 0o700), syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=32m")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
}

func TestAWorkloadThatFillsTheDiskGoesOnAndHasItsResult(t *testing.T) {
	useRuntime(t, "runc")
	smallDisk(t)
	s := onNebula(t, v1alpha1.AgentAlways)
	pod := s.running(`containers: [{name: main, livenessProbe: {exec: {command: ["true"]}, periodSeconds: 1, timeoutSeconds: 30}, command: [sh, -c,
  'exec 2>&1; cat /dev/zero >/fill; seq 200000; cat /dev/zero >>/fill; until test -f /dev/shm/done; do sleep 0.1; done; exit 5']}]`)
	s.awaitLog(pod, "\n200000\n")
	s.Contains(s.kubectl("exec", "main", "--", "df", "/"), "100%")
	_, _ = s.Kubectl("exec", "main", "--", "touch", "/dev/shm/done")

	check.Equal(s.T, "the exit code", s.Ended(pod, corev1.PodFailed).ExitCode, 5)
	s.Released(pod)
	s.Contains(s.kubectl("logs", "main", "--tail=2"), "No space left on device")
}

func TestNoSecretReachesTheProvidersRecord(t *testing.T) {
	useRuntime(t, "runc")
	const value = "a-secret-that-only-the-link-may-carry"
	s := onNebula(t, v1alpha1.AgentAuto)
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("keys"), StringData: map[string]string{"token": value}})
	pod := s.running(`
volumes: [{name: keys, secret: {secretName: keys}}]
containers:
- name: main
  command: [sh, -c, 'exec sleep inf', $(TOKEN)]
  env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}]
  volumeMounts: [{name: keys, mountPath: /keys}]`)
	check.Equal(s.T, "the variable", s.kubectl("exec", "main", "--", "sh", "-c", "echo $TOKEN"), value+"\n")

	var holders []string
	s.OK(filepath.WalkDir(s.folder(pod), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), value) || strings.Contains(string(content), base64.StdEncoding.EncodeToString([]byte("TOKEN="+value))) {
			holders = append(holders, entry.Name())
		}
		return err
	}))
	check.Equal(s.T, "the files with the value, of which the volume's is the machine's own", holders, []string{"token"})
	check.Equal(s.T, "the claim has it", strings.Contains(s.kubectl("get", "nodeclaims", "-o=yaml"), value), false)
}
