package runpod_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/runpod"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

type fixture struct {
	conformance.Fixture
	cloud   *standin.Server
	secret  map[string][]byte
	program providers.AgentProgram
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Fixture: conformance.Fixture{T: t}, cloud: standin.Start(t)}
	f.secret = map[string][]byte{"RUNPOD_API_URL": []byte(f.cloud.Env()["RUNPOD_API_URL"]), "RUNPOD_API_KEY": []byte(standin.Key + "\n")}
	f.Provider = f.open(clock.RealClock{})
	return f
}

func (f *fixture) open(clock clock.Clock) providers.Provider {
	return runpod.New(func(context.Context) (map[string][]byte, error) { return f.secret, nil }, f.program, clock)
}

func (f *fixture) last() standin.Pod { return f.cloud.Pods()[len(f.cloud.Pods())-1] }

// file returns a file in the folder of the last pod, or nothing if there is no such file yet.
func (f *fixture) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.last().Dir, name))
	return string(text)
}

func (f *fixture) touch(name string) {
	f.OK(os.WriteFile(filepath.Join(f.last().Dir, name), nil, 0o600))
}

// listed returns a claim's record in the list, which is all that the manager reads of a pod that it does not doubt.
func (f *fixture) listed(ref providers.Ref) providers.Instance {
	f.Helper()
	list, err := f.List(f.Context(), ref.Install)
	f.OK(err)
	at := slices.IndexFunc(list, func(instance providers.Instance) bool { return instance.Claim == ref.Claim })
	if at < 0 {
		f.Fatal("the list has only", list)
	}
	return list[at]
}

// awaitListed returns the first listed record that meets a condition.
func (f *fixture) awaitListed(ref providers.Ref, done func(providers.Instance) bool) providers.Instance {
	f.Helper()
	var instance providers.Instance
	f.Until(func() bool {
		instance = f.listed(ref)
		return done(instance)
	})
	return instance
}

func exited(instance providers.Instance) bool { return instance.State == providers.Exited }

func started(instance providers.Instance) bool { return !instance.Starting }

func script(text string) providers.Workload {
	return providers.Workload{
		Image: "busybox", Command: []string{"sh", "-c", text},
		AcceleratorID: "NVIDIA H100 80GB HBM3", Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 2}},
	}
}

const (
	idle      = "exec sleep 600"
	logsRoute = "GET /pods/{id}/logs"
)

// The live suite is the conformance suite under a spending cap.
func TestConformance(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	conformance.Capped(t, "A40", conformance.Subject{Reopen: func() providers.Provider { return f.open(clock.RealClock{}) }, Agent: true})
	if at := slices.IndexFunc(f.cloud.Pods(), func(pod standin.Pod) bool { return pod.Deleted.IsZero() || pod.Starts != 1 }); at >= 0 {
		t.Errorf("it left %+v", f.cloud.Pods()[at])
	}
}

func TestThePodIsWhatTheWorkloadAsksFor(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.Prices["NVIDIA H100 80GB HBM3"] = 2.69 })
	f.secret["NEBULA_RUNPOD_DISK_GB"] = []byte("80")
	w := script(idle)
	w.Image = "busybox@sha256:" + strings.Repeat("ab", 32)
	w.MinCUDAVersion = "12.8"
	w.Region = "eu"
	w.PublicPorts = []int32{80, 8000}
	w.Shape.CPUMillis = 8001
	w.Shape.MemoryBytes = 64 << 30
	w.Registry = &providers.RegistryLogin{Username: "ada", Password: "open sesame"}
	f.cloud.Fail("POST /pods", standin.Fault{Status: http.StatusTooManyRequests})
	ref := conformance.NewRef()
	_, err := f.Launch(t.Context(), ref, w)
	f.Refused(err, providers.Throttled, "429")
	instance, err := f.Launch(t.Context(), ref, w)
	f.OK(err)

	r := f.last().Request
	logins := f.cloud.Registries()
	got := fmt.Sprint(r.Cloud, r.DataCenterIDs, r.Ports, r.GPU, r.Disk, len(logins), r.Registry == logins[0].ID, " ", logins[0].Password, instance.Rate)
	if want := "SECURE[EU-RO-1 EUR-IS-1] [80/http 8000/http] {NVIDIA H100 80GB HBM3 2 5 35 12.8} 80 1 true open sesame5.38"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if r.Image != w.Image {
		t.Errorf("the image is %s", r.Image)
	}
	if want := fmt.Sprintf("https://%s-80.proxy.runpod.net,https://%[1]s-8000.proxy.runpod.net", instance.ID); f.Record(ref).Endpoint != want {
		t.Errorf("the endpoint is %s", f.Record(ref).Endpoint)
	}

	keeper := f.Provider.(providers.Keeper)
	if kept, err := keeper.Kept(t.Context(), "ours"); len(kept) != 1 || kept[0].Claim != ref.Claim {
		t.Errorf("it keeps %v, %v", kept, err)
	}
	f.Refused(keeper.Forget(t.Context(), ref), providers.Throttled, "a pod uses")
	f.OK(errors.Join(f.Terminate(t.Context(), ref, 0), keeper.Forget(t.Context(), ref)))
	if logins := f.cloud.Registries(); len(logins) > 0 {
		t.Error("it left", logins)
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	f := newFixture(t)
	launch := func(change func(*providers.Workload)) error {
		w := script(idle)
		change(&w)
		_, err := f.Launch(t.Context(), conformance.NewRef(), w)
		return err
	}
	for status, kind := range map[int]providers.RefusalKind{400: providers.BadWorkload, 401: providers.Unauthorized, 402: providers.NoBalance, 403: providers.NoCapacity, 422: providers.BadWorkload} {
		f.cloud.Fail("POST /pods", standin.Fault{Status: status, Detail: "as it says"})
		f.Refused(launch(func(*providers.Workload) {}), kind, "as it says")
	}
	f.cloud.Fail("POST /pods", standin.Fault{Status: http.StatusForbidden, Detail: "this API key does not grant pods:write"})
	f.Refused(launch(func(*providers.Workload) {}), providers.Unauthorized, "pods:write")
	f.cloud.Set(func(s *standin.Settings) { s.RestrictedGPU = "NVIDIA A40" })
	f.Refused(launch(func(w *providers.Workload) { w.AcceleratorID = "NVIDIA A40" }), providers.NoCapacity, "access denied")
	env := func(name, value string) func(*providers.Workload) {
		return func(w *providers.Workload) { w.Env = []providers.EnvVar{{Name: name, Value: value}} }
	}
	f.Refused(launch(env("a.b", "")), providers.BadWorkload, "env a.b")
	f.Refused(launch(env("A", "{{ RUNPOD_SECRET_theirs }}")), providers.BadWorkload, "env A")
	f.Refused(launch(env("A", strings.Repeat("x", 200_000))), providers.BadWorkload, "413")
	f.Refused(launch(func(w *providers.Workload) { w.Env = make([]providers.EnvVar, 51) }), providers.BadWorkload, "takes 50")
	f.Refused(launch(func(w *providers.Workload) { w.Region = "eu-west-1" }), providers.NoCapacity, "no data centre in eu-west-1")
	f.cloud.Set(func(s *standin.Settings) { s.SoldOut = true })
	f.Refused(launch(func(*providers.Workload) {}), providers.NoCapacity, "no longer any instances")
	if pods := f.cloud.Pods(); len(pods) > 0 {
		t.Error("a refusal made", pods)
	}
}

func TestAPodThatWasMadeBehindAnErrorIsFoundAndHasNoTwin(t *testing.T) {
	f := newFixture(t)
	for i, status := range []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusFound, 0} {
		f.cloud.Fail("POST /pods", standin.Fault{Status: status, After: true})
		ref := conformance.NewRef()
		_, err := f.Launch(t.Context(), ref, script(idle))
		f.Unknown(err)
		if f.Record(ref).ID != f.last().ID || len(f.cloud.Pods()) != i+1 {
			t.Errorf("after %d there are %+v", status, f.cloud.Pods())
		}
	}
}

func TestRetryAfterHoldsEveryCall(t *testing.T) {
	f := newFixture(t)
	now := clocktesting.NewFakeClock(time.Now())
	f.Provider = f.open(now)
	f.cloud.Fail("POST /pods", standin.Fault{Status: http.StatusTooManyRequests, RetryAfter: "7"})
	_, err := f.Launch(t.Context(), conformance.NewRef(), script(idle))
	if refusal, _ := errors.AsType[*providers.Refusal](err); refusal == nil || refusal.RetryAfter != 7*time.Second {
		t.Fatal(err)
	}
	now.Step(6 * time.Second)
	_, err = f.List(t.Context(), "ours")
	f.Refused(err, providers.Throttled, "pause")
	if f.cloud.Calls("GET /pods") > 0 {
		t.Error("it asked too early")
	}
	now.Step(time.Second)
	_, err = f.List(t.Context(), "ours")
	f.OK(err)
}

func TestAListIsWholeOrAnErrorAndCostsACallAPage(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.PageSize = 2 })
	for range 5 {
		f.Await(f.Start(script(idle)), providers.Running)
	}
	before := f.cloud.Calls("")
	if list, err := f.List(t.Context(), "ours"); len(list) != 5 || f.cloud.Calls("")-before != 3 {
		t.Errorf("%d calls gave %v, %v", f.cloud.Calls("")-before, list, err)
	}
	for _, status := range []int{http.StatusInternalServerError, http.StatusNotFound, http.StatusOK} {
		f.cloud.Fail("GET /pods", standin.Fault{Status: status})
		_, err := f.Get(t.Context(), conformance.NewRef())
		f.Unknown(err)
	}
}

func TestTheCommandRunsOnceWhateverRunPodRestarts(t *testing.T) {
	f := newFixture(t)
	for _, tc := range []struct {
		script string
		cause  providers.Cause
		code   *int32
	}{{idle, providers.CausePreempted, nil}, {"printf unfinished; exit 7", providers.CauseExit, new(int32(7))}} {
		ref := f.Start(script("echo ran; " + tc.script))
		f.Until(func() bool { return strings.HasPrefix(f.Output(ref), "ran\n") })
		if tc.code != nil {
			f.Await(ref, providers.Exited)
		}
		f.cloud.Disturb(ref.ID, "RUNNING")
		f.Until(func() bool { return f.last().Starts == 2 })
		f.Provider = f.open(clock.RealClock{})
		instance := f.Await(ref, providers.Exited)
		output := f.Output(ref)
		if instance.Cause != tc.cause || !cmp.Equal(instance.ExitCode, tc.code) || strings.TrimSuffix(output, "unfinished\n") != "ran\n" {
			t.Errorf("%s ended as %+v, with %q", tc.script, instance, output)
		}
	}
}

func TestEndsThatAreNoExit(t *testing.T) {
	f := newFixture(t)
	ends := func(ref providers.Ref, cause providers.Cause, text string) {
		t.Helper()
		if i := f.Await(ref, providers.Exited); i.Cause != cause || !strings.Contains(i.Message, text) || i.ExitCode != nil || i.Starting {
			t.Errorf("got %+v, want %q with %q", i, cause, text)
		}
	}
	w := script(idle)
	stopped := f.Start(w)
	f.cloud.Disturb(stopped.ID, "EXITED")
	ends(stopped, "", "stopped at RunPod")
	w.Lifetime = time.Second
	ends(f.Start(w), providers.CauseTimeout, "lifetime")
	w.Command = []string{"no-such-program"}
	ends(f.Start(w), providers.CauseStartError, "no such command")
	w.Image = "distroless"
	ends(f.Start(w), providers.CauseStartError, "no /bin/sh")
	w.Image = "arm64"
	ends(f.Start(w), providers.CauseStartError, "runs on amd64")
}

func TestAPodThatNobodyDeletesStopsItself(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"pod stop", "stop pod"} {
		t.Run(command, func(t *testing.T) {
			f := newFixture(t)
			f.cloud.Set(func(s *standin.Settings) {
				s.Hurried = true
				s.OldRunpodctl = command == "stop pod"
			})
			ref := f.Start(script("true"))
			f.Until(func() bool { return f.file("runpodctl") == command+" "+ref.ID+"\n" })
			f.cloud.Disturb(ref.ID, "EXITED")
			f.cloud.Fail(logsRoute, standin.Fault{Status: http.StatusBadGateway})
			f.Provider = f.open(clock.RealClock{})
			if instance := f.Await(ref, providers.Exited); instance.ExitCode == nil || *instance.ExitCode != 0 || !instance.Unsure {
				t.Errorf("its record is %+v", instance)
			}
		})
	}
}

func TestTheLastRecordHasTheResultOfAPodWhoseDeletionGotNoAnswer(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.LogsStall = true })
	ref := f.Start(script("exit 4"))
	f.Until(func() bool { return strings.HasPrefix(f.file("volume/state"), "exit") })
	f.cloud.Fail("DELETE /pods/{id}", standin.Fault{After: true})
	f.Unknown(f.Terminate(t.Context(), ref, 0))
	f.OK(f.Terminate(t.Context(), ref, 0))
	if i := f.Record(ref); i.State != providers.Ended || i.ExitCode == nil || *i.ExitCode != 4 || !i.EndedAt.IsZero() || i.Starting {
		t.Errorf("its record is %+v", i)
	}
}

func TestAPodWhoseNameLacksThePodsUIDIsStillOurs(t *testing.T) {
	f := newFixture(t)
	ref := conformance.NewRef()
	unnamed := ref
	unnamed.Pod = ""
	_, err := f.Launch(t.Context(), unnamed, script(idle))
	f.OK(err)
	if name := f.last().Request.Name; name != "nebula_ours_"+string(ref.Claim) {
		t.Fatal("its name is", name)
	}

	f.Provider = f.open(clock.RealClock{})
	if listed := f.listed(ref); listed.ID != f.last().ID || f.Record(ref).ID != listed.ID {
		t.Errorf("it is listed as %+v", listed)
	}
	f.OK(f.Terminate(t.Context(), ref, 0))
	if f.last().Deleted.IsZero() {
		t.Error("it was not deleted")
	}
}

func TestANameThatWouldBeTooLongLeavesOutThePodsUID(t *testing.T) {
	f := newFixture(t)
	ref := conformance.NewRef()
	ref.Install = strings.Repeat("i", 140)
	_, err := f.Launch(t.Context(), ref, script(idle))
	f.OK(err)
	if listed := f.listed(ref); listed.ID != f.last().ID || listed.Pod != "" {
		t.Errorf("it is listed as %+v", listed)
	}
}

func TestKeysAndSettings(t *testing.T) {
	f := newFixture(t)
	ref := f.Start(script(idle))
	for key, cause := range map[string]string{"RUNPOD_API_KEY": "invalid API key", "NEBULA_RUNPOD_DISK_GB": "whole number", "RUNPOD_KEY": "has the key RUNPOD_KEY"} {
		old, had := f.secret[key]
		f.secret[key] = []byte("wrong")
		_, err := f.List(t.Context(), "ours")
		f.Refused(err, providers.Unauthorized, cause)
		f.Await(ref, providers.Running)
		f.secret[key] = old
		if !had {
			delete(f.secret, key)
		}
	}
	f.OK(f.Terminate(t.Context(), ref, 0))
	f.cloud.Set(func(s *standin.Settings) { s.Account = "user_2" })
	_, err := f.open(clock.RealClock{}).Get(t.Context(), ref)
	f.Unknown(err)
}

func TestPrices(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) {
		s.Prices = map[string]float64{"a": 0.1 + 0.2, "community only": 0, "not ours": 1}
	})
	quotes, err := f.Provider.(providers.Pricer).Prices(t.Context(), []string{"a", "community only", "gone"})
	if want := []catalog.Quote{{AcceleratorID: "a", CapacityType: v1alpha1.OnDemand, Rate: 300_000_000}}; !slices.Equal(quotes, want) {
		t.Error(quotes, err)
	}
}
