package placement

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// reminderInterval repeats a Pod's Event before Kubernetes drops it, which is after an hour.
const reminderInterval = 30 * time.Minute

// Waiting knows which Pods wait, and what each was told.
type Waiting struct {
	events record.EventRecorder
	clock  clock.PassiveClock
	gauge  *prometheus.GaugeVec

	mu   sync.Mutex
	pods map[v1alpha1.PodRef]notice
}

// notice is the last thing that a Pod was told. It is zero if the Pod was told nothing.
type notice struct {
	pending PendingReason
	at      time.Time
	// quietSince is when the Pod began a wait for a volume that was to take only a moment.
	quietSince time.Time
}

// NewWaiting registers the gauge of waiting Pods.
func NewWaiting(events record.EventRecorder, registry prometheus.Registerer, clock clock.PassiveClock) *Waiting {
	gauge := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nebula_waiting_pods",
		Help: "Pods that cannot be launched now.",
	}, []string{"reason"})
	return &Waiting{events: events, clock: clock, gauge: gauge, pods: map[v1alpha1.PodRef]notice{}}
}

func (w *Waiting) add(ref v1alpha1.PodRef) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.pods[ref]; !known {
		w.pods[ref] = notice{}
	}
}

func (w *Waiting) remove(ref v1alpha1.PodRef) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.uncount(w.pods[ref])
	delete(w.pods, ref)
}

func (w *Waiting) all() []v1alpha1.PodRef {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.pods))
}

// afterPatience gives a reason to a wait for a volume that was to take only a moment, once it has lasted for the patience.
func (w *Waiting) afterPatience(ref v1alpha1.PodRef, pending PendingReason, patience time.Duration) PendingReason {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.pods[ref]
	if !pending.volume || pending.Reason != "" {
		last.quietSince = time.Time{}
		w.pods[ref] = last
		return pending
	}
	last.quietSince = cmp.Or(last.quietSince, w.clock.Now())
	w.pods[ref] = last
	if w.clock.Since(last.quietSince) >= patience {
		pending.Reason = volumes.ReasonPending
	}
	return pending
}

// tell gives the Pod an Event with the reason, unless it has that one. It returns the time until the next reminder.
func (w *Waiting) tell(pod *corev1.Pod, pending PendingReason) time.Duration {
	if pending.Reason == "" {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	ref := lifecycle.RefOf(pod)
	last := w.pods[ref]
	if age := w.clock.Since(last.at); last.pending == pending && age < reminderInterval {
		return reminderInterval - age
	}

	w.pods[ref] = notice{pending: pending, at: w.clock.Now(), quietSince: last.quietSince}
	w.uncount(last)
	w.gauge.WithLabelValues(pending.Reason).Inc()
	w.events.Event(pod, corev1.EventTypeWarning, pending.Reason, pending.Message)
	return reminderInterval
}

func (w *Waiting) uncount(last notice) {
	if last.pending.Reason != "" {
		w.gauge.WithLabelValues(last.pending.Reason).Dec()
	}
}
