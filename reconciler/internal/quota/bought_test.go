package quota

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
)

func dollars(amount catalog.Money) catalog.Rate { return catalog.Rate(amount * catalog.Dollar) }

func TestALaunchPaysMoreThanItsQuoteOnlyIfThereIsRoom(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.USDPerHour = new(intstr.FromInt32(10))
	first := f.gets(f.pod("first"), 1, "2")
	second := f.gets(f.pod("second"), 1, "2")
	approve := func(claim *v1alpha1.NodeClaim, amount catalog.Money) error {
		return f.tracker.Approval(claim, f.policiesOf(claim))(dollars(amount), catalog.Extras{})
	}

	if err := approve(first, 7); err != nil {
		t.Fatal(err)
	}
	// The cache shows the claim while its launch is still out.
	f.tracker.Observe(first, false)
	const want = "OverLimit: it costs $4 an hour, not the catalog's $2, and there is no room under the pool's limits.usdPerHour of 10"
	if err := approve(second, 4); !providers.Refused(err, providers.OverLimit) || err.Error() != want {
		t.Errorf("the second launch got %v", err)
	}
	if err := approve(second, 3); err != nil {
		t.Error(err)
	}

	first.Status.InstanceID = "i-1"
	first.Status.PriceUSDPerHour = "5"
	f.start(first)
	if used := f.tracker.Used(f.policy, ""); used.Rate != dollars(8) {
		t.Errorf("once the price is known, $%s are reserved, want 5 and 3", used.Rate)
	}
}

func TestALoweredLimitHoldsNoLaunchAtItsQuote(t *testing.T) {
	f := newFixture(t)
	claim := f.gets(f.pod("train"), 1, "2")
	if f.tracker.Approval(claim, f.policiesOf(claim)) != nil {
		t.Error("a pool with no limit asks for approval")
	}
	f.policy.Limits.USDPerHour = new(intstr.FromInt32(1))
	if err := f.tracker.Approval(claim, f.policiesOf(claim))(0, catalog.Extras{}); err != nil {
		t.Error(err)
	}
}

func TestARetryWithAnOfferThatHasNoRoomIsNotReserved(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.USDPerHour = new(intstr.FromInt32(10))
	pod := f.pod("train")
	f.gets(pod, 1, "2")
	f.gets(f.pod("other"), 1, "5")
	f.tracker.Join(pod, accrual.Owner{Pool: f.policy.Scope.Name})
	if verdict, _ := f.reserve(f.claim(pod, 1, "8")); verdict.Reason != LimitReached {
		t.Errorf("the retry got %+v", verdict)
	}
}

func TestEveryGPUOfAMachineIsReserved(t *testing.T) {
	f := newFixture(t)
	claim := f.claim(f.pod("train"), 1, "22")
	claim.Spec.GPUs = 8
	f.start(claim)
	oneOfFour := catalog.Shape{Accelerator: catalog.Accelerator{Type: "L4", Count: 1}}
	f.tracker.CountOrphans("aws", []accrual.Run{{Claim: "gone", Pool: f.policy.Scope.Name, Shape: oneOfFour, MachineGPUs: 4}})
	if used := f.tracker.Used(f.policy, ""); used.GPUs != 12 {
		t.Errorf("%d GPUs are reserved, want 8 for the claim and 4 for the orphan", used.GPUs)
	}
}

func TestAPodWaitsForItsTurnIfItsMachineHasGPUs(t *testing.T) {
	for gpus, mustWait := range map[int]bool{0: false, 1: true} {
		f := newFixture(t)
		f.policy.Limits.GPUs = new(int32(4))
		f.gets(f.pod("first"), 1, "1")
		f.waits(f.pod("large"), 4, "1", LimitReached)
		verdict := f.tracker.Admit(f.pod("cpu-only"), []scopes.Policy{f.policy}, []ranking.Candidate{{Offer: catalog.Offer{GPUs: gpus}}})
		if verdict.Wait != mustWait {
			t.Errorf("on a machine with %d GPUs, it got %+v", gpus, verdict)
		}
	}
}
