// Package placement chooses an offer for each waiting Pod, writes the choice
// down as a NodeClaim, and lifts the Pod's gate once the claim has capacity.
package placement

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/capacity"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/images"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// Controller places the Pods that wait for an instance.
type Controller struct {
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Reader
	Pods    *pods.Cache
	Writer  pods.Writer
	Catalog *market.Catalog
	// Providers and Pollers have those that are enabled, by name.
	Providers map[string]providers.Provider
	Pollers   map[string]*cloud.Poller
	Images    *images.Resolver
	Keys      *link.Keys
	Relays    *relay.Cache
	Volumes   *volumes.Provisioner
	Ledger    *accrual.Ledger
	Events    record.EventRecorder

	Quota      *quota.Tracker
	Blocklist  *failover.Blocklist
	CrashLoops *failover.CrashLoops
	Backoff    failover.Backoff
	Waiting    *Waiting
	Capacity   *capacity.Controller

	// Workloads finds what each run is booked to.
	Workloads *workloads.Finder
	// MakesRelays is false if the manager has no image to run them from.
	MakesRelays bool
	// ManagerID names this process in the claims that it creates.
	ManagerID      string
	ManagerStarted time.Time
	// CostLabels are the keys that each run is attributed by.
	CostLabels []string
	Clock      clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
}

// Reconcile takes one Pod a step towards an instance, or tells it why it waits.
func (c *Controller) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	// This comes before any read, so that a change during this pass starts another.
	c.Waiting.add(ref)
	lookup, claims, err := c.Pods.WithClaims(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	pod := lookup.Pod
	if pod == nil || !lifecycle.NeedsInstance(pod, claims.Last(), c.Clock.Now()) {
		c.Quota.Leave(ref)
		c.Waiting.remove(ref)
		return watch.Requeue(lookup, 0, c.Recheck), nil
	}

	wait, err := c.advance(ctx, pod, claims)
	pending, isPending := errors.AsType[PendingReason](err)
	if !pending.queued {
		// The Pod keeps its place in the queue through a failover.
		c.Quota.StepAside(ref)
	}
	pending = c.Waiting.afterPatience(ref, pending, c.Recheck)
	if pending.volume {
		wait = waits.Soonest(wait, c.Recheck)
	}
	if isPending || err == nil {
		if err := c.showVolumes(ctx, pod, pending); err != nil {
			return reconcile.Result{}, err
		}
	}
	if isPending {
		reminder := c.Waiting.tell(pod, pending)
		return watch.Requeue(lookup, waits.Soonest(wait, reminder), c.Recheck), nil
	}
	c.Waiting.remove(ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	return watch.Requeue(lookup, wait, c.Recheck), nil
}

// advance returns a PendingReason if the Pod must wait, and the time after which that may change by itself.
func (c *Controller) advance(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims) (time.Duration, error) {
	if ready := cmp.Or(claims.Current(pod), claims.Connected(pod)); ready != nil && lifecycle.Gated(pod) {
		return c.ungate(ctx, pod, ready)
	}
	if last := claims.Last(); last != nil && machine.Connected(last.Status) && !machine.Ran(last.Status) && last.Status.Reason == "" {
		// A Pod that restarts has a new volume if its PVC was replaced by force.
		if bound, err := c.bindVolumes(ctx, pod, last); !bound {
			return c.Recheck, err
		}
	}
	// A Pod that loses its label still restarts, but gets no first instance.
	if claims.AllowAnother(pod) && (podspec.OptedIn(pod) || lifecycle.Bound(pod)) {
		return c.place(ctx, pod, claims)
	}
	if lifecycle.Bound(pod) && !claims.AllEnded() {
		// An earlier manager may have made this restart's claim. The Pod needs its place in the queue if that claim fails.
		c.Quota.Join(pod, accrual.OwnerOf(&claims.Last().Spec))
	}
	return c.awaitRelay(ctx, claims.Last())
}

// awaitRelay returns a PendingReason if something keeps the claim's relay from running, and so holds its launch. The claim may be nil.
func (c *Controller) awaitRelay(ctx context.Context, claim *v1alpha1.NodeClaim) (time.Duration, error) {
	if claim == nil || !claim.Spec.HasRelay() || claim.Status.State != v1alpha1.StatePending {
		return 0, nil
	}
	// A relay that the API server refuses causes no event, so this looks again in any case.
	relays := c.Relays.Of(ctx, claim)
	obstacle := cmp.Or(relays.Obstacle(), relays.Overdue(c.Clock.Now()))
	if obstacle == "" {
		return c.Recheck, nil
	}
	return c.Recheck, PendingReason{Reason: "RelayPending", Message: machine.AwaitingRelay(obstacle)}
}
