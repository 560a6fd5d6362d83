package local_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/local"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "supervise" {
		_ = local.Supervise(context.Background(), os.Args[2], clock.RealClock{})
		return
	}
	m.Run()
}

func open(root string) providers.Provider {
	return local.New(root, []string{os.Args[0], "supervise"}, local.Containers{}, clock.RealClock{})
}

func TestConformance(t *testing.T) {
	root := t.TempDir()
	conformance.Run(t, conformance.Subject{Provider: open(root), Reopen: func() providers.Provider { return open(root) }})
}

func follow(t *testing.T, provider providers.Provider, ref providers.Ref, command ...string) io.Reader {
	t.Helper()
	if _, err := provider.Launch(t.Context(), ref, providers.Workload{Command: command}); err != nil {
		t.Fatal(err)
	}
	output, err := provider.(providers.Logger).Logs(t.Context(), ref, providers.LogOptions{Follow: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = output.Close() })
	return output
}

func TestOnlyPathIsPassedOn(t *testing.T) {
	t.Setenv("CLOUD_KEY", "private")
	got, _ := io.ReadAll(follow(t, open(t.TempDir()), providers.Ref{Claim: "a"}, "env"))
	if want := "PATH=" + os.Getenv("PATH") + "\n"; string(got) != want {
		t.Errorf("the environment is %q, want %q", got, want)
	}
}

func TestAKilledSupervisorTakesItsProcessesAlongAndIsNoSuccess(t *testing.T) {
	provider := open(t.TempDir())
	ref := providers.Ref{Claim: "a"}
	var supervisor, child int
	if _, err := fmt.Fscan(bufio.NewReader(follow(t, provider, ref, "sh", "-c", "sleep 600 & echo $PPID $!; wait")), &supervisor, &child); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(supervisor, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	var instance providers.Instance
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (_ bool, err error) {
		stat, gone := os.ReadFile(filepath.Join("/proc", fmt.Sprint(child), "stat"))
		instance, err = provider.Get(ctx, ref)
		return instance.State == providers.Ended && (gone != nil || strings.Contains(string(stat), ") Z ")), err
	})
	if err != nil || instance.ExitCode != nil || instance.Cause != "" {
		t.Errorf("got %+v, %v", instance, err)
	}
}

func TestAProcessThatLeavesItsGroupEndsWithTheInstance(t *testing.T) {
	const script = `mkfifo up; setsid sh -c 'echo $$ >up; exec sleep 600' & cat up`
	pid, _ := io.ReadAll(follow(t, open(t.TempDir()), providers.Ref{Claim: "a"}, "sh", "-c", script))
	if _, err := os.Stat(filepath.Join("/proc", strings.TrimSpace(string(pid)))); err == nil {
		t.Errorf("process %q lives", pid)
	}
}

func TestAnInstanceThatIsStartingNeverLooksEnded(t *testing.T) {
	// This test opens files some 200,000 times, and go test checks each of those paths again
	// before it uses a cached result. It does not track a child process, so the test runs in one.
	const inChild = "NEBULA_TEST_IN_CHILD"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}

	provider := open(t.TempDir())
	for i := range 40 {
		ref := providers.Ref{Claim: types.UID(fmt.Sprint(i))}
		var lookers sync.WaitGroup
		for range 8 {
			lookers.Go(func() {
				var instance providers.Instance
				for instance.State != providers.Ended && t.Context().Err() == nil {
					instance, _ = provider.Get(t.Context(), ref)
				}
				if instance.Cause != providers.CauseExit {
					t.Errorf("got %+v", instance)
				}
			})
		}
		if _, err := provider.Launch(t.Context(), ref, providers.Workload{Command: []string{"true"}}); err != nil {
			t.Fatal(err)
		}
		lookers.Wait()
	}
}
