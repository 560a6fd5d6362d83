//go:build node

package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/standin/registry"
)

// withRuntime returns a provider that runs containers, and a workload with an image for it.
func withRuntime(t *testing.T, runtime string) (func() providers.Provider, providers.Workload) {
	images, err := registry.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(images.Close)
	image, err := images.Build(t.Context(), "busybox", v1.Config{})
	if err != nil {
		t.Fatal(err)
	}
	agent, err := filepath.Abs("../../bin/nebula-agent")
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	containers := local.Containers{Runtime: container.Runtime(runtime), Address: "127.0.0.1", Agent: agent}
	reopen := func() providers.Provider {
		return local.New(root, []string{os.Args[0], "supervise"}, containers, clock.RealClock{})
	}
	return reopen, providers.Workload{Image: image}
}

func TestContainersConform(t *testing.T) {
	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			reopen, workload := withRuntime(t, runtime)
			conformance.Run(t, conformance.Subject{Provider: reopen(), Reopen: reopen, Base: workload, Agent: true})
		})
	}
}

func TestContainersWhoseImageIsMissingAreBilledAndNeverStart(t *testing.T) {
	reopen, workload := withRuntime(t, "runc")
	f := &conformance.Fixture{T: t, Provider: reopen()}
	workload.Image += "-absent"
	instance := f.Await(f.Start(workload), providers.Ended)
	if !instance.Starting || instance.StartedAt.IsZero() || instance.Cause != providers.CauseStartError || !strings.Contains(instance.Message, "cannot pull") {
		t.Errorf("got %+v", instance)
	}
}

// processWith returns the id of the process whose command line ends in a pattern, or 0.
func processWith(end string) int {
	for _, process := range reap.Processes() {
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.PID)); regexp.MustCompile(end + "\x00$").Match(command) {
			return process.PID
		}
	}
	return 0
}

func TestContainersEndWithAKilledSupervisor(t *testing.T) {
	reopen, workload := withRuntime(t, "runc")
	f := &conformance.Fixture{T: t, Provider: reopen()}
	// The claim's name tells this test's processes from all others.
	ref := conformance.NewRef()
	marker := "sleep 600; echo " + string(ref.Claim)
	workload.Command = []string{"sh", "-c", marker}
	instance, err := f.Launch(t.Context(), ref, workload)
	f.OK(err)
	f.Until(func() bool { return processWith(marker) != 0 })

	supervisor := processWith("\x00supervise\x00.*" + instance.ID)
	if supervisor == 0 {
		t.Fatal("there is no supervisor")
	}
	f.OK(syscall.Kill(supervisor, syscall.SIGKILL))
	f.Until(func() bool { return processWith(marker) == 0 })
	f.Await(ref, providers.Ended)
}
