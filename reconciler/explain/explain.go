// Package explain says why a Pod is where it is, or why it is nowhere yet. It needs no running manager.
// Someone who may read only the Pod's namespace gets what the Pod and its Events show.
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Unranked means that the user may not read all that the ranking goes by.
	Unranked bool
	// Cost is nil until a Pod has ended.
	Cost *Cost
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
	explanation, err := fromClaims(ctx, cluster, &pod)
	if apierrors.IsForbidden(err) {
		explanation, err = fromPod(ctx, cluster, &pod)
	}
	explanation.Cost = costOf(pod)
	return explanation, err
}

func fromClaims(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (Explanation, error) {
	claims, err := lifecycle.ClaimsOf(ctx, cluster, pod.UID)
	if err != nil {
		return Explanation{}, err
	}

	explanation, err := rank(ctx, cluster, pod, claims.Last())
	pending, isPending := errors.AsType[placement.PendingReason](err)
	if err != nil && !isPending {
		return Explanation{}, err
	}
	explanation.Summary = progress(pod, claims)
	if explanation.Summary != "" {
		return explanation, nil
	}
	if !isPending {
		// Only the manager knows the other reasons to wait, and it tells them to the Pod.
		pending.Message, err = lastEvent(ctx, cluster, pod)
		if err != nil {
			return Explanation{}, err
		}
	}
	explanation.Summary = "Waiting: " + cmp.Or(pending.Message, "the manager has not acted on the Pod yet; check that it runs") + "."
	return explanation, nil
}

// fromPod needs no right outside the Pod's namespace.
func fromPod(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (Explanation, error) {
	explanation := Explanation{Summary: progress(pod, nil), Lacking: map[string][]providers.Feature{}, Unranked: true}
	if explanation.Summary != "" {
		return explanation, nil
	}
	if !lifecycle.Gated(pod) && !lifecycle.AwaitsInstance(pod) {
		capacityType := v1alpha1.CapacityType(pod.Annotations[v1alpha1.CapacityTypeAnnotation])
		offer := ranking.OfferName(pod.Spec.NodeSelector[v1alpha1.ProviderLabel], pod.Annotations[v1alpha1.RegionAnnotation], capacityType)
		explanation.Summary = fmt.Sprintf("%s on %s at %s.", pod.Status.Phase, offer, describePrice(pod.Annotations[v1alpha1.PriceAnnotation]))
		return explanation, nil
	}

	// A launch that is under way has no Event, so the last one may be out of date.
	told, err := lastEvent(ctx, cluster, pod)
	explanation.Summary = "Waiting for a machine. Nebula has told the Pod of no obstacle."
	if told != "" {
		explanation.Summary = "Waiting for a machine. Nebula last told the Pod: " + told + "."
	}
	return explanation, err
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
	taken, err := takenByOthers(ctx, cluster, snapshot, pod)
	if err != nil {
		return explanation, err
	}
	explanation.Candidates = snapshot.Rank(snapshot.Pool.Status.Blocked, taken)
	if !ranking.AnyUsable(explanation.Candidates) {
		return explanation, placement.PendingReason{Message: fmt.Sprintf("NodePool %q has no candidate", snapshot.Pool.Name)}
	}
	return explanation, nil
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
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", pod.Status.Phase, cmp.Or(pod.Status.Message, firstFailure(pod))), ": ") + "."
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
	return fmt.Sprintf("%s on %s at %s (attempt %d, NodeClaim %s).", claim.Status.Phase, offer, describePrice(claim.Price()), claim.Spec.Attempt, claim.Name)
}

func describePrice(usdPerHour string) string {
	if usdPerHour == "" {
		return "an unknown price"
	}
	return "$" + usdPerHour + " an hour"
}

// lastEvent returns what the manager last told the Pod, if anything.
func lastEvent(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (string, error) {
	var events corev1.EventList
	ours := client.MatchingFields{"involvedObject.uid": string(pod.UID), "source": kube.EventSource}
	if err := cluster.List(ctx, &events, client.InNamespace(pod.Namespace), ours); err != nil {
		return "", err
	}
	if len(events.Items) == 0 {
		return "", nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		// Timestamps are whole seconds, and an Event's name ends in the time of its creation.
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return last.Message, nil
}

// firstFailure is empty if no container has ended with an error.
func firstFailure(pod *corev1.Pod) string {
	for _, container := range lifecycle.Containers(pod) {
		if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
			text := fmt.Sprintf("container %s ended as %s, with the exit code %d", container.Name, end.Reason, end.ExitCode)
			if end.Reason == string(v1alpha1.ReasonStartError) && end.Message != "" {
				text += ": " + end.Message
			}
			return text
		}
	}
	return ""
}
