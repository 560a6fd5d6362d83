// Package claims takes each NodeClaim from its launch to its removal. It is the only
// code that launches or terminates an instance. The rules are in package machine:
// this package gathers the facts, calls machine.Next, stores the status, and acts.
package claims

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/gpus"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// shortRetry is the wait after a pass that went by something stale.
const shortRetry = 100 * time.Millisecond

// Provider is the manager's link to one provider that is enabled.
type Provider struct {
	Client   *cloud.Client
	Poller   *cloud.Poller
	Launches *cloud.Launches
	Links    *link.Links
	Runtimes runtime.Runtimes
}

// Controller moves claims through their states. Each provider has its own, so that one
// which hangs holds up no other. One more has the claims of providers that are not enabled.
type Controller struct {
	// Name labels the controller's logs and metrics.
	Name string
	// Handles picks the controller's claims.
	Handles func(*v1alpha1.NodeClaim) bool
	// Provider is nil in the controller for providers that are not enabled.
	Provider *Provider
	// ManagerID names this process, as the annotation of the claims that it has created does.
	ManagerID string

	Store  Store
	Pods   *pods.Cache
	Relays *relay.Cache
	// Unattached has the claims whose volumes their provider will not attach.
	Unattached volumes.Refusals
	Quota      *quota.Tracker
	GPUs       *gpus.Monitor
	Histories  *cloud.Histories
	LastSeen   *cloud.LastSeen
	Ledger     *accrual.Ledger
	Catalog    *market.Catalog
	Keys       *link.Keys
	Orders     *Orders
	Output     *Output
	Reporter   *Reporter
	Clock      clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration
	// HandshakeTimeout is how long an agent that is up may stay out of reach before its Pod has started.
	HandshakeTimeout time.Duration
	// VanishAfter is how long a provider may fail to answer about the machine of a claim that was removed by force.
	VanishAfter time.Duration
}

// SetupWithManager adds the controller to the manager. It hears of budgets and of removed claims from the quota controller.
func (c *Controller) SetupWithManager(mgr manager.Manager, news *quota.Controller) error {
	b := watch.PodController{Name: c.Name, Pods: c.Pods, Recheck: c.Recheck, OnlyClaims: c.Handles}.Builder(mgr).
		WatchesRawSource(watch.Channel(news.Removals(), c.claimGone)).
		WatchesRawSource(watch.Channel(news.Subscribe(), c.budgetChecked))
	if c.Provider == nil {
		return b.Complete(c)
	}
	if err := mgr.Add(manager.RunnableFunc(c.drainAtShutdown)); err != nil {
		return err
	}
	return volumes.WakePods(b, c.Store.Client).
		WatchesRawSource(watch.Channel(c.Provider.Poller.Changes(), c.instanceChanged)).
		WatchesRawSource(watch.Channel(c.Provider.Links.Changes(), c.instanceChanged)).
		WatchesRawSource(c.Relays.Changes()).
		Complete(c)
}

func (*Controller) budgetChecked(_ context.Context, check quota.Check, queue watch.PodQueue) {
	for _, pod := range check.ToEnd {
		queue.Add(pod)
	}
}

func (c *Controller) instanceChanged(ctx context.Context, key types.UID, queue watch.PodQueue) {
	var claims v1alpha1.NodeClaimList
	// A read of the cache fails only at shutdown.
	_ = c.Store.Client.List(ctx, &claims, client.MatchingFields{lifecycle.KeyField: string(key)}, client.UnsafeDisableDeepCopy)
	for i := range claims.Items {
		queue.Add(claims.Items[i].Spec.PodRef)
	}
}

// Reconcile makes a pass over each of a Pod's claims that has not ended.
func (c *Controller) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	claims := c.Pods.Claims(ref.UID)
	var open []*v1alpha1.NodeClaim
	for i := range claims {
		if claim := &claims[i]; c.Handles(claim) && claim.Status.State != v1alpha1.StateEnded {
			open = append(open, claim)
		}
	}
	removed := c.Store.Removed.of(ref.UID)
	if len(open) == 0 && len(removed) == 0 {
		return reconcile.Result{}, nil
	}

	lookup, err := c.Pods.Get(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	var soonest time.Duration
	var failures []error
	for _, claim := range open {
		wait, err := c.pass(ctx, claim, lookup.Pod)
		if apierrors.IsConflict(err) || errors.Is(err, errSpendUnread) || errors.Is(err, errPodChanged) || errors.Is(err, volumes.ErrNotReady) {
			// None is a fault, and no event may follow: the other write may have been of the cost alone.
			soonest = waits.Soonest(soonest, shortRetry)
			continue
		}
		soonest = waits.Soonest(soonest, wait)
		failures = append(failures, kube.IgnoreStale(err))
	}
	for _, claim := range removed {
		wait, err := c.passRemoved(ctx, claim, lookup.Pod)
		soonest = waits.Soonest(soonest, wait)
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return reconcile.Result{}, err
	}
	return watch.Requeue(lookup, soonest, c.Recheck), nil
}
