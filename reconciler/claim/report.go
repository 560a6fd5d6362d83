package claim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

type metrics struct {
	calls, launches, failures, swept *prometheus.CounterVec
	stuck, orphans, up               *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	return metrics{
		calls:    counter("nebula_provider_calls_total", "Calls of a provider's adapter, each of which may be several requests.", "provider", "call"),
		launches: counter("nebula_launches_total", "Attempts that were sent to a provider.", "provider"),
		failures: counter("nebula_launch_failures_total", "Attempts that a provider gave no capacity to.", "provider", "reason"),
		swept:    counter("nebula_orphan_terminations_total", "Terminations that the orphan sweep sent.", "provider"),
		stuck:    gauge("nebula_stuck_terminations", "Instances that should have ended, and are not confirmed to have.", "provider"),
		up:       gauge("nebula_provider_up", "1 while the provider's instances can be listed.", "provider"),
		orphans:  gauge("nebula_orphan_instances", "Instances with no NodeClaim at the last sweep.", "provider"),
	}
}

// begin shows a provider's series at zero, or a rate would miss the first of each.
func (m metrics) begin(provider string) {
	m.launches.WithLabelValues(provider)
	m.swept.WithLabelValues(provider)
	m.stuck.WithLabelValues(provider)
	m.orphans.WithLabelValues(provider)
	for _, reason := range []v1alpha1.Reason{
		v1alpha1.ReasonNoCapacity, v1alpha1.ReasonQuotaExceeded, v1alpha1.ReasonUnauthorized, v1alpha1.ReasonNoBalance, v1alpha1.ReasonThrottled,
		v1alpha1.ReasonBadWorkload, v1alpha1.ReasonNeverStarted, v1alpha1.ReasonLaunchTimeout,
	} {
		m.failures.WithLabelValues(provider, string(reason))
	}
}

// summarise derives the conditions from the rest of the status.
func (a *attempt) summarise() {
	claim, status := a.claim, a.status
	message := cmp.Or(status.Message, string(status.Reason))
	switch {
	case a.complaint != "":
		conditions.MarkFalse(claim, meta.ReadyCondition, v1alpha1.ProviderUnavailableReason, "%s", a.complaint)
	case status.Phase == v1alpha1.Provisioning:
		conditions.MarkUnknown(claim, meta.ReadyCondition, meta.ProgressingReason, "%s", a.progress())
	case status.Phase == v1alpha1.Bound:
		conditions.MarkTrue(claim, meta.ReadyCondition, meta.SucceededReason, "%s", strings.TrimSuffix("the instance is running; "+a.warning, "; "))
	case status.Phase == v1alpha1.Terminating:
		conditions.MarkFalse(claim, meta.ReadyCondition, string(status.Reason), "waiting for the provider to confirm the end: %s", message)
	default:
		conditions.MarkFalse(claim, meta.ReadyCondition, string(status.Reason), "%s", message)
	}
}

func (a *attempt) progress() string {
	switch {
	case a.status.InstanceID != "":
		return "the instance is in the provider's queue"
	case a.mayExist:
		return "the outcome of the launch is unknown; looking for the instance"
	case a.refusal != nil:
		return "the launch will be sent again: " + a.refusal.Message
	default:
		return "about to launch"
	}
}

// steerPlacement passes on what an ended attempt means for later ones.
func (a *attempt) steerPlacement() {
	if !lifecycle.Ran(a.claim) {
		// With no Launch from this process, the provider may never have been asked.
		if a.sent > 0 || a.status.InstanceID != "" {
			a.Blocklist.Refused(a.claim.Spec, a.status.Reason, a.now)
		}
		return
	}
	if a.pod == nil || a.status.StartedAt == nil {
		return
	}
	reason := a.status.Reason
	done := reason == v1alpha1.ReasonCompleted && a.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	if done || a.status.EndedAt.Sub(a.status.StartedAt.Time) >= a.Timing.Stable {
		a.CrashLoops.Recovered(a.pod)
	} else if !slices.Contains([]v1alpha1.Reason{v1alpha1.ReasonPodDeleted, v1alpha1.ReasonClaimDeleted, v1alpha1.ReasonPreempted, v1alpha1.ReasonBudgetExhausted}, reason) {
		a.CrashLoops.Crashed(a.pod, a.now)
	}
}

// reportFailure tells of an attempt that got no capacity, unless we withdrew it.
func (a *attempt) reportFailure() {
	spec, reason := a.claim.Spec, a.status.Reason
	withdrawn := []v1alpha1.Reason{
		v1alpha1.ReasonPodDeleted, v1alpha1.ReasonPodFinished, v1alpha1.ReasonClaimDeleted,
		v1alpha1.ReasonDeadlineExceeded, v1alpha1.ReasonSuperseded, v1alpha1.ReasonMaxLifetime, v1alpha1.ReasonBudgetExhausted,
	}
	if lifecycle.Ran(a.claim) || slices.Contains(withdrawn, reason) {
		return
	}
	a.metrics.failures.WithLabelValues(spec.Provider, string(reason)).Inc()
	if a.pod != nil {
		a.Events.Eventf(a.pod, corev1.EventTypeWarning, "LaunchFailed", "%s: %s: %s",
			ranking.OfferName(spec.Provider, spec.Region, spec.CapacityType), reason, a.status.Message)
	}
}
