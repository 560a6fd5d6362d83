package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/state"
)

// Explanation says why a Pod is where it is, or why it is nowhere yet.
type Explanation struct {
	Summary string
	// Candidates are ranked as they would be now. It is empty if the Pod has no pool to use.
	Candidates []ranking.Candidate
	// Lacking has what each of the pool's enabled providers cannot do, for any Pod.
	Lacking map[string][]providers.Feature
}

// Explain ranks a Pod's candidates from what the cluster shows, with no manager.
func Explain(ctx context.Context, cluster client.Reader, key client.ObjectKey) (Explanation, error) {
	var pod corev1.Pod
	if err := cluster.Get(ctx, key, &pod); err != nil {
		return Explanation{}, err
	}
	if !lifecycle.Confined(&pod) {
		return Explanation{Summary: fmt.Sprintf("Not Nebula's: the Pod was not created with the label %s=true.", v1alpha1.EnabledLabel)}, nil
	}
	claims, err := lifecycle.ClaimsOf(ctx, cluster, pod.UID)
	if err != nil {
		return Explanation{}, err
	}
	var candidates []ranking.Candidate
	s, err := newSurvey(ctx, cluster, &market.Catalog{Reader: cluster}, asAsked(&pod), claims.Last())
	var used ranking.Usage
	lacking := map[string][]providers.Feature{}
	if err == nil {
		for name, provider := range s.providers {
			lacking[name] = providers.Lacking(provider.Features)
		}
		used, err = usedByOthers(ctx, cluster, s.pool.Name, &pod)
	}
	if err == nil {
		if candidates = s.rank(s.pool.Status.Blocked, used); candidates[0].Rejection != "" && noRoom(s.pool.Name, candidates) == nil {
			err = hold{message: fmt.Sprintf("NodePool %q has no candidate", s.pool.Name)}
		}
	}
	why, held := errors.AsType[hold](err)
	if err != nil && !held {
		return Explanation{}, err
	}

	summary := progress(&pod, claims)
	if summary == "" && !held {
		// The other holds are the manager's to know, and it tells the Pod.
		if why.message, err = lastWord(ctx, cluster, &pod); err != nil {
			return Explanation{}, err
		}
	}
	return Explanation{Summary: cmp.Or(summary, "Waiting: "+why.message+"."), Candidates: candidates, Lacking: lacking}, nil
}

func usedByOthers(ctx context.Context, cluster client.Reader, pool string, pod *corev1.Pod) (used ranking.Usage, _ error) {
	claims, err := lifecycle.ListOwners(ctx, cluster)
	for _, claim := range claims {
		if claim.Spec.PoolRef == pool && claim.Spec.PodRef.UID != pod.UID && claim.Status.Phase != v1alpha1.Terminated {
			used = used.Plus(ranking.UsageOf(claim))
		}
	}
	return used, err
}

// asAsked undoes the Pod's placement, which would rule out every other provider.
// For a Pod that waits to restart, that is the answer.
func asAsked(pod *corev1.Pod) *corev1.Pod {
	if lifecycle.Gated(pod) || lifecycle.Restarting(pod) {
		return pod
	}
	pod = pod.DeepCopy()
	pod.Spec.NodeName = ""
	delete(pod.Spec.NodeSelector, v1alpha1.ProviderLabel)
	return pod
}

// progress describes a Pod that is not waiting for placement.
func progress(pod *corev1.Pod, claims lifecycle.Claims) string {
	if lifecycle.Terminal(pod) {
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", pod.Status.Phase, pod.Status.Message), ": ") + "."
	}
	if !claims.Ended() {
		claim := claims.Last()
		offer := ranking.OfferName(claim.Spec.Provider, claim.Spec.Region, claim.Spec.CapacityType)
		price := "an unknown price"
		if claim.Price() != "" {
			price = "$" + claim.Price() + " an hour"
		}
		return fmt.Sprintf("%s on %s at %s (attempt %d, NodeClaim %s).", claim.Status.Phase, offer, price, claim.Spec.Attempt, claim.Name)
	}
	if other := slices.IndexFunc(pod.Spec.SchedulingGates, func(g corev1.PodSchedulingGate) bool { return g != lifecycle.Gate() }); other >= 0 {
		return fmt.Sprintf("Waiting: nothing is bought while the gate %s holds the Pod.", pod.Spec.SchedulingGates[other].Name)
	}
	if !podspec.OptedIn(pod) && lifecycle.Gated(pod) {
		return fmt.Sprintf("Waiting: the Pod has lost its label %s=true.", v1alpha1.EnabledLabel)
	}
	return ""
}

func lastWord(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (string, error) {
	var events corev1.EventList
	err := cluster.List(ctx, &events, client.InNamespace(pod.Namespace),
		client.MatchingFields{"involvedObject.uid": string(pod.UID), "source": state.Component})
	if err != nil || len(events.Items) == 0 {
		return "the manager has not acted on the Pod yet; check that it runs", err
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		// Timestamps are whole seconds, and names end in the time of creation.
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Message, nil
}
