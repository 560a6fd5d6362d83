package machine_test

import (
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

func relay(running bool) fact {
	return func(f *machine.Facts, _ time.Time) {
		f.Spec.Agent = &v1alpha1.AgentSpec{RelayPorts: []int32{8000}}
		f.Relay.Running = running
	}
}

func relaySince(d time.Duration) fact {
	return func(f *machine.Facts, _ time.Time) { f.Relay.Since = at(d) }
}

func TestNothingIsBoughtBeforeTheRelayRuns(t *testing.T) {
	const isPending = v1alpha1.StatePending
	check(t, []transition{
		{"a new claim waits", fresh(), 0, given(ours, relay(false), prepared), waits(isPending, notStarted, recheck)},
		{"also under a new manager, which knows that nothing was sent", fresh(), 0, given(relay(false), idempotent), waits(isPending, notStarted, recheck)},
		{"for longer than the pool's launchTimeout", pending(), 2 * launchTimeout, given(relay(false)), waits(isPending, notStarted, recheck)},
		{"a throttled claim waits too", throttled(time.Second), time.Minute, given(relay(false), prepared), waits(v1alpha1.StateThrottled, notStarted, recheck)},
		{"the wait uses up none of the launchTimeout", throttled(10 * time.Minute), 10 * time.Minute, given(relay(true), relaySince(9*time.Minute), prepared),
			does(machine.Launch, v1alpha1.StateLaunching, notStarted)},
		{"a stop ends the wait", pending(), time.Minute, given(relay(false), stop(v1alpha1.ReasonPodDeleted)), ends(v1alpha1.ReasonPodDeleted, notStarted)},
		{"once it runs, the Pod is checked", pending(), time.Minute, given(relay(true)), does(machine.Prepare, isPending, notStarted)},
		{"and the launch is stored before it is sent", pending(), time.Minute, given(relay(true), prepared), does(machine.Launch, v1alpha1.StateLaunching, notStarted)},
		{"even as the claim's first write", fresh(), 0, given(ours, relay(true), prepared), does(machine.Launch, v1alpha1.StateLaunching, notStarted)},
		{"an offer from long ago is not bought", pending(), time.Hour, given(relay(true), prepared), ends(v1alpha1.ReasonSuperseded, notStarted)},
		{"nor is it kept", pending(), time.Hour, given(relay(false)), ends(v1alpha1.ReasonSuperseded, notStarted)},
		{"a machine that a restored claim has forgotten is found", pending(), time.Minute, given(relay(false), booted("")), waits(isRunning, notStarted, poll)},
		{"a run outlives its relay", underAgent(isStarted), time.Minute, given(booted("first"), linked("first"), relay(false)), waits(isRunning, isStarted, 0)},
	})
}
