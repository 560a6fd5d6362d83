package volumes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// Attacher gives each machine its volumes, at a provider whose launch cannot.
type Attacher struct {
	Cloud cloud.Volumes
	// Client reads from the cache.
	Client   client.Reader
	Refusals Refusals
	Events   record.EventRecorder
	// Recheck is the longest wait after a call has failed.
	Recheck time.Duration
}

// Refusals has the claims whose machines will never get their volumes, so that they need not wait out their time.
type Refusals struct{ byClaim *lru.Cache }

// NewRefusals returns a memory of the latest thousand.
func NewRefusals() Refusals { return Refusals{byClaim: lru.New(1000)} }

// Of has no reason unless the provider has refused the claim.
func (r Refusals) Of(claim *v1alpha1.NodeClaim) machine.Stop {
	stored, _ := r.byClaim.Get(claim.UID)
	stop, _ := stored.(machine.Stop)
	return stop
}

// SetupWithManager adds the controller to the manager.
func (a *Attacher) SetupWithManager(mgr manager.Manager) error {
	const workers = 8
	claimChanged := func(_ context.Context, change watch.ClaimEvent, queue watch.Queue[string]) {
		if a.awaitsVolumes(change.Claim) {
			queue.Add(change.Claim.Name)
		}
	}
	return builder.TypedControllerManagedBy[string](mgr).
		Named("attach-" + a.Cloud.Name()).
		WithOptions(controller.TypedOptions[string]{MaxConcurrentReconciles: workers, RateLimiter: watch.Retries[string](a.Recheck)}).
		WatchesRawSource(watch.Claims(mgr.GetCache(), claimChanged)).
		Complete(a)
}

// awaitsVolumes is false from the handshake on, as the agent starts only once the machine has them.
func (a *Attacher) awaitsVolumes(claim *v1alpha1.NodeClaim) bool {
	status := claim.Status
	starting := status.InstanceID != "" && status.Reason == "" && !machine.Connected(status)
	return starting && claim.Spec.Provider == a.Cloud.Name() && claim.Spec.HasVolumes()
}

// Reconcile attaches the volumes of the claim with the name. To repeat that is safe.
func (a *Attacher) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	var claim v1alpha1.NodeClaim
	err := a.Client.Get(ctx, client.ObjectKey{Name: name}, &claim, client.UnsafeDisableDeepCopy)
	if err != nil || !a.awaitsVolumes(&claim) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var refs []providers.VolumeRef
	for _, listed := range claim.Spec.Volumes {
		volume, err := getPV(ctx, a.Client, listed.PersistentVolume)
		if volume == nil || !isVerified(volume) {
			return reconcile.Result{RequeueAfter: moment}, err
		}
		refs = append(refs, pv.Ref(a.Cloud.Install(), volume))
	}

	err = a.Cloud.AttachVolumes(ctx, a.Cloud.Ref(&claim), refs)
	if providers.Refused(err, providers.Throttled) {
		return reconcile.Result{RequeueAfter: a.Cloud.Capabilities().PollInterval}, nil
	}
	if refusal, refused := errors.AsType[*providers.Refusal](err); refused && refusal.Kind == providers.BadWorkload {
		a.Refusals.byClaim.Add(claim.UID, machine.Stop{Reason: v1alpha1.ReasonBadWorkload, Message: "cannot attach a volume: " + refusal.Message})
		return reconcile.Result{}, nil
	}
	if err != nil {
		pod := claim.Spec.PodRef
		about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		a.Events.Eventf(about, corev1.EventTypeWarning, "FailedAttachVolume", "instance %s: %v", claim.Status.InstanceID, err)
	}
	return reconcile.Result{}, err
}
