package claims

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// Removed has the claims that left the cluster before Nebula was done with them. Each lives on
// here, and goes through its remaining states, until its machine has ended and the ledger has its run.
type Removed struct {
	mu    sync.Mutex
	byPod map[types.UID][]*removedClaim
}

// removedClaim is used only by the passes over its Pod, which never overlap.
type removedClaim struct {
	claim *v1alpha1.NodeClaim
	// followed means that the claim was removed by force, and that its machine is yet to be ended.
	followed bool
	// answeredAt is when the provider last answered about that machine, or else when the claim was removed.
	answeredAt time.Time
	// booked means that the ledger has had the run at least once.
	booked bool
}

func (r *Removed) add(removed *removedClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byPod == nil {
		r.byPod = map[types.UID][]*removedClaim{}
	}
	pod := removed.claim.Spec.PodRef.UID
	r.byPod[pod] = append(r.byPod[pod], removed)
}

func (r *Removed) drop(removed *removedClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := removed.claim.Spec.PodRef.UID
	r.byPod[pod] = slices.DeleteFunc(r.byPod[pod], func(other *removedClaim) bool { return other == removed })
	if len(r.byPod[pod]) == 0 {
		delete(r.byPod, pod)
	}
}

func (r *Removed) of(pod types.UID) []*removedClaim {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.byPod[pod])
}

func (r *Removed) keys() sets.Set[types.UID] {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := sets.New[types.UID]()
	for _, ofPod := range r.byPod {
		for _, removed := range ofPod {
			keys.Insert(removed.claim.Key())
		}
	}
	return keys
}

// updateStatus stands in for the API server, and reports whether the claim is one of those here.
func (r *Removed) updateStatus(after *v1alpha1.NodeClaim) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, removed := range r.byPod[after.Spec.PodRef.UID] {
		if removed.followed && removed.claim.UID == after.UID {
			updated := removed.claim.DeepCopy()
			updated.Status = after.Status
			removed.claim = updated
			return true
		}
	}
	return false
}

// claimGone takes in the last version of a claim.
func (c *Controller) claimGone(_ context.Context, change watch.ClaimEvent, queue watch.PodQueue) {
	if !c.Handles(change.Claim) {
		return
	}
	if !change.Forced() {
		c.forget(change.Claim)
	}
	if c.Store.wasBooked(change.Claim) {
		return
	}

	now := c.Clock.Now()
	claim := change.Claim.DeepCopy()
	claim.ResourceVersion = ""
	claim.DeletionTimestamp = new(metav1.NewTime(now))
	c.Store.Removed.add(&removedClaim{claim: claim, followed: change.Forced(), answeredAt: now})
	queue.Add(claim.Spec.PodRef)
}

// forget drops what this process remembers of a claim.
func (c *Controller) forget(claim *v1alpha1.NodeClaim) {
	c.Histories.Forget(claim.UID)
	c.Orders.forget(claim.UID)
	c.GPUs.Forget(claim)
	c.Reporter.notStopping(claim)
	if c.Provider != nil {
		c.Provider.Launches.Forget(claim.UID)
		c.Provider.Links.Drop(claim.Key())
	}
}

// passRemoved takes a removed claim as far as it can go now, and returns the time until the next pass is due.
func (c *Controller) passRemoved(ctx context.Context, removed *removedClaim, pod *corev1.Pod) (time.Duration, error) {
	if !removed.followed {
		return 0, c.bookLast(ctx, removed)
	}

	wait, err := c.pass(ctx, removed.claim, pod)
	if err != nil {
		return 0, err
	}
	if lifecycle.Ended(removed.claim) {
		// A Pod that still waits is looked up in the ledger as soon as the room is free. So the booking is tried first.
		defer c.letGo(removed)
		c.Output.save(ctx, removed.claim, pod)
		return 0, c.bookLast(ctx, removed)
	}

	answered := c.Histories.Of(removed.claim.UID).ProviderError == ""
	if answered {
		removed.answeredAt = c.Clock.Now()
	}
	if c.Clock.Since(removed.answeredAt) > c.VanishAfter {
		c.giveUp(ctx, removed)
		return 0, nil
	}
	// No accrual pass sees this claim.
	if answered || !removed.booked {
		removed.booked = c.book(ctx, removed.claim) == nil
	}
	c.Quota.Observe(removed.claim, false)
	return waits.Soonest(wait, c.Recheck), nil
}

// giveUp ends a removed claim's run as Vanished, as its provider does not answer.
func (c *Controller) giveUp(ctx context.Context, removed *removedClaim) {
	log.FromContext(ctx).Info("Gave up on the machine of a removed NodeClaim, as its provider does not answer", "claim", removed.claim.Name)
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	// If the ledger fails now, a later accrual pass does the same.
	if run, _ := c.Ledger.RunOfClaim(ctx, removed.claim.Key()); run.Claim != "" {
		_ = c.Ledger.BookVanished(ctx, run, time.Time{}, c.Clock.Now())
	}
	c.letGo(removed)
	c.Store.Removed.drop(removed)
}

// letGo frees the room of a claim that was removed by force.
func (c *Controller) letGo(removed *removedClaim) {
	if status, owed := machine.ResultOfRemoved(removed.claim.Status, c.Clock.Now()); owed {
		claim := removed.claim.DeepCopy()
		claim.Status = status
		c.Pods.KeepRemoved(claim)
	}
	c.Store.Removed.mu.Lock()
	removed.followed = false
	c.Store.Removed.mu.Unlock()
	c.Quota.Observe(removed.claim, true)
	c.forget(removed.claim)
}

// bookLast gives the ledger a removed claim's last state. The sweep deletes what the provider keeps of it.
func (c *Controller) bookLast(ctx context.Context, removed *removedClaim) error {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	if err := c.Ledger.BookRemoved(ctx, c.Clock.Now(), removed.claim); err != nil {
		return err
	}
	c.Store.Removed.drop(removed)
	return nil
}

func (c *Controller) book(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	_, err := c.Ledger.Book(ctx, c.Clock.Now(), *claim)
	return err
}
