package modal_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/modal"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

type fixture struct {
	conformance.Fixture
	cloud   *standin.Server
	secret  map[string][]byte
	program providers.AgentProgram
}

func token(secret string) map[string][]byte {
	return map[string][]byte{"MODAL_TOKEN_ID": []byte(standin.TokenID), "MODAL_TOKEN_SECRET": []byte(secret + "\n")}
}

// setenv sets a variable for the rest of the process. It is never restored, so
// that no test can reach a real account, however late it signs in.
func setenv(t *testing.T, name, value string) {
	if err := os.Setenv(name, value); err != nil { //nolint:usetesting // t.Setenv forbids t.Parallel.
		t.Fatal(err)
	}
}

// newFixture starts a stand-in, and points the SDK at it until the next fixture is made.
func newFixture(t *testing.T) *fixture {
	f := &fixture{Fixture: conformance.Fixture{T: t}, cloud: standin.Start(t), secret: token(standin.TokenSecret)}
	for name, value := range f.cloud.Env() {
		setenv(t, name, value)
	}
	f.Provider = f.open(clock.RealClock{})
	return f
}

// newParallelFixture is for a test that waits on the real clock, and never signs in again.
func newParallelFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.Provider = f.signIn()
	t.Parallel()
	return f
}

// signIn returns a provider that is connected to the fixture's stand-in. The SDK reads
// its address from the environment only then, so a test must call this before t.Parallel.
func (f *fixture) signIn() providers.Provider {
	provider := f.open(clock.RealClock{})
	_, err := provider.List(f.Context(), "ours")
	f.OK(err)
	return provider
}

func (f *fixture) open(clock clock.Clock) providers.Provider {
	return modal.New(func(context.Context) (map[string][]byte, error) { return f.secret, nil }, f.program, clock)
}

func idle() providers.Workload {
	return providers.Workload{Image: "busybox", Command: []string{"sleep", "600"}}
}

func TestConformance(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	first := f.signIn()
	reopened := f.signIn()
	t.Parallel()

	conformance.Run(t, conformance.Subject{
		Provider: first,
		Base:     providers.Workload{Image: "busybox"},
		Reopen:   func() providers.Provider { return reopened },
		Agent:    true,
	})
}

func TestTheLiveSuiteOnTheStandIn(t *testing.T) {
	f := newFixture(t)
	setenv(t, "LIVE_GPU", "")
	setenv(t, "LIVE_CAP_USD", "")
	unused := []providers.Provider{f.signIn(), f.signIn()}
	t.Parallel()

	conformance.Capped(t, "T4", conformance.Subject{Reopen: func() providers.Provider {
		next := unused[0]
		unused = unused[1:]
		return next
	}})
	for _, sandbox := range f.cloud.Sandboxes() {
		if sandbox.Result == nil || sandbox.Definition.GetTimeoutSecs() != 300 {
			t.Errorf("it left %+v", sandbox)
		}
	}
}

func TestTheSandboxIsWhatTheWorkloadAsksFor(t *testing.T) {
	const plain = `timeout_secs: 86400 open_ports {} resources {milli_cpu: 125 memory_mb: 128 gpu_config {}} `
	f := newParallelFixture(t)
	for _, tc := range []struct {
		workload providers.Workload
		want     string
	}{
		{providers.Workload{}, plain + `network_access {network_access_type: OPEN}`},
		{providers.Workload{Shape: catalog.Shape{CPUMillis: 1, MemoryBytes: 512 << 10}, Lifetime: 48 * time.Hour, Egress: &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked}},
			plain + `network_access {network_access_type: BLOCKED}`},
		{providers.Workload{
			Shape:  catalog.Shape{Accelerator: catalog.Accelerator{Type: "A10G", Count: 2}, CPUMillis: 4001, MemoryBytes: 1<<30 + 1},
			Limits: catalog.Shape{CPUMillis: 8000, MemoryBytes: 2 << 30}, AcceleratorID: "A10", Region: "eu", WorkingDir: "/tmp", Lifetime: 90500 * time.Millisecond,
			Readiness: &providers.Probe{Command: []string{"test", "-e", "up"}, Interval: 10 * time.Second},
			Egress:    &v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: []string{"10.0.0.0/8", "192.0.2.1", "*.example.com"}},
		}, `timeout_secs: 91 open_ports {} workdir: "/tmp" scheduler_placement {regions: "eu"}
			resources {milli_cpu: 2001 milli_cpu_max: 4000 memory_mb: 1025 memory_mb_max: 2048 gpu_config {gpu_type: "A10" count: 2}}
			readiness_probe {exec_command {argv: ["test", "-e", "up"]} interval_ms: 10000}
			network_access {network_access_type: ALLOWLIST allowed_cidrs: ["10.0.0.0/8", "192.0.2.1/32"] allowed_domains: "*.example.com"}`},
		{providers.Workload{PublicPorts: []int32{8000}, Readiness: &providers.Probe{Port: 8000}, Egress: &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked}},
			strings.Replace(plain, "open_ports {}", "open_ports {ports {port: 8000}}", 1) +
				`readiness_probe {tcp_port: 8000 interval_ms: 1000} network_access {network_access_type: ALLOWLIST}`},
	} {
		tc.workload.Image = "busybox"
		f.Start(tc.workload)
		var want pb.Sandbox
		f.OK(prototext.Unmarshal([]byte(tc.want), &want))
		all := f.cloud.Sandboxes()
		if diff := cmp.Diff(&want, all[len(all)-1].Definition, protocmp.Transform(), protocmp.IgnoreFields(&want, "name", "image_id")); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestCommandAndArgsMeanWhatTheyDoInKubernetes(t *testing.T) {
	f := newParallelFixture(t)
	f.cloud.Set(func(s *standin.Settings) {
		s.Registry["greeter"] = standin.Image{Entrypoint: []string{"echo", "entrypoint"}, Cmd: []string{"cmd"}}
	})
	for want, workload := range map[string]providers.Workload{
		"entrypoint cmd\n":  {},
		"entrypoint args\n": {Args: []string{"args"}},
		"command\n":         {Command: []string{"echo", "command"}},
		"command args\n":    {Command: []string{"echo", "command"}, Args: []string{"args"}},
	} {
		workload.Image = "greeter"
		output, err := f.Provider.(providers.Logger).Logs(t.Context(), f.Start(workload), providers.LogOptions{Follow: true})
		f.OK(err)
		if got, err := io.ReadAll(output); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAPrivateImageNeedsItsOwnLogin(t *testing.T) {
	f := newFixture(t)
	workload := idle()
	f.cloud.Set(func(s *standin.Settings) { s.Registry["busybox"] = standin.Image{Login: "bot:right"} })
	workload.Registry = &providers.RegistryLogin{Username: "bot", Password: "right"}
	f.Start(workload)
	for _, workload.Registry = range []*providers.RegistryLogin{nil, {Username: "bot", Password: "wrong"}} {
		_, err := f.Launch(t.Context(), conformance.NewRef(), workload)
		f.Refused(err, providers.BadWorkload, "pull access denied")
	}
}

func TestWhatModalCannotTakeIsABadWorkload(t *testing.T) {
	f := newFixture(t)
	for want, change := range map[string]func(*providers.Workload){
		"white space":               func(w *providers.Workload) { w.Image = "busybox\nRUN true" },
		"absolute":                  func(w *providers.Workload) { w.WorkingDir = "here" },
		"env my.name":               func(w *providers.Workload) { w.Env = []providers.EnvVar{{Name: "my.name"}} },
		"env KEY":                   func(w *providers.Workload) { w.Env = []providers.EnvVar{{Name: "KEY", Value: "\xff"}} },
		"CPU request out of bounds": func(w *providers.Workload) { w.Shape.CPUMillis = 200_000 },
	} {
		workload := idle()
		change(&workload)
		_, err := f.Launch(t.Context(), conformance.NewRef(), workload)
		f.Refused(err, providers.BadWorkload, want)
	}
}

func TestAQueuedSandboxIsNotRunningAndOutlivesItsCaller(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.Full = true })
	ctx, cancel := context.WithCancel(t.Context())
	instance, err := f.Launch(ctx, conformance.NewRef(), idle())
	cancel()
	f.OK(err)
	if got := f.Record(instance.Ref); got.State != providers.Queued || !got.StartedAt.IsZero() {
		t.Errorf("in the queue it is %+v", got)
	}
	f.cloud.Set(func(s *standin.Settings) { s.Full = false })
	if got := f.Record(instance.Ref); got.State != providers.Running || got.StartedAt.UnixMicro() != f.cloud.Sandboxes()[0].Started.UnixMicro() {
		t.Errorf("then it is %+v", got)
	}
}

func TestEachEndIsToldApartThoughItsExitCodeIsZero(t *testing.T) {
	f := newParallelFixture(t)
	for how, want := range map[pb.GenericResult_GenericStatus]struct {
		cause   providers.Cause
		message string
	}{
		pb.GenericResult_GENERIC_STATUS_FAILURE:                 {providers.CauseExit, "no exit code"},
		pb.GenericResult_GENERIC_STATUS_INIT_FAILURE:            {providers.CauseStartError, "could not start"},
		pb.GenericResult_GENERIC_STATUS_TIMEOUT:                 {providers.CauseTimeout, "24 hours"},
		pb.GenericResult_GENERIC_STATUS_TERMINATED:              {providers.CauseTerminated, ""},
		pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE:        {providers.CausePreempted, "preempted"},
		pb.GenericResult_GENERIC_STATUS_MEMORY_MANAGER_EVICTION: {providers.CauseEvicted, "memory request"},
		pb.GenericResult_GENERIC_STATUS_IDLE_TIMEOUT:            {"", "IDLE_TIMEOUT"},
	} {
		ref := f.Start(idle())
		f.cloud.End(ref.ID, how)
		all := f.cloud.Sandboxes()
		got := f.Record(ref)
		if got.State != providers.Ended || got.Cause != want.cause || got.ExitCode != nil || !strings.Contains(got.Message, want.message) ||
			got.EndedAt.UnixMicro() != all[len(all)-1].Finished.UnixMicro() {
			t.Errorf("%s gave %+v", how, got)
		}
	}
}

func TestModalEnforcesTheLifetime(t *testing.T) {
	f := newParallelFixture(t)
	workload := idle()
	workload.Lifetime = time.Second
	ref := f.Start(workload)
	f.Until(func() bool { return f.Record(ref).State == providers.Ended })
	if got := f.Record(ref); got.Cause != providers.CauseTimeout || strings.Contains(got.Message, "24 hours") {
		t.Errorf("got %+v", got)
	}
}

func TestListCallsGrowByThePage(t *testing.T) {
	f := newParallelFixture(t)
	workload := idle()
	workload.PublicPorts = []int32{80, 8000}
	f.cloud.Set(func(s *standin.Settings) { s.PageSize = 3 })
	for range 7 {
		f.Start(workload)
	}
	_, err := f.List(t.Context(), "ours")
	f.OK(err)
	before := f.cloud.Calls("")
	list, err := f.List(t.Context(), "ours")
	// The install's App and the shared one, three pages, and the empty one.
	if calls := f.cloud.Calls("") - before; err != nil || len(list) != 7 || calls != 6 {
		t.Fatalf("%d calls listed %d: %v", calls, len(list), err)
	}
	if want := "https://p80.modal.invalid,https://p8000.modal.invalid"; list[0].Endpoint != want {
		t.Errorf("the endpoint is %q", list[0].Endpoint)
	}

	f.cloud.Fail("SandboxList", standin.Fault{}, standin.Fault{Err: standin.Throttled(time.Minute)})
	if list, err := f.List(t.Context(), "ours"); err == nil || list != nil {
		t.Errorf("a list that failed on its second page gave %d, %v", len(list), err)
	}
}

func TestALostReplyIsUnknownAndIsNeverSentAgain(t *testing.T) {
	f := newFixture(t)
	ref := conformance.NewRef()
	f.cloud.Fail("SandboxCreate", standin.Fault{Err: status.Error(codes.Unavailable, "reset"), After: true})
	_, err := f.Launch(t.Context(), ref, providers.Workload{Image: "busybox", Command: []string{"true"}})
	if _, refused := errors.AsType[*providers.Refusal](err); err == nil || refused || f.cloud.Calls("SandboxCreate") != 1 {
		t.Fatalf("%d creates gave %v", f.cloud.Calls("SandboxCreate"), err)
	}
	f.Provider = f.open(clock.RealClock{})
	f.Until(func() bool { return f.Record(ref).Cause == providers.CauseExit })
}

func TestANameClashAdoptsTheSandbox(t *testing.T) {
	f := newFixture(t)
	ref := f.Start(idle())
	// The search before the create finds nothing.
	f.cloud.Fail("SandboxList", standin.Fault{Err: status.Error(codes.NotFound, "App not found")})
	again, err := f.Launch(t.Context(), providers.Ref{Install: ref.Install, Claim: ref.Claim}, idle())
	if err != nil || again.Ref != ref || f.cloud.Calls("SandboxCreate") != 2 {
		t.Errorf("got %+v, %v", again, err)
	}
}

func TestThrottlingIsThrottling(t *testing.T) {
	f := newFixture(t)
	f.cloud.Fail("SandboxCreate", standin.Fault{Err: standin.Throttled(7 * time.Second)})
	_, err := f.Launch(t.Context(), conformance.NewRef(), idle())
	if refusal, _ := errors.AsType[*providers.Refusal](err); refusal == nil || refusal.Kind != providers.Throttled || refusal.RetryAfter != 7*time.Second {
		t.Errorf("got %#v", err)
	}
}

func TestCreatesArePaced(t *testing.T) {
	f := newFixture(t)
	now := clocktesting.NewFakeClock(time.Now())
	f.Provider = f.open(now)
	f.cloud.Set(func(s *standin.Settings) { s.CreatesPerSecond = 100 })
	f.Start(idle())
	results := make(chan error)
	for range 21 {
		go func() { _, err := f.Launch(t.Context(), conformance.NewRef(), idle()); results <- err }()
	}
	// Twenty fit in the next five seconds.
	f.Refused(<-results, providers.Throttled, "other launches are ahead")
	f.Until(func() bool { return now.Waiters() == 20 })
	for second := range 5 {
		now.Step(time.Second)
		for range 4 {
			f.OK(<-results)
		}
		if got := f.cloud.Calls("SandboxCreate"); got != 5+4*second {
			t.Errorf("%d creates after %d s", got, second+1)
		}
	}
}

func TestASlowImageImportGoesOnBetweenLaunches(t *testing.T) {
	f := newFixture(t)
	now := clocktesting.NewFakeClock(time.Now())
	workload := providers.Workload{Image: "busybox"}
	f.Provider = f.open(now)
	f.cloud.Set(func(s *standin.Settings) { s.Importing = true })
	result := make(chan error)
	go func() { _, err := f.Launch(t.Context(), conformance.NewRef(), workload); result <- err }()
	f.Until(now.HasWaiters)
	now.Step(time.Minute)
	f.Refused(<-result, providers.Throttled, "still importing")
	f.cloud.Set(func(s *standin.Settings) { s.Importing = false })
	f.Start(workload)
	if got := f.cloud.Calls("ImageGetOrCreate"); got != 1 {
		t.Errorf("the image was imported %d times", got)
	}
}

func TestASandboxThatNoListShowsIsAskedForByID(t *testing.T) {
	f := newFixture(t)
	ref := f.Start(idle())
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	if got := f.Record(ref); got.State == providers.Ended {
		t.Errorf("while the list lags it is %+v", got)
	}
	f.cloud.StopApp()
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = false })
	if got := f.Record(ref); got.Cause != providers.CauseTerminated {
		t.Errorf("after the App was stopped it is %+v", got)
	}
}

func TestCredentialsAreReadAgainAndBadOnesSaySo(t *testing.T) {
	f := newFixture(t)
	for _, tc := range []struct {
		secret map[string][]byte
		want   string
	}{
		{nil, "there are no Modal credentials"},
		{map[string][]byte{"token": []byte("x")}, "needs the keys MODAL_TOKEN_ID and MODAL_TOKEN_SECRET"},
		{token("wrong"), "Modal refused the credentials"},
	} {
		f.secret = tc.secret
		_, err := f.List(t.Context(), "ours")
		f.Refused(err, providers.Unauthorized, tc.want)
		_, err = f.Launch(t.Context(), conformance.NewRef(), idle())
		f.Refused(err, providers.Unauthorized, tc.want)
	}
	f.secret = token(standin.TokenSecret)
	ref := f.Start(idle())

	f.secret = nil
	t.Setenv("MODAL_TOKEN_ID", standin.TokenID)
	t.Setenv("MODAL_TOKEN_SECRET", standin.TokenSecret)
	if list, err := f.List(t.Context(), "ours"); err != nil || len(list) != 1 || list[0].Ref != ref {
		t.Errorf("with the SDK's variables the list is %+v, %v", list, err)
	}
}

func TestCredentialsForAnotherWorkspaceDoNotMakeASandboxGone(t *testing.T) {
	f := newFixture(t)
	ref := f.Start(idle())
	if _, err := newFixture(t).Get(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "put the old ones back") {
		t.Errorf("got %v", err)
	}
}

func TestAnEndWithNoTaskOrNoTimesIsStillAnEnd(t *testing.T) {
	f := newFixture(t)
	ran := f.Start(idle())
	f.cloud.Set(func(s *standin.Settings) {
		s.Full = true
		s.NoTask = true
	})
	queued := f.Start(idle())
	f.OK(f.Terminate(t.Context(), queued, 0))
	if got := f.Record(queued); got.State != providers.Ended || got.Ran {
		t.Errorf("ended in the queue, it is %+v", got)
	}
	f.cloud.End(ran.ID, pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE)
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	if got := f.Record(ran); got.State != providers.Ended || !got.Ran || !got.EndedAt.IsZero() {
		t.Errorf("preempted and unlisted, it is %+v", got)
	}
}

func TestASandboxEndedWhileUnlistedIsNotTakenForOneThatNeverStarted(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	ref := f.Start(idle())
	f.OK(f.Terminate(t.Context(), ref, 0))
	if got, err := f.Get(t.Context(), ref); !errors.Is(err, providers.ErrNotFound) {
		t.Errorf("unlisted, it is %+v, %v", got, err)
	}
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = false })
	if got := f.Record(ref); got.State != providers.Ended || got.StartedAt.IsZero() || got.EndedAt.IsZero() {
		t.Errorf("listed, it is %+v", got)
	}
}
