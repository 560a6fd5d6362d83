package placement

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/reasons"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/images"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// choice is the offer for a Pod's next attempt.
type choice struct {
	ranking.Candidate
	// tried has the offers that this round of failover has tried before.
	tried []string
	// soldOutZones has those in which this offer has had no machine for the Pod's new volumes.
	soldOutZones []string
	image        images.Image
	// agent is nil on the direct path.
	agent *v1alpha1.AgentSpec
}

// place creates the Pod's next claim. Otherwise it returns a PendingReason, and the time after which that may lift by itself.
func (c *Controller) place(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims) (time.Duration, error) {
	if last := claims.Last(); last != nil {
		// The cache can be ahead of the events that the tracker has had.
		c.Quota.Release(last)
	}
	if c.Quota.HasMachine(pod.UID) {
		// The cache has yet to show the claim that an earlier pass created, or someone has removed that claim by force.
		return c.Recheck, nil
	}
	// This comes before the look at the lists, or one could arrive in between.
	unlisted := c.unlisted(pod)
	run, err := c.findLostRun(ctx, pod, claims)
	if err != nil {
		return c.Recheck, err
	}
	if run.Claim != "" {
		return c.adopt(ctx, pod, claims, run)
	}
	return c.buy(ctx, pod, claims, unlisted)
}

// buy creates a claim for the best offer that the Pod may have. It waits for the list of each of the pool's providers in unlisted.
func (c *Controller) buy(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims, unlisted []string) (time.Duration, error) {
	now := c.Clock.Now()
	last := claims.Last()
	if until, pending := c.backoff(pod, last); until.After(now) {
		return until.Sub(now), pending
	}
	snapshot, err := TakeSnapshot(ctx, c.Client, c.Catalog, c.Volumes.Candidates, pod, last)
	if err != nil {
		return 0, err
	}
	if err := c.checkEgress(ctx, pod, &snapshot.Pool); err != nil {
		return c.Recheck, err
	}
	if wait, err := c.checkVolumes(ctx, snapshot, pod, claims); err != nil {
		return wait, err
	}
	// A Node can outlast its provider's place in --providers.
	maps.DeleteFunc(snapshot.Providers, func(name string, _ ranking.Provider) bool { return c.Providers[name] == nil })
	c.useCurrentSettings(snapshot)

	wait, err := c.buyFrom(ctx, snapshot, pod, claims, unlisted)
	if errors.Is(err, errImageUnread) {
		snapshot.Request.ImageUnread = true
		wait, err = c.buyFrom(ctx, snapshot, pod, claims, unlisted)
		// Nothing tells when the registry is back.
		wait = waits.Soonest(wait, c.Recheck)
	}
	return wait, err
}

func (c *Controller) buyFrom(
	ctx context.Context, snapshot *Snapshot, pod *corev1.Pod, claims lifecycle.Claims, unlisted []string,
) (time.Duration, error) {
	now := c.Clock.Now()
	last := claims.Last()
	pool := &snapshot.Pool
	payer, err := c.payerOf(ctx, pod, &snapshot.Namespace)
	if err != nil {
		return c.Recheck, err
	}
	if err := c.checkCounted(pod, payer, snapshot); err != nil {
		return c.Recheck, err
	}
	policies := c.Quota.Policies(snapshot.Owner(payer), pool)
	blocks, blockLifts := c.Blocklist.For(pool, now)
	candidates := snapshot.Rank(blocks, c.Quota.State(policies, v1alpha1.ClaimName(pod.UID, nextAttempt(pod, claims))))
	if !ranking.AnyUsable(candidates) {
		return blockLifts, c.ruleOut(pod, pool.Name, policies, candidates)
	}
	if verdict := c.Quota.Admit(pod, policies, candidates); verdict.Wait {
		return blockLifts, queuedBy(verdict)
	}

	if slices.ContainsFunc(pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool { return slices.Contains(unlisted, entry.Name) }) {
		return c.listRecheck(), queuedBy(c.Quota.KeepInPool(lifecycle.RefOf(pod), pool.Name))
	}

	chosen, rest := choose(candidates, snapshot, pod, last, now)
	if rest > 0 {
		return waits.Soonest(blockLifts, rest), pendingf("NoCandidate",
			"every candidate of NodePool %q was tried, and will be again; the last: %s", pool.Name, last.Status.Message)
	}
	if err := c.complete(ctx, &chosen, pod, last); err != nil {
		return c.Recheck, err
	}
	if last == nil {
		c.warnOfTwoPayers(pod, payer)
	}
	fit := ranking.FitOf(snapshot.Request, pool.Spec, poolEntry(&pool.Spec, chosen.Provider), ranking.State{Providers: snapshot.Providers, Blocks: blocks})
	if len(fit.Forgone) > 0 {
		c.Events.Event(pod, corev1.EventTypeWarning, "NoAgent", Forgoes(chosen.Provider, fit))
	}
	claim := c.newClaim(pod, payer, claims, snapshot, chosen)
	claim.Spec.EarlierCostUSD = c.earlierCost(ctx, pod, claims, "")
	return c.create(ctx, pod, claim, policies, snapshot.Volumes)
}

// ruleOut returns the PendingReason of a Pod that has no usable candidate.
func (c *Controller) ruleOut(pod *corev1.Pod, pool string, policies []scopes.Policy, candidates []ranking.Candidate) PendingReason {
	if at := slices.IndexFunc(candidates, func(candidate ranking.Candidate) bool { return candidate.RejectedBy != "" }); at >= 0 {
		c.Quota.RuleOut(pod, policies, candidates[at].RejectedBy)
	}
	return noCandidate(pool, candidates)
}

// choose returns the best candidate that this round of failover has not tried. If the
// round is over, and the next may not begin yet, it returns the time until it may.
func choose(
	candidates []ranking.Candidate, snapshot *Snapshot, pod *corev1.Pod, last *v1alpha1.NodeClaim, now time.Time,
) (choice, time.Duration) {
	if again, found := nextZone(candidates, snapshot.Request, last); found {
		return again, 0
	}
	best := choice{Candidate: candidates[0]}
	if last == nil || lifecycle.IsRun(last, pod) || reasons.Of(last.Status.Reason).NewRound {
		return best, 0
	}
	for _, candidate := range candidates {
		if candidate.Rejection == "" && !slices.Contains(last.Spec.Tried, candidate.String()) {
			return choice{Candidate: candidate, tried: last.Spec.Tried}, 0
		}
	}
	// Some refusals block nothing, so a new round needs a pause of its own.
	nextRound := last.Status.EndedAt.Add(snapshot.Pool.Spec.Failover.BlocklistTTL.Duration)
	return best, max(nextRound.Sub(now), 0)
}

// create writes a PersistentVolume for each of the wanted volumes that has none, and then the claim.
func (c *Controller) create(
	ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim, policies []scopes.Policy, wanted []volumes.Volume,
) (time.Duration, error) {
	verdict, taken := c.Quota.Reserve(claim, policies)
	if verdict.Wait {
		return 0, queuedBy(verdict)
	}
	if taken {
		// The cache has yet to show the claim that an earlier pass created, or that another Pod has got a volume with.
		return c.Recheck, nil
	}

	// Nothing is bought for a Pod that its Node has no room for.
	if _, err := c.Capacity.Reserve(ctx, pod, claim.Spec.Provider); err != nil {
		c.Quota.Cancel(claim)
		return 0, err
	}

	if err := c.Volumes.Reserve(ctx, claim, wanted); err != nil {
		c.Quota.Cancel(claim)
		return 0, err
	}

	err := c.Client.Create(ctx, claim)
	switch {
	case err == nil:
		c.Quota.Confirm(claim)
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err):
		// After any other error the claim may exist, so its reservation stays.
		c.Quota.Cancel(claim)
	}
	return 0, kube.IgnoreStale(err)
}
