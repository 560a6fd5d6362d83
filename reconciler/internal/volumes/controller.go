package volumes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// moment is the wait for something that is on its way, and that causes no event of its own.
const moment = 200 * time.Millisecond

// Controller takes one provider's PersistentVolumes from their reservation or import to their removal.
type Controller struct {
	Provider
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Reader
	Memory  *Memory
	Quota   *quota.Tracker
	Catalog *market.Catalog
	Ledger  *accrual.Ledger
	Events  record.EventRecorder
	// CostLabels are those that each volume is attributed to.
	CostLabels []string
	Clock      clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
}

// SetupWithManager adds the controller to the manager. It hears from the sweep of each volume that it should ask the provider about.
func (c *Controller) SetupWithManager(mgr manager.Manager, suspects <-chan event.TypedGenericEvent[string]) error {
	const workers = 8
	volumeChanged := func(_ context.Context, volume client.Object) []string { return []string{volume.GetName()} }
	claimChanged := func(_ context.Context, change watch.ClaimEvent, queue watch.Queue[string]) {
		for _, listed := range change.Claim.Spec.Volumes {
			queue.Add(listed.PersistentVolume)
		}
	}
	suspected := func(_ context.Context, name string, queue watch.Queue[string]) { queue.Add(name) }
	return builder.TypedControllerManagedBy[string](mgr).
		Named("volume-"+c.Cloud.Name()).
		WithOptions(controller.TypedOptions[string]{MaxConcurrentReconciles: workers, RateLimiter: watch.Retries[string](c.Recheck)}).
		Watches(&corev1.PersistentVolume{}, handler.TypedEnqueueRequestsFromMapFunc(volumeChanged)).
		Watches(&corev1.PersistentVolumeClaim{}, handler.TypedEnqueueRequestsFromMapFunc(c.volumesOf)).
		WatchesRawSource(watch.Claims(mgr.GetCache(), claimChanged)).
		WatchesRawSource(watch.Channel(suspects, suspected)).
		Complete(c)
}

func (c *Controller) volumesOf(ctx context.Context, pvc client.Object) []string {
	var list corev1.PersistentVolumeList
	// A read of the cache fails only at shutdown.
	_ = c.Client.List(ctx, &list, client.MatchingFields{ownerField: client.ObjectKeyFromObject(pvc).String()}, client.UnsafeDisableDeepCopy)
	var names []string
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names
}

// Reconcile takes one volume one step further.
func (c *Controller) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	select {
	case <-c.Quota.Synced():
	case <-ctx.Done():
		return reconcile.Result{}, nil
	}
	volume, err := getPV(ctx, c.Client, name)
	if volume == nil || !pv.IsOurs(volume) || pv.Provider(volume) != c.Cloud.Name() {
		return reconcile.Result{}, err
	}

	holders, err := c.holdersOf(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	wait, err := c.advance(ctx, volume, holders)
	if kube.IgnoreStale(err) != nil {
		return reconcile.Result{}, fmt.Errorf("PersistentVolume %s: %w", name, err)
	}
	if holders.unseen {
		wait = waits.Soonest(wait, moment)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// holders are the claims whose machines have a volume, or may get it.
type holders struct {
	any bool
	// claim is one of them. It is nil if the cache shows none.
	claim *v1alpha1.NodeClaim
	// unseen means that a hold will end, or its claim show, with no event for it.
	unseen bool
}

func (c *Controller) holdersOf(ctx context.Context, volume string) (holders, error) {
	names := c.Quota.Holders(volume)
	for _, name := range names {
		var claim v1alpha1.NodeClaim
		err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &claim, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return holders{}, err
		}
		if err == nil && !lifecycle.Ended(&claim) {
			return holders{any: true, claim: &claim}, nil
		}
	}
	return holders{any: len(names) > 0, unseen: len(names) > 0}, nil
}

// advance returns the time until the next pass is due, or zero if only a change calls for one. The first case that fits decides:
//
//	reserved again, not booked  The provider is asked, so that even one that is dropped next is booked.
//	reserved, its attempt over  It is dropped, even while a create is unanswered.
//	reserved, with no id        It is made, or looked for.
//	reserved, its volume gone   It is removed. A restore of etcd leaves such a one.
//	its fate decided            It goes once no claim holds it, even if it has a fault.
//	ours, bound, with no id     It is looked for. A restore of etcd leaves such a one too.
//	not known to exist          The provider is asked.
//	any other                   It is kept and booked.
func (c *Controller) advance(ctx context.Context, volume *corev1.PersistentVolume, holders holders) (time.Duration, error) {
	known := c.Memory.of(volume.Name)
	switch {
	case isReserved(volume) && pv.ID(volume) != "" && !isVerified(volume) && faultOf(volume).Reason != v1alpha1.ReasonBadWorkload:
		return c.verify(ctx, volume)
	case isReserved(volume) && !isDropped(volume) && known.own && !holders.any:
		return 0, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
			kube.Annotate(&volume.ObjectMeta, v1alpha1.DroppedAnnotation, "true")
		})
	case isReserved(volume) && pv.ID(volume) == "":
		return c.provide(ctx, volume, holders)
	case isReserved(volume) && faultOf(volume).Reason == v1alpha1.ReasonBadWorkload && !holders.any:
		return 0, c.remove(ctx, volume)
	case fateOf(volume) != stays && !holders.any:
		return c.reclaim(ctx, volume)
	case pv.ID(volume) == "" && isHandleOf(volume.Spec.CSI.VolumeHandle, ownerOf(volume).uid):
		return c.searchBound(ctx, volume)
	case pv.ID(volume) == "":
		// This import is incomplete, and its Pods are told so.
		return 0, nil
	case !isVerified(volume) || !known.missingSince.IsZero():
		return c.verify(ctx, volume)
	case isReserved(volume) && !holders.any:
		return c.keepInherited(ctx, volume)
	default:
		return c.keepBooked(ctx, volume, holders)
	}
}

func (c *Controller) patch(ctx context.Context, volume *corev1.PersistentVolume, change func(*corev1.PersistentVolume)) error {
	return patch(ctx, c.Client, volume, change)
}

func (c *Controller) ref(volume *corev1.PersistentVolume) providers.VolumeRef {
	return pv.Ref(c.Cloud.Install(), volume)
}

func (c *Controller) pollInterval() time.Duration { return c.Cloud.Capabilities().PollInterval }

// slowRecheck is the time between looks at what only a person can mend.
func (c *Controller) slowRecheck() time.Duration {
	const rechecks = 6
	return rechecks * c.Recheck
}
