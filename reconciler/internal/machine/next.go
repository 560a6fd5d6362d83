// Package machine is the state machine of a NodeClaim. Next makes every transition.
// The package is pure: it has no client and no clock, so a test can try any order of events.
//
// A claim has two tracks. status.state follows the machine, and billing reads that.
// status.workload follows the Pod's containers, and failover reads that.
// docs/architecture.md has the diagram.
package machine

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Action is what the caller of Next must do.
type Action string

// The actions. Wait and Launch end a pass. After any other, the caller adds what it
// has learnt to the facts, and calls Next again with the status that it was given.
const (
	// Wait means: store the status. The next pass is due on any change, or after the wait if that is above zero.
	Wait Action = "Wait"
	// Prepare means: check with the API server that the Pod still wants this launch, and set Facts.Preparation.
	Prepare Action = "Prepare"
	// PrepareStart is Prepare for the start of a workload under the agent. The caller sends that start once it has stored StartSent.
	PrepareStart Action = "PrepareStart"
	// Launch means: store the status, and only then send the launch. Its reply starts the next pass.
	Launch Action = "Launch"
	// Get means: ask the provider for the instance, and pass the answer to Facts.AddAnswer.
	Get Action = "Get"
	// Terminate means: ask the provider to end the instance, and pass the outcome to Facts.AddTermination.
	Terminate Action = "Terminate"
)

// Next returns the status that follows from the facts, and what to do about it.
func Next(status v1alpha1.NodeClaimStatus, facts Facts, now time.Time) (v1alpha1.NodeClaimStatus, Action, time.Duration) {
	if facts.Call.InFlight() {
		// Even a stop waits for the reply, as only the reply tells whether there is anything to end.
		return status, Wait, 0
	}

	t := transition{before: status, status: *status.DeepCopy(), facts: facts, now: now}
	if status.State == "" {
		t.begin()
	}
	launchImplied := status.State == "" && t.status.State == v1alpha1.StatePending && !facts.waitsFirst()

	action, wait := t.advance()
	if launchImplied && (action == Prepare || action == Launch) {
		// Any other manager assumes that the first launch was sent, so to prepare and send it needs no write.
		return status, action, wait
	}
	t.noteCheck()
	t.status.Phase = phaseOf(t.status)
	return t.status, action, wait
}

// transition is one call of Next. Its methods change its own copy of the status.
type transition struct {
	// before is what Next was given: the stored status, or the result of the last call in this pass.
	before v1alpha1.NodeClaimStatus
	status v1alpha1.NodeClaimStatus
	facts  Facts
	now    time.Time
}

func (t *transition) advance() (Action, time.Duration) {
	if t.status.State == v1alpha1.StateLaunching {
		t.takeReply()
	}
	t.catchUp()
	if t.hasAgent() {
		t.followAgent()
	}
	if stop := t.facts.Stop; stop.Reason != "" {
		t.stop(stop.Reason, stop.Message)
	}

	state := t.status.State
	switch {
	case state == v1alpha1.StateEnded:
		return Wait, 0
	case state == v1alpha1.StatePending || state == v1alpha1.StateThrottled:
		return t.launch()
	case !t.facts.Enabled || t.facts.ShuttingDown:
		return Wait, t.facts.Recheck
	case state != v1alpha1.StateStopping:
		return t.follow()
	default:
		return t.terminate()
	}
}
