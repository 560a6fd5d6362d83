// Package vnode plays the kubelet for each provider's virtual Node: it keeps the
// Node alive, shows each claim as its Pod's status, and serves the kubelet's API. It
// launches nothing.
package vnode

import (
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

const (
	// removalTimeout is how long the API server gets to remove a Pod, before it is asked again.
	removalTimeout = 5 * time.Second
	// machineRecheck is the time between looks at a Pod whose machine has outlived its claim.
	machineRecheck = time.Second
)

// StatusController writes each Pod's status from its claims, and finishes deleted Pods.
type StatusController struct {
	Pods   *pods.Cache
	Writer pods.Writer
	Relays *relay.Cache
	// Live reads from the API server.
	Live client.Reader
	// HasMachine reports whether a Pod may have a machine, also one whose claim is gone.
	HasMachine func(pod types.UID) bool
	Events     record.EventRecorder
	ReadyTime  *prometheus.HistogramVec
	Clock      clock.PassiveClock
	// BindTimeout is how long a Pod may take to bind once its instance runs. The time before ManagerStarted does not count.
	ManagerStarted time.Time
	BindTimeout    time.Duration
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
}

// NewReadyTime registers the histogram of how long Pods take to start.
func NewReadyTime(registry prometheus.Registerer) *prometheus.HistogramVec {
	return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "nebula_pod_ready_seconds",
		Help:    "Time from a Pod's creation to its first run.",
		Buckets: prometheus.ExponentialBuckets(0.25, 2, 15),
	}, []string{"provider"})
}

// SetupWithManager adds the controller to the manager.
func (c *StatusController) SetupWithManager(mgr manager.Manager) error {
	return watch.PodController{Name: "pod-status", Pods: c.Pods, Recheck: c.Recheck}.Builder(mgr).
		WatchesRawSource(c.Relays.Changes()).
		Complete(c)
}

// Reconcile brings one Pod's status up to its claims.
func (c *StatusController) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	// This comes before the claims are read, as a removed claim is among them by the time that its machine is let go.
	hadMachine := c.HasMachine(ref.UID)
	lookup, claims, err := c.Pods.WithClaims(ctx, ref)
	if lookup.Pod == nil || err != nil {
		return reconcile.Result{}, err
	}
	wait, err := c.update(ctx, lookup.Pod, claims, hadMachine)
	if kube.IgnoreStale(err) != nil {
		return reconcile.Result{}, err
	}
	return watch.Requeue(lookup, wait, c.Recheck), nil
}

func (c *StatusController) update(ctx context.Context, before *corev1.Pod, claims lifecycle.Claims, hadMachine bool) (time.Duration, error) {
	if c.Writer.Stale(before) {
		return pods.Memory, nil
	}
	if lacksClaim(before, claims) {
		// The Pod is about to be failed for that, so the cache's word is not enough.
		live, err := lifecycle.ClaimsOf(ctx, c.Live, before.UID)
		if err != nil {
			return 0, err
		}
		claims = live
		if lacksClaim(before, claims) && claims.AllEnded() && hadMachine {
			// Someone has removed the claim by force. The Pod's successor must not start before that machine has ended.
			return machineRecheck, c.withdrawAddress(ctx, before)
		}
	}

	at := moment{now: c.Clock.Now(), managerStarted: c.ManagerStarted, bindTimeout: c.BindTimeout}
	pod, wait := project(before, claims, c.Relays.Of(ctx, claims.Current(before)), at)
	over := lifecycle.Bound(pod) && lifecycle.Terminal(pod) && claims.AllEnded()
	if over && pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 {
		// No finalizer keeps the Pod for anyone to read its last status, so that is not written.
		c.Pods.NoteRemoving(pod.UID)
		untilRemoval, err := c.finishDeletion(ctx, pod)
		if kube.IgnoreStale(err) == nil {
			return untilRemoval, err
		}
		// The removal is refused, and the Pod that stays must not seem to run.
	}
	if lifecycle.Terminal(pod) && !lifecycle.Terminal(before) {
		// The cost goes along with the result, so it takes no write of its own.
		lifecycle.AnnotateCost(pod, claims, at.now)
	}
	if !equality.Semantic.DeepEqual(before.Status, pod.Status) || !maps.Equal(before.Annotations, pod.Annotations) {
		if err := c.Writer.UpdateStatus(ctx, before, pod); err != nil {
			return 0, err
		}
		c.report(before, pod, claims)
	}

	if lifecycle.AwaitsInstance(pod) && claims.AllEnded() && hadMachine {
		// The claim of the restart may have been removed by force, and no event will tell of its end.
		return waits.Soonest(wait, machineRecheck), nil
	}
	if !over {
		return wait, nil
	}
	return c.finishDeletion(ctx, pod)
}

// withdrawAddress is for a Pod whose relay is going with its claim.
func (c *StatusController) withdrawAddress(ctx context.Context, before *corev1.Pod) error {
	if before.Status.PodIP == "" {
		return nil
	}
	status := podStatus{pod: before.DeepCopy(), stored: before, now: c.Clock.Now()}
	status.showAddresses(nil)
	status.setCondition(corev1.PodReady, corev1.ConditionFalse, v1alpha1.RelayNotReadyReason, "the Pod's NodeClaim was removed")
	return c.Writer.UpdateStatus(ctx, before, status.pod)
}

// finishDeletion removes an ended Pod that has been deleted, or returns the time until it will.
func (c *StatusController) finishDeletion(ctx context.Context, pod *corev1.Pod) (time.Duration, error) {
	if pod.DeletionTimestamp == nil {
		return 0, nil
	}
	if awaitsRemoval(pod) {
		return 0, c.Writer.Remove(ctx, pod)
	}
	if len(pod.Finalizers) > 0 {
		// The Pod goes with its last finalizer.
		return 0, nil
	}
	// The API server first sets the grace period to zero, and then removes the Pod. A request that is cut off leaves the Pod there.
	if rest := pod.DeletionTimestamp.Add(removalTimeout).Sub(c.Clock.Now()); rest > 0 {
		return rest, nil
	}
	return 0, c.Writer.Remove(ctx, pod)
}

// awaitsRemoval reports whether the Pod was deleted with a grace period, which only its kubelet can end.
func awaitsRemoval(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

func (c *StatusController) report(before, pod *corev1.Pod, claims lifecycle.Claims) {
	firstRun := before.Status.StartTime == nil && pod.Status.StartTime != nil
	if claim := claims.Current(pod); claim != nil && firstRun {
		c.ReadyTime.WithLabelValues(claim.Spec.Provider).Observe(c.Clock.Since(pod.CreationTimestamp.Time).Seconds())
	}
	newReason := pod.Status.Reason != "" && pod.Status.Reason != before.Status.Reason
	if newReason && pod.DeletionTimestamp == nil && !podspec.IsDaemon(pod) {
		c.Events.Event(pod, corev1.EventTypeWarning, pod.Status.Reason, pod.Status.Message)
	}
}
