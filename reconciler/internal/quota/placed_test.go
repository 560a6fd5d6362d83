package quota

import (
	"maps"
	"testing"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func TestAPoolsPlacedInstancesFollowItsClaims(t *testing.T) {
	f := newFixture(t)
	observe := func(pod, provider string, phase v1alpha1.ClaimPhase, gone bool) {
		claim := f.claim(f.pod(pod), 1, "4")
		claim.Spec.Provider = provider
		claim.Status.Phase = phase
		f.tracker.Observe(claim, gone)
	}
	want := func(when string, counts map[string]int32) {
		t.Helper()
		if got := f.tracker.Placed("pool"); !maps.Equal(got, counts) {
			t.Errorf("%s, the pool has %v, want %v", when, got, counts)
		}
	}

	observe("a", "modal", v1alpha1.Provisioning, false)
	want("while a claim launches", nil)

	observe("a", "modal", v1alpha1.Bound, false)
	observe("a", "modal", v1alpha1.Bound, false)
	observe("b", "modal", v1alpha1.Bound, false)
	observe("c", "aws", v1alpha1.Bound, false)
	want("once three run", map[string]int32{"modal": 2, "aws": 1})
	if other := f.tracker.Placed("other"); len(other) > 0 {
		t.Errorf("another pool has %v", other)
	}

	observe("a", "modal", v1alpha1.Terminating, false)
	observe("c", "aws", v1alpha1.Bound, true)
	want("once one stops and one is removed", map[string]int32{"modal": 1})

	observe("b", "modal", v1alpha1.Terminated, false)
	want("at the end", nil)
}

func TestAPodHasAnOrphanUntilItsLastOneHasEnded(t *testing.T) {
	f := newFixture(t)
	pod := v1alpha1.PodRef{UID: "pod"}
	f.tracker.CountOrphans("modal", []accrual.Run{{Claim: "first", Pod: pod}})
	f.tracker.CountOrphans("aws", []accrual.Run{{Claim: "second", Pod: pod}})
	f.tracker.CountOrphans("aws", []accrual.Run{{Claim: "second", Pod: pod}})

	f.tracker.CountOrphans("modal", nil)
	if !f.tracker.HasMachineOrOrphan("pod") || f.tracker.HasMachineOrOrphan("other") {
		t.Error("the Pod has one orphan left, and no other Pod has any")
	}
	f.tracker.CountOrphans("aws", nil)
	if f.tracker.HasMachineOrOrphan("pod") {
		t.Error("the Pod still has an orphan")
	}
}
