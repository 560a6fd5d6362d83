// Package placement chooses an offer for each waiting Pod.
package placement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/state"
)

type controller struct {
	*state.Shared
	costLabels []string
	waiting    *waitingRoom
	lines      *lines
	room       *room
}

// Setup adds the placement controller to the manager.
func Setup(mgr manager.Manager, shared *state.Shared, costLabels []string) error {
	c := &controller{Shared: shared, costLabels: costLabels, waiting: newWaitingRoom(shared), lines: newLines(), room: newRoom()}
	return c.watch(mgr, shared.PodController(mgr, "placement", nil)).Complete(c)
}

func (c *controller) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	// Before any read, so that a change during this pass starts another.
	c.waiting.enter(ref)
	pod, claims, watched, err := c.WithClaims(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	var wait time.Duration
	switch {
	case pod == nil || !lifecycle.NeedsInstance(pod, claims.Last(), c.Clock.Now()):
	case claims.Current(pod) != nil:
		err = c.ungate(ctx, pod, claims.Current(pod))
	case claims.Ended() && (podspec.OptedIn(pod) || lifecycle.Restarting(pod)):
		wait, err = c.place(ctx, pod, claims.Last())
	}
	why, held := errors.AsType[hold](err)
	if !held || !why.inLine() {
		// It keeps its place through a failover.
		c.lines.leave(ref, pod != nil && lifecycle.NeedsInstance(pod, claims.Last(), c.Clock.Now()))
	} else {
		var blocks bool
		if why, blocks = c.lines.wait(ref, why); blocks {
			wait = c.Timing.Recheck
		}
	}
	if !held {
		c.waiting.leave(ref)
		return c.Result(wait, watched, err)
	} else if why.reason != "" {
		wait = lifecycle.Soonest(wait, c.waiting.announce(pod, why))
	}
	return c.Result(wait, watched, nil)
}

// ungate points the Pod at the claim's Node and lets the scheduler have it, in one write.
func (c *controller) ungate(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) error {
	chosen, set := pod.Spec.NodeSelector[v1alpha1.ProviderLabel]
	if !lifecycle.Gated(pod) || c.Writes.Stale(pod) || set && chosen != claim.Spec.Provider {
		// A selector that came after the launch cannot be changed. The Pod fails for not binding.
		return nil
	}
	before := pod
	pod = pod.DeepCopy()
	if pod.Spec.NodeSelector == nil {
		pod.Spec.NodeSelector = map[string]string{}
	}
	pod.Spec.NodeSelector[v1alpha1.ProviderLabel] = claim.Spec.Provider
	pod.Spec.SchedulingGates = nil
	lifecycle.Annotate(pod, claim)
	return state.IgnoreStale(c.PatchPod(ctx, before, pod))
}

// place creates the Pod's next claim. Otherwise it returns a hold, and the time
// after which that may lift by itself.
func (c *controller) place(ctx context.Context, pod *corev1.Pod, last *v1alpha1.NodeClaim) (time.Duration, error) {
	now := c.Clock.Now()
	if until, why := c.backoff(pod, last); until.After(now) {
		return until.Sub(now), why
	}
	s, err := newSurvey(ctx, c.Client, c.Catalog, pod, last)
	if err != nil {
		return 0, err
	}
	// A Node can outlast its provider's place in --providers.
	maps.DeleteFunc(s.providers, func(name string, _ ranking.Provider) bool { return c.Providers[name] == nil })
	if last != nil {
		// The cache can be ahead of its events.
		c.room.observe(last, false)
	}
	blocks, lifts := c.Blocklist.For(&s.pool, now)
	candidates := s.rank(blocks, c.room.used(s.pool.Name, v1alpha1.ClaimName(pod.UID, nextAttempt(pod, last)), now))
	if err := c.admit(pod, &s.pool, s.request, candidates); err != nil {
		return lifts, err
	}

	var tried []string
	if last != nil && !lifecycle.Ran(last) && last.Status.Reason != v1alpha1.ReasonSuperseded && last.Status.Reason != v1alpha1.ReasonBudgetExhausted {
		tried = last.Spec.Tried
	}
	next := slices.IndexFunc(candidates, func(c ranking.Candidate) bool { return c.Rejection == "" && !slices.Contains(tried, c.String()) })
	if next < 0 {
		// Some refusals block nothing, so a new round needs a pause of its own.
		if rest := last.Status.EndedAt.Add(s.pool.Spec.Failover.BlocklistTTL.Duration).Sub(now); rest > 0 {
			return lifecycle.Soonest(lifts, rest), hold{"NoCandidate", fmt.Sprintf(
				"every candidate of NodePool %q was tried, and will be again; the last: %s", s.pool.Name, last.Status.Message)}
		}
		next, tried = 0, nil
	}

	_, _, err = podspec.Resolve(ctx, c.Live, pod, v1alpha1.NodeName(candidates[next].Provider))
	if missing, ok := errors.AsType[podspec.UnresolvedError](err); ok {
		return c.Timing.Recheck, hold{"MissingReference", missing.Error()}
	} else if err != nil {
		return 0, err
	}
	return c.create(ctx, s, candidates[next], c.newClaim(ctx, pod, s, candidates[next], last, tried))
}

// admit returns a hold unless the Pod has a candidate, and the budget, the room and its turn.
func (c *controller) admit(pod *corev1.Pod, pool *v1alpha1.NodePool, request ranking.Request, candidates []ranking.Candidate) error {
	full := noRoom(pool.Name, candidates)
	if candidates[0].Rejection == "" {
		full = nil
	} else if full == nil {
		return noCandidate(pool.Name, candidates)
	}
	c.lines.join(pod, pool.Name)
	if pool.Spec.Budget != nil {
		standing := c.Spending.Roughly(pool, c.Clock.Now())
		if reason, message := standing.Hold(); errors.Is(standing.Unknown, state.ErrUnread) && !standing.Exhausted() {
			// The pool's controller is about to read it, and wakes the line.
			return hold{}
		} else if reason != "" {
			return hold{reason, fmt.Sprintf("NodePool %q: %s", pool.Name, message)}
		}
	}
	if full != nil || !ranking.Limited(pool.Spec.Limits, request) {
		return full
	}
	// A small Pod may not pass a large one, or the large one might never start.
	if !c.lines.first(lifecycle.RefOf(pod)) {
		return notFirst
	}
	return nil
}

func (c *controller) create(ctx context.Context, s *survey, choice ranking.Candidate, claim *v1alpha1.NodeClaim) (time.Duration, error) {
	fits := func(used ranking.Usage) bool {
		choice = choice.WithinLimits(s.request, s.pool.Spec, used)
		return !choice.NoRoom
	}
	reserved, exists := c.room.reserve(claim, fits, c.Clock.Now())
	if !reserved {
		return 0, noRoom(s.pool.Name, []ranking.Candidate{choice})
	}
	// It has its room, so the next Pod need not wait for the API server.
	if c.lines.leave(claim.Spec.PodRef, true); exists {
		return c.Timing.Recheck, nil
	}
	err := c.Client.Create(ctx, claim)
	if err == nil {
		c.room.confirm(claim.Name)
	} else if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		c.room.cancel(claim.Name)
	}
	return 0, state.IgnoreStale(err)
}

// backoff returns when a crash stops holding the Pod: its own, or its owner's.
func (c *controller) backoff(pod *corev1.Pod, last *v1alpha1.NodeClaim) (time.Time, hold) {
	if !lifecycle.Restarting(pod) {
		return c.CrashLoops.Until(pod), hold{"BackOff", "backing off, because other Pods of " + podspec.Owner(pod) + " keep failing"}
	}
	delay := c.Timing.Delay(c.crashes(pod, last))
	ended := lifecycle.Container(pod).LastTerminationState.Terminated.FinishedAt
	return ended.Add(delay), hold{"BackOff", fmt.Sprintf("backing off for %s before the container is restarted", delay)}
}

// crashes counts the Pod's runs since its last stable one, which is itself counted.
func (c *controller) crashes(pod *corev1.Pod, last *v1alpha1.NodeClaim) int32 {
	if !lifecycle.Restarting(pod) {
		return 0
	}
	switch run := lifecycle.Container(pod).LastTerminationState.Terminated; {
	case last == nil || run.FinishedAt.Sub(run.StartedAt.Time) >= c.Timing.Stable:
		return 1
	case lifecycle.Ran(last):
		return last.Spec.Crashes + 1
	default:
		return last.Spec.Crashes
	}
}
