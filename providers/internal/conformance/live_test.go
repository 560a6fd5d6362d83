package conformance

import (
	"errors"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
)

func TestTheCapStopsTheLaunchThatCouldPassIt(t *testing.T) {
	b := &budget{left: 5, each: 2}
	if first, second, third := b.spend(), b.spend(), b.spend(); first != nil || second != nil || third == nil {
		t.Errorf("got %v, %v, %v", first, second, third)
	}
	if (&budget{left: 5}).spend() == nil {
		t.Error("an unpriced launch was taken for free")
	}
}

func TestTheSweepEndsOnlyTheRunsOwnInstances(t *testing.T) {
	provider := fake.New(clock.RealClock{})
	ours := providers.Ref{Install: "live-1-other", Claim: "a"}
	theirs := providers.Ref{Install: "production", Claim: "b"}
	_, oursErr := provider.Launch(t.Context(), ours, providers.Workload{})
	_, theirsErr := provider.Launch(t.Context(), theirs, providers.Workload{})
	if err := errors.Join(oursErr, theirsErr); err != nil || sweep(t.Context(), provider, "live-1") == nil {
		t.Fatal("a leftover was not reported:", err)
	}
	for ref, want := range map[providers.Ref]providers.State{ours: providers.Ended, theirs: providers.Running} {
		if got, _ := provider.Get(t.Context(), ref); got.State != want {
			t.Errorf("%s is %s", ref.Install, got.State)
		}
	}
}
