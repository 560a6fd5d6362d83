package capacity

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// podHandler keeps the tally up to date with one of the caches of Pods.
func (c *Controller) podHandler(cache int) handler.TypedFuncs[*corev1.Pod, reconcile.Request] {
	return handler.TypedFuncs[*corev1.Pod, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Pod], queue watch.Queue[reconcile.Request]) {
			c.countPod(e.Object, cache, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], queue watch.Queue[reconcile.Request]) {
			if e.ObjectOld.UID != e.ObjectNew.UID {
				// A watch that was cut off shows a replacement as an update.
				c.tally.unbind(cachedPod{pod: e.ObjectOld.UID, cache: cache})
			}
			c.countPod(e.ObjectNew, cache, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Pod], _ watch.Queue[reconcile.Request]) {
			c.tally.unbind(cachedPod{pod: e.Object.UID, cache: cache})
		},
	}
}

// countPod counts as the scheduler does: a bound Pod takes room until it has ended or is gone, even while it terminates.
func (c *Controller) countPod(pod *corev1.Pod, cache int, queue watch.Queue[reconcile.Request]) {
	node := pod.Spec.NodeName
	if !strings.HasPrefix(node, v1alpha1.NodeName("")) {
		return
	}
	seen := cachedPod{pod: pod.UID, cache: cache}
	requests, excess := c.limits.requestsOf(pod)
	if lifecycle.Terminal(pod) || excess != nil {
		c.tally.unbind(seen)
		return
	}
	c.tally.bind(seen, share{node: node, requests: requests})
	if c.tally.lacksHeadroom(node) {
		queue.Add(requestFor(node))
	}
}

func (c *Controller) newReservation(pod *corev1.Pod, provider string) (reservation, error) {
	requests, excess := c.limits.requestsOf(pod)
	if excess != nil {
		return reservation{}, fmt.Errorf("reserve room on a virtual Node: %s", excess.message())
	}
	return reservation{share: share{node: v1alpha1.NodeName(provider), requests: requests}, pod: lifecycle.RefOf(pod), at: c.Clock.Now()}, nil
}

// countClaimsOnce restores the reservations of the Pods that an earlier manager was launching.
func (c *Controller) countClaimsOnce(ctx context.Context) error {
	select {
	case <-c.counted:
		return nil
	default:
	}

	var claims v1alpha1.NodeClaimList
	if err := c.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range claims.Items {
		claim := &claims.Items[i]
		pod := c.Pods.Cached(claim.Spec.PodRef)
		if pod == nil || lifecycle.Bound(pod) || !leadsToBinding(claim) {
			continue
		}
		// A Pod that is too large will never bind, and needs no room.
		if held, err := c.newReservation(pod, claim.Spec.Provider); err == nil {
			c.tally.reserve(held)
		}
	}
	close(c.counted)
	return nil
}

// releaseUnused drops the reservations of Pods that are no longer on their way to the Node, as after a failed launch.
// It spares a new reservation, whose claim the cache may not have yet.
func (c *Controller) releaseUnused(ctx context.Context, node string) error {
	for _, held := range c.tally.reservedBefore(node, c.Clock.Now().Add(-c.Recheck)) {
		needed, err := c.needsReservation(ctx, held.pod)
		if err != nil {
			return err
		}
		if !needed {
			c.tally.release(held)
		}
	}
	return nil
}

func (c *Controller) needsReservation(ctx context.Context, ref v1alpha1.PodRef) (bool, error) {
	lookup, claims, err := c.Pods.WithClaims(ctx, ref)
	if err != nil || lookup.Pod == nil || lifecycle.Bound(lookup.Pod) || len(claims) == 0 {
		return false, err
	}
	return leadsToBinding(claims.Last()), nil
}

// leadsToBinding includes an ended attempt for which the gate may have been lifted, as its Pod must bind to learn of that.
func leadsToBinding(claim *v1alpha1.NodeClaim) bool {
	return !lifecycle.Ended(claim) || machine.Ran(claim.Status) || machine.Connected(claim.Status)
}
