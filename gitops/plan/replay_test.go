package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
)

// ec2 is a provider of that name, with the extras of its settings.
type ec2 struct {
	providers.Provider
	extras catalog.Extras
}

func (ec2) Name() string { return "aws" }

func (p ec2) Extras() catalog.Extras { return p.extras }

func TestAReplayCountsWhatWouldBeBought(t *testing.T) {
	run := accrual.Run{Pool: "pool", Provider: "aws", Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "A100", Count: 1}}}
	for want, tc := range map[string]struct {
		extras catalog.Extras
		gpus   int32
		// ranWithGB is the size of the run's own disk.
		ranWithGB int32
	}{
		"21.9848642": {gpus: 8},
		"22.957641":  {gpus: 8, extras: catalog.Extras{DiskGB: 9000}, ranWithGB: 2000},
		"22.179864":  {gpus: 8, ranWithGB: 2000},
		"":           {gpus: 7},
	} {
		pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{
			Providers:     []v1alpha1.PoolProvider{{Name: "aws"}},
			CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
			Limits:        v1alpha1.Limits{UsageLimits: v1alpha1.UsageLimits{GPUs: &tc.gpus}},
		}}
		run.Disk.Quantity = tc.ranWithGB
		planner := Planner{Providers: []providers.Provider{ec2{Provider: fake.New(clock.RealClock{}), extras: tc.extras}}}
		placement := planner.policy(map[string]*v1alpha1.NodePool{"pool": pool}, nil, catalog.New()).Place(run)
		if placement.Rate.String() != want {
			t.Errorf("%+v: got %+v, want the rate %q", tc, placement, want)
		}
	}
}

func TestAVolumeIsNeitherReplayedNorARunningPod(t *testing.T) {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	now := time.Date(2026, 12, 22, 0, 0, 0, 0, time.UTC)
	volume := &corev1.PersistentVolume{}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	pv.SetBooking(volume, pv.Booking{Key: "key", Since: now.Add(-3 * time.Hour), Pool: "pool", SizeGB: 1000, USDPerGBHour: "0.001"})
	if err := ledger.BookVolume(t.Context(), volume, now); err != nil {
		t.Fatal(err)
	}

	pools := map[string]*v1alpha1.NodePool{"pool": {Spec: v1alpha1.NodePoolSpec{
		Providers:     []v1alpha1.PoolProvider{{Name: "aws"}},
		CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
	}}}
	policy := Planner{}.policy(pools, nil, catalog.New())
	replayer := newReplayer(policy, policy, now)
	err = ledger.Read(t.Context(), func(view accrual.View) error {
		budgeted := scopes.Policy{Selector: v1alpha1.BudgetSelector{Pools: []string{"pool"}}, Budget: &v1alpha1.Allowance{Period: v1alpha1.Weekly}}
		found, err := readSpend(view, []scopes.Policy{budgeted}, now)
		if running := found.runningUnder(budgeted); len(running) > 0 || err != nil {
			t.Errorf("the pool runs %+v, with the error %v", running, err)
		}
		if spent := found.in(budgeted, lastWeek(now)); spent != 3*catalog.Dollar {
			t.Errorf("the pool has spent %s", spent)
		}
		return replayer.read(view)
	})
	if err != nil || replayer.sums.Runs+replayer.unpriced > 0 || !replayer.hasVolumes {
		t.Errorf("the replay is %+v, with the error %v", replayer, err)
	}
}
