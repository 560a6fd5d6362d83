package modal_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

func TestEachInstallHasAnAppAndSoABillOfItsOwn(t *testing.T) {
	f := newFixture(t)
	workload := idle()
	workload.Shape.Accelerator = catalog.Accelerator{Type: "H100", Count: 8}
	workload.AcceleratorID = "H100"
	f.Start(workload)
	theirs := conformance.NewRef()
	theirs.Install = "theirs"
	_, err := f.Launch(t.Context(), theirs, workload)
	f.OK(err)
	all, err := f.List(t.Context(), "")
	if err != nil || len(all) != 2 {
		t.Errorf("every install has %+v, %v", all, err)
	}
	f.cloud.StopApp()

	lines, err := f.ReadBill(20)
	f.OK(err)
	ours := slices.DeleteFunc(slices.Clone(lines), func(line bills.Line) bool { return line.Install != "ours" })
	sandbox := f.cloud.Sandboxes()[0]
	want := 8 * 0.001097 * sandbox.Finished.Sub(sandbox.Started).Seconds()
	got := conformance.Billed(ours, "", bills.App)
	if sandbox.AppName() != "nebula-ours" || len(ours) == len(lines) || math.Abs(got-want) > 1e-7 {
		t.Errorf("the GPUs of %s cost %v, not %v, in %+v", sandbox.AppName(), got, want, lines)
	}
}

func TestASandboxThatHasEndedHasItsMeanUseIfModalTellsIt(t *testing.T) {
	f := newFixture(t)
	ref := f.Start(idle())
	f.cloud.SetUse(f.cloud.Sandboxes()[0].ID, standin.Use{Cores: 4, GiB: 32})
	f.OK(f.Terminate(t.Context(), ref, 0))

	f.cloud.Fail("SandboxGetResourceUsage", standin.Fault{Err: status.Error(codes.PermissionDenied, "not on this plan")})
	if unmetered := f.Record(ref); unmetered.State != providers.Ended || unmetered.Used != (catalog.Shape{}) {
		t.Errorf("with no answer it is %+v", unmetered)
	}
	used := f.Record(ref).Used
	if cpus, gib := float64(used.CPUMillis)/1000, float64(used.MemoryBytes)/(1<<30); math.Abs(cpus-8) > 0.1 || math.Abs(gib-32) > 0.4 {
		t.Errorf("it used %v", used)
	}
}

func TestABillThatCannotBeRead(t *testing.T) {
	f := newFixture(t)
	f.Start(idle())
	f.cloud.Fail("WorkspaceBillingReport", standin.Fault{Err: status.Error(codes.Unavailable, "reset"), After: true})
	if _, err := f.ReadBill(1); err == nil {
		t.Error("a stream that broke passed for a whole one")
	}

	f.cloud.Set(func(s *standin.Settings) { s.StarterPlan = true })
	_, err := f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "the Team or the Enterprise plan")
	f.Start(idle())
}

// inSharedApp leaves what has been launched in the App of the first release, and starts a new manager.
func (f *fixture) inSharedApp() {
	f.cloud.RenameApps("nebula")
	f.Provider = f.open(clock.RealClock{})
}

func TestSandboxesInTheSharedAppAreListedFoundAndNeverDoubled(t *testing.T) {
	f := newFixture(t)
	unanswered := f.loseReply(idle())
	f.inSharedApp()
	again, err := f.Launch(t.Context(), unanswered, idle())
	if err != nil || again.ID != f.cloud.Sandboxes()[0].ID {
		t.Fatalf("a second launch gave %+v, %v", again, err)
	}

	f.Start(idle())
	if name := f.cloud.Sandboxes()[1].AppName(); name != "nebula-ours" {
		t.Errorf("a new sandbox is in the App %s", name)
	}
	f.Provider = f.open(clock.RealClock{})
	for _, install := range []string{"ours", ""} {
		if listed, err := f.List(t.Context(), install); err != nil || len(listed) != 2 {
			t.Errorf("the list of %q has %+v, %v", install, listed, err)
		}
	}
	f.OK(f.Terminate(t.Context(), unanswered, 0))
	if got := f.Record(unanswered); got.State != providers.Ended {
		t.Errorf("the old one is %+v", got)
	}
}

func TestAStopOfTheSharedAppCastsDoubtOnlyOnEarlierLaunches(t *testing.T) {
	f := newFixture(t)
	early := time.Now()
	old := f.loseReply(idle())
	f.inSharedApp()
	f.Start(idle())
	late := time.Now()
	failed := f.failCreate()

	f.cloud.StopAppNamed("nebula")
	f.cloud.Set(func(s *standin.Settings) { s.StoppedApps = standin.Forgotten })
	if !f.mayHaveRun(old, early) || f.mayHaveRun(failed, late) {
		t.Errorf("the old launch may have run: %t, and the new one: %t", f.mayHaveRun(old, early), f.mayHaveRun(failed, late))
	}
}
