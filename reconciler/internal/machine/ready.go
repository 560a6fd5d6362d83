package machine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// ProviderError says why the provider was of no use in this pass. It is empty if there was no fault.
// Through one outage it stays the same, provided that the caller keeps it in the History.
func ProviderError(status v1alpha1.NodeClaimStatus, facts Facts) string {
	provider := facts.Spec.Provider
	var message string
	switch {
	case status.State == v1alpha1.StateEnded:
		return ""
	case !facts.Enabled:
		message = provider + " is not in the manager's --providers, so its instance can be neither seen nor ended"
	case facts.Termination.Err != nil:
		message = fmt.Sprintf("cannot end the instance at %s: %v", provider, facts.Termination.Err)
	case facts.Answer.Kind == Failed:
		message = fmt.Sprintf("cannot ask %s about the instance: %v", provider, facts.Answer.Err)
	default:
		return ""
	}
	return cmp.Or(facts.History.ProviderError, message)
}

// Ready returns the condition that tells people where the claim stands.
func Ready(status v1alpha1.NodeClaimStatus, facts Facts) metav1.Condition {
	if message := ProviderError(status, facts); message != "" {
		return ready(metav1.ConditionFalse, v1alpha1.ProviderUnavailableReason, message)
	}
	why := cmp.Or(status.Message, string(status.Reason))
	switch status.Phase {
	case v1alpha1.Terminated:
		return ready(metav1.ConditionFalse, string(status.Reason), why)
	case v1alpha1.Terminating:
		return ready(metav1.ConditionFalse, string(status.Reason), "waiting for the provider to confirm the end: "+why)
	case v1alpha1.Bound:
		return ready(metav1.ConditionTrue, meta.SucceededReason, progress(status, facts))
	default:
		return ready(metav1.ConditionUnknown, meta.ProgressingReason, progress(status, facts))
	}
}

func ready(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: meta.ReadyCondition, Status: status, Reason: reason, Message: message}
}

// progress describes a claim that nobody wants to end.
func progress(status v1alpha1.NodeClaimStatus, facts Facts) string {
	switch status.State {
	case v1alpha1.StateLaunching:
		return "waiting for the provider to answer the launch"
	case v1alpha1.StateThrottled:
		return "the launch will be sent again: " + status.Launch.Message
	case v1alpha1.StateUnconfirmed:
		return "the outcome of the launch is unknown; looking for the instance"
	case v1alpha1.StateQueued:
		return "the instance is in the provider's queue"
	case v1alpha1.StateMissing:
		return "the provider no longer shows the instance; looking for it"
	case v1alpha1.StateRunning:
		if since := status.Agent.UnreachableSince; since != nil {
			return "the instance is running; the link to its agent is down since " + since.UTC().Format(time.RFC3339)
		}
		if !Ran(status) && Connected(status) {
			return "the agent is ready, and starts the Pod once that is bound"
		}
		if !Ran(status) {
			return "the instance is billed, and is getting ready to start the container"
		}
		// The message of an instance that runs is a warning from its provider.
		return strings.TrimSuffix("the instance is running; "+facts.Answer.Record.Instance.Message, "; ")
	default:
		if facts.AwaitsRelay() {
			return AwaitingRelay(facts.Relay.Obstacle)
		}
		if facts.Volumes.Pending {
			return "waiting for its volumes to be ready"
		}
		return "about to launch"
	}
}

// AwaitingRelay is what a claim and its Pod say while nothing is bought for want of a relay.
func AwaitingRelay(obstacle string) string {
	return strings.TrimSuffix("nothing is bought until the Pod's relay runs in "+v1alpha1.Namespace+": "+obstacle, ": ")
}
