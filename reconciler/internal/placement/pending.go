package placement

import (
	"fmt"
	"strings"

	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
)

// PendingReason is the error that says why a Pod is not launched now. It becomes an Event on the Pod.
type PendingReason struct {
	// Reason is empty if the wait is not worth an Event.
	Reason  string
	Message string
	// queued means that the Pod waits in a scope's queue, which will wake it.
	queued bool
	// volume means that the Pod waits for one of its PVCs, which its condition says too.
	volume bool
}

func (p PendingReason) Error() string { return p.Message }

func pendingf(reason, format string, args ...any) PendingReason {
	return PendingReason{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func queuedBy(verdict quota.Verdict) PendingReason {
	return PendingReason{Reason: verdict.Reason, Message: verdict.Message, queued: true}
}

// noCandidate is the short answer, for an Event. `nebula explain` has the long one.
func noCandidate(pool string, candidates []ranking.Candidate) PendingReason {
	const shown = 4
	var rejections []string
	for _, candidate := range candidates[:min(shown, len(candidates))] {
		rejections = append(rejections, candidate.String()+": "+candidate.Rejection)
	}
	if len(candidates) > shown {
		rejections = append(rejections, fmt.Sprintf("and %d more (see nebula explain)", len(candidates)-shown))
	}
	return pendingf("NoCandidate", "NodePool %q has no candidate: %s", pool, strings.Join(rejections, "; "))
}

// Forgoes says what a Pod loses by running at a provider without the agent.
func Forgoes(provider string, fit ranking.Fit) string {
	return fmt.Sprintf("%s runs the Pod directly, as %s, and so ignores %s", provider, fit.NoAgent, ranking.Join(fit.Forgone))
}
