package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// Releaser books an ended claim, and removes it once the Pod has its result. It is a
// controller of its own, so that a slow ledger or a long log holds up no launch, no termination and no result.
type Releaser struct {
	// Name labels the controller's logs and metrics.
	Name string
	// Handles picks the controller's claims.
	Handles func(*v1alpha1.NodeClaim) bool
	// Cloud is nil in the releaser for providers that are not enabled.
	Cloud *cloud.Client

	Store  Store
	Pods   *pods.Cache
	Ledger *accrual.Ledger
	Output *Output
	Clock  clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
}

// SetupWithManager adds the controller to the manager.
func (r *Releaser) SetupWithManager(mgr manager.Manager) error {
	return watch.PodController{Name: r.Name, Pods: r.Pods, Recheck: r.Recheck, OnlyClaims: r.releases}.Builder(mgr).Complete(r)
}

func (r *Releaser) releases(claim *v1alpha1.NodeClaim) bool {
	return lifecycle.Ended(claim) && r.Handles(claim)
}

// Reconcile takes each of a Pod's ended claims one step towards its removal.
func (r *Releaser) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	claims := r.Pods.Claims(ref.UID)
	if len(claims) == 0 {
		return reconcile.Result{}, nil
	}
	lookup, err := r.Pods.Get(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}

	var wait time.Duration
	var failures []error
	for i := range claims {
		claim := &claims[i]
		if !r.releases(claim) {
			continue
		}
		if r.Store.Expectations.Stale(claim) {
			wait = waits.Soonest(wait, pods.Memory)
			continue
		}
		r.Output.save(ctx, claim, lookup.Pod)
		needed, err := r.isNeeded(ctx, claim, lookup.Pod, claim == claims.Last())
		if err == nil {
			err = r.release(ctx, claim, needed)
		}
		if providers.Refused(err, providers.Throttled) {
			wait = waits.Soonest(wait, r.Cloud.Capabilities().PollInterval)
			continue
		}
		failures = append(failures, kube.IgnoreStale(err))
	}
	if err := errors.Join(failures...); err != nil {
		return reconcile.Result{}, err
	}
	return watch.Requeue(lookup, wait, r.Recheck), nil
}

// isNeeded asks the API server before a claim is deleted whose Pod stays. After a restore of etcd,
// the cache may show a result that the Pod no longer has.
func (r *Releaser) isNeeded(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod, isLast bool) (bool, error) {
	needed := dependsOn(pod, claim, isLast)
	if needed || pod == nil || pod.DeletionTimestamp != nil || claim.DeletionTimestamp != nil {
		return needed, nil
	}
	live, err := r.Pods.Live(ctx, claim.Spec.PodRef)
	return dependsOn(live, claim, isLast), err
}

// dependsOn reports whether the Pod still depends on an ended claim: for its result, or for what its next attempt must know.
func dependsOn(pod *corev1.Pod, claim *v1alpha1.NodeClaim, isLast bool) bool {
	if pod == nil || lifecycle.Terminal(pod) {
		return false
	}
	resultOwed := lifecycle.IsRun(claim, pod) && lifecycle.ResultsShown(pod) <= lifecycle.RestartCount(claim)
	if pod.DeletionTimestamp != nil {
		return resultOwed && lifecycle.Bound(pod)
	}
	// Until the Pod is told that it needs another machine, only this claim shows that Nebula has lifted its gate.
	liftedGate := machine.Connected(claim.Status) && !lifecycle.Gated(pod) && len(lifecycle.Containers(pod)) == 0
	return resultOwed || liftedGate || isLast && claim.DeletionTimestamp == nil
}

func (r *Releaser) release(ctx context.Context, claim *v1alpha1.NodeClaim, needed bool) error {
	toDelete := !needed && claim.DeletionTimestamp == nil
	if toDelete && controllerutil.ContainsFinalizer(claim, v1alpha1.TerminateFinalizer) {
		// The finalizer keeps the deleted claim for another pass, and that pass books it.
		return r.Store.delete(ctx, claim)
	}
	if _, err := r.Ledger.Book(ctx, r.Clock.Now(), *claim); err != nil {
		return r.showDelay(ctx, claim, v1alpha1.LedgerUnavailableReason, err)
	}
	r.Store.noteBooked(claim)
	if needed {
		return nil
	}
	if toDelete {
		return r.Store.delete(ctx, claim)
	}
	if err := r.forget(ctx, claim); err != nil {
		return err
	}
	return r.Store.removeFinalizer(ctx, claim)
}

// forget has the provider drop what it keeps for the claim.
func (r *Releaser) forget(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	if r.Cloud == nil {
		return nil
	}
	err := r.Cloud.Forget(ctx, r.Cloud.Ref(claim))
	if err == nil || providers.Refused(err, providers.Throttled) {
		return err
	}
	if claim.Status.InstanceID == "" {
		// A provider that is down, or has never let Nebula in, must not hold a claim that got nothing. The sweep tidies later.
		return nil
	}
	return r.showDelay(ctx, claim, v1alpha1.ProviderUnavailableReason, fmt.Errorf("clean up after the instance: %w", err))
}

// showDelay says on the claim why its finalizer stays, and returns the cause.
func (r *Releaser) showDelay(ctx context.Context, claim *v1alpha1.NodeClaim, reason string, cause error) error {
	if conditions.GetReason(claim, meta.ReadyCondition) == reason {
		return cause
	}
	delayed := claim.DeepCopy()
	conditions.MarkFalse(delayed, meta.ReadyCondition, reason, "the instance has ended, but: %v", cause)
	writeErr := r.Store.updateStatus(ctx, claim, delayed)
	return errors.Join(cause, kube.IgnoreStale(writeErr))
}
