package gpus

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// Judge warns a Pod whose GPUs have all been idle for four fifths of its pool's maxIdle. It returns a stop once they
// have been for all of it, by a sample that came at least that last fifth after the warning. The pool is nil if it is gone.
func (m *Monitor) Judge(claim *v1alpha1.NodeClaim, pod *corev1.Pod, pool *v1alpha1.NodePool) machine.Stop {
	if pool == nil || pool.Spec.Limits.MaxIdle == nil {
		return machine.Stop{}
	}
	maxIdle := pool.Spec.Limits.MaxIdle.Duration
	notice := maxIdle / 5

	m.mu.Lock()
	defer m.mu.Unlock()
	run := m.byClaim[claim.Key()]
	// A GPU that no sample lists may be at work.
	if run == nil || !run.linked || run.sums.Count < run.requested || run.sums.IdleFor < maxIdle-notice {
		return machine.Stop{}
	}

	idleSince := run.heardAt.Add(-run.sums.IdleFor)
	if run.warnedAt.Before(idleSince) || run.warnedOf != maxIdle {
		run.warnedAt = m.clock.Now()
		run.warnedOf = maxIdle
		m.events.Eventf(pod, corev1.EventTypeWarning, "GPUsIdle",
			"the Pod's GPUs are all idle, and NodePool %q has a limits.maxIdle of %s: unless they get work, the Pod is ended in about %s", pool.Name, maxIdle, notice)
	}
	if run.sums.IdleFor < maxIdle || run.heardAt.Sub(run.warnedAt) < notice {
		return machine.Stop{}
	}
	return machine.Stop{
		Reason:  v1alpha1.ReasonIdleTimeout,
		Message: fmt.Sprintf("the Pod's GPUs were all idle for %s, which is the limits.maxIdle of NodePool %q", maxIdle, pool.Name),
	}
}
