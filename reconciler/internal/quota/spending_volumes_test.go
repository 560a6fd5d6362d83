package quota

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// volume returns one of the pool's that costs $1 an hour from now on.
func (f *fixture) volume() *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	pv.SetBooking(volume, pv.Booking{Key: "key", Since: f.clock.Now(), Pool: f.policy.Scope.Name, SizeGB: 1000, USDPerGBHour: "0.001"})
	return volume
}

// accrue is an accrual pass that finds the volume.
func (f *fixture) accrue(volume *corev1.PersistentVolume) {
	f.Helper()
	if err := f.ledger.BookVolume(f.Context(), volume, f.clock.Now()); err != nil {
		f.Fatal(err)
	}
	f.readLedger()
}

func (f *fixture) status() BudgetStatus { return f.tracker.spending.status(f.policy, f.clock.Now()) }

func TestVolumesAloneSpendABudget(t *testing.T) {
	f := newFixture(t)
	f.policy.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(10), Period: v1alpha1.Weekly, OnExhausted: v1alpha1.Terminate}
	controller := &Controller{Tracker: f.tracker}
	volume := f.volume()
	f.clock.Step(2 * time.Hour)
	f.accrue(volume)

	if wait := controller.nextCheck(f.status(), f.clock.Now()); wait.Round(time.Second) != 6*time.Hour {
		t.Errorf("80%% is spent in %s", wait)
	}
	f.clock.Step(8 * time.Hour)
	if verdict := f.tracker.Verdict(f.policy); verdict.Reason != v1alpha1.BudgetExhaustedReason || verdict.Terminate {
		t.Errorf("before the ledger confirms the spend: %+v", verdict)
	}
	f.accrue(volume)
	if status := f.status(); status.Spent != 10*catalog.Dollar || !status.terminates() {
		t.Errorf("once it has: %+v", status)
	}
	if wait := controller.nextCheck(f.status(), f.clock.Now()); wait != f.status().Period.To.Sub(f.clock.Now()) {
		t.Errorf("with nothing to terminate, the next check is in %s", wait)
	}

	// The next week begins before the next pass.
	f.clock.SetTime(f.status().Period.To.Add(3 * time.Hour))
	f.readLedger()
	if status := f.status(); status.Spent != 3*catalog.Dollar || !status.Known() {
		t.Errorf("in the next week: %+v", status)
	}
}

func TestAVolumeBurnsWithNoBudgetAndTakesNothingFromTheLimits(t *testing.T) {
	f := newFixture(t)
	limit := intstr.FromInt32(4)
	f.policy.Limits.USDPerHour = &limit
	volume := f.volume()
	f.accrue(volume)

	if used := f.tracker.Used(f.policy, ""); used != (ranking.Usage{}) {
		t.Errorf("the volume uses %+v", used)
	}
	f.start(f.gets(f.pod("train"), 1, "4"))
	if burn := f.status().TotalBurn().String(); burn != "5" {
		t.Errorf("the burn rate is %s", burn)
	}

	if err := f.ledger.EndVolume(f.Context(), volume, f.clock.Now()); err != nil {
		t.Fatal(err)
	}
	f.accrue(volume)
	if burn := f.status().TotalBurn().String(); burn != "4" {
		t.Errorf("once the volume has ended, the burn rate is %s", burn)
	}
}
