// Package explain says why a Pod is where it is, or why it is nowhere yet. It needs no running manager.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/placement"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// Explanation is what `nebula explain` prints.
type Explanation struct {
	Summary string
	// Candidates are ranked as they would be now. It is empty if the Pod has no pool to use.
	Candidates []ranking.Candidate
	// Lacking has what each of the pool's enabled providers cannot do of what the Pod and its pool ask for.
	Lacking map[string][]providers.Feature
	// Volumes are the Pod's PVCs. Each that has a place ties the Pod to it.
	Volumes []ranking.Volume
}

// Pod ranks a Pod's candidates from what the cluster shows.
func Pod(ctx context.Context, cluster client.Reader, key client.ObjectKey) (Explanation, error) {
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

	explanation, err := rank(ctx, cluster, &pod, claims.Last())
	pending, isPending := errors.AsType[placement.PendingReason](err)
	if err != nil && !isPending {
		return Explanation{}, err
	}
	explanation.Summary = progress(&pod, claims)
	if explanation.Summary != "" {
		return explanation, nil
	}
	if !isPending {
		// Only the manager knows the other reasons to wait, and it tells them to the Pod.
		pending.Message, err = lastEvent(ctx, cluster, &pod)
		if err != nil {
			return Explanation{}, err
		}
	}
	explanation.Summary = "Waiting: " + pending.Message + "."
	return explanation, nil
}

// rank fills in all but the summary. Its error is a placement.PendingReason if the ranking shows why the Pod would wait.
func rank(ctx context.Context, cluster client.Reader, pod *corev1.Pod, last *v1alpha1.NodeClaim) (Explanation, error) {
	explanation := Explanation{Lacking: map[string][]providers.Feature{}}
	snapshot, err := placement.TakeSnapshot(ctx, cluster, &market.Catalog{Reader: cluster}, volumes.Everything(cluster), beforePlacement(pod), last)
	if err != nil {
		return explanation, err
	}
	explanation.Volumes = snapshot.Request.Volumes

	state := ranking.State{Providers: snapshot.Providers, Blocks: snapshot.Pool.Status.Blocked}
	for _, entry := range snapshot.Pool.Spec.Providers {
		if _, enabled := snapshot.Providers[entry.Name]; enabled {
			fit := ranking.FitOf(snapshot.Request, snapshot.Pool.Spec, entry, state)
			explanation.Lacking[entry.Name] = append(append([]providers.Feature{}, fit.Missing...), fit.Forgone...)
		}
	}
	used, err := usedByOthers(ctx, cluster, snapshot.Pool.Name, pod)
	if err != nil {
		return explanation, err
	}
	explanation.Candidates = snapshot.Rank(snapshot.Pool.Status.Blocked, used)
	if !ranking.AnyUsable(explanation.Candidates) {
		return explanation, placement.PendingReason{Message: fmt.Sprintf("NodePool %q has no candidate", snapshot.Pool.Name)}
	}
	return explanation, nil
}

func usedByOthers(ctx context.Context, cluster client.Reader, pool string, pod *corev1.Pod) (ranking.Usage, error) {
	claims, err := lifecycle.ListOwners(ctx, cluster)
	var used ranking.Usage
	for _, claim := range claims {
		if claim.Spec.PoolRef == pool && claim.Spec.PodRef.UID != pod.UID && !lifecycle.Ended(claim) {
			used = used.Plus(ranking.UsageOf(claim))
		}
	}
	return used, err
}

// beforePlacement undoes the Pod's placement, which would rule out every other provider.
// A Pod that waits to restart keeps it, as that Pod really has no other.
func beforePlacement(pod *corev1.Pod) *corev1.Pod {
	if lifecycle.Gated(pod) || lifecycle.AwaitsInstance(pod) {
		return pod
	}
	pod = pod.DeepCopy()
	pod.Spec.NodeName = ""
	delete(pod.Spec.NodeSelector, v1alpha1.ProviderLabel)
	lifecycle.DropCapacityRevision(pod)
	return pod
}

// progress describes a Pod that does not wait for placement. It is empty for one that does.
func progress(pod *corev1.Pod, claims lifecycle.Claims) string {
	if lifecycle.Terminal(pod) {
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", pod.Status.Phase, pod.Status.Message), ": ") + "."
	}
	if !claims.AllEnded() {
		return describe(claims.Last())
	}
	for _, gate := range pod.Spec.SchedulingGates {
		if gate != lifecycle.Gate() {
			return fmt.Sprintf("Waiting: nothing is bought while the gate %s holds the Pod.", gate.Name)
		}
	}
	if !podspec.OptedIn(pod) && lifecycle.Gated(pod) {
		return fmt.Sprintf("Waiting: the Pod has lost its label %s=true.", v1alpha1.EnabledLabel)
	}
	return ""
}

func describe(claim *v1alpha1.NodeClaim) string {
	if claim.Status.State == v1alpha1.StatePending && (claim.Spec.HasRelay() || claim.Spec.HasVolumes()) {
		why := conditions.GetMessage(claim, meta.ReadyCondition)
		return "Waiting: " + strings.TrimSuffix(why, ".") + "."
	}
	offer := ranking.NameOf(claim.Spec)
	price := "an unknown price"
	if claim.Price() != "" {
		price = "$" + claim.Price() + " an hour"
	}
	return fmt.Sprintf("%s on %s at %s (attempt %d, NodeClaim %s).", claim.Status.Phase, offer, price, claim.Spec.Attempt, claim.Name)
}

// lastEvent returns what the manager last told the Pod.
func lastEvent(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (string, error) {
	var events corev1.EventList
	ours := client.MatchingFields{"involvedObject.uid": string(pod.UID), "source": kube.EventSource}
	if err := cluster.List(ctx, &events, client.InNamespace(pod.Namespace), ours); err != nil {
		return "", err
	}
	if len(events.Items) == 0 {
		return "the manager has not acted on the Pod yet; check that it runs", nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		// Timestamps are whole seconds, and an Event's name ends in the time of its creation.
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return last.Message, nil
}
