package placement

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

func pendingFor(obstacle volumes.Obstacle) PendingReason {
	return PendingReason{Reason: obstacle.Reason, Message: obstacle.Message, volume: true}
}

// readVolumes returns a PendingReason if one of the Pod's PVCs cannot be had.
func (s *Snapshot) readVolumes(ctx context.Context, cluster client.Reader, pod *corev1.Pod, candidates volumes.Candidates) error {
	var err error
	s.storage, err = volumes.Read(ctx, cluster, pod, candidates)
	if err != nil {
		return err
	}
	var obstacles []volumes.Obstacle
	s.Volumes, obstacles = s.storage.Of(pod)
	if len(obstacles) > 0 {
		// A wait that would pass must not hide one that a person has to end.
		lasting := max(slices.IndexFunc(obstacles, volumes.Obstacle.Lasts), 0)
		return pendingFor(obstacles[lasting])
	}
	volumes.AddTo(&s.Request, s.Volumes)
	return nil
}

// checkVolumes returns a PendingReason unless the Pod's next machine may have its volumes now.
func (c *Controller) checkVolumes(ctx context.Context, snapshot *Snapshot, pod *corev1.Pod, claims lifecycle.Claims) (time.Duration, error) {
	next := v1alpha1.ClaimName(pod.UID, nextAttempt(pod, claims))
	inUse, err := c.Volumes.InUse(ctx, next, pod, snapshot.Volumes)
	if err != nil {
		return 0, err
	}
	if inUse != nil && inUse.Reason == "" {
		return c.listRecheck(), pendingFor(*inUse)
	}
	if inUse != nil {
		return c.Recheck, pendingFor(*inUse)
	}

	for _, volume := range snapshot.Volumes {
		// A restore of etcd may have taken the PVC back to before it had its volume.
		mayHaveHadOne := volume.ForClaim().New && !volume.PVC.CreationTimestamp.After(c.ManagerStarted)
		if mayHaveHadOne && c.Volumes.Unswept(&snapshot.Pool) {
			return c.listRecheck(), PendingReason{}
		}
		if volume.PV != nil {
			continue
		}
		if err := c.takeAvailable(ctx, snapshot, volume); err != nil {
			return c.listRecheck(), err
		}
	}
	return 0, nil
}

// takeAvailable binds a free PersistentVolume to a PVC that has none. Its error is a PendingReason unless a new volume is to be made.
func (c *Controller) takeAvailable(ctx context.Context, snapshot *Snapshot, volume volumes.Volume) error {
	volume = snapshot.storage.Available(volume, snapshot.canUse)
	name := volume.PVC.Name
	switch {
	case volume.Verified():
		if err := c.Volumes.Give(ctx, volume.PV, volume.PVC); err != nil {
			return err
		}
		return PendingReason{}
	case volume.PV != nil:
		message := fmt.Sprintf("PersistentVolumeClaim %q waits for the provider to show the volume of %q", name, volume.PV.Name)
		return pendingFor(volumes.Obstacle{Message: message})
	case volume.PVC.Spec.Selector != nil:
		message := fmt.Sprintf("PersistentVolumeClaim %q has a selector that no free PersistentVolume meets: create one, or remove the selector", name)
		return pendingFor(volumes.Obstacle{Reason: volumes.ReasonPending, Message: message})
	default:
		return nil
	}
}

// canUse reports whether the Pod could ever run with one more volume, at a place.
func (s *Snapshot) canUse(place ranking.Place) bool {
	inOtherZone := func(other volumes.Volume) bool {
		return other.Place().Zone != "" && place.Zone != "" && other.Place().Zone != place.Zone
	}
	isThere := func(candidate ranking.Candidate) bool { return candidate.Rejection == "" && place.Has(candidate.Offer) }
	return !slices.ContainsFunc(s.Volumes, inOtherZone) && slices.ContainsFunc(s.Rank(nil, ranking.State{}), isThere)
}

// nextZone keeps the offer of an attempt whose new volumes were in a zone that had no machine, as another zone may have one.
// The provider refuses a volume once no zone is left, and that attempt has no zone.
func nextZone(candidates []ranking.Candidate, request ranking.Request, last *v1alpha1.NodeClaim) (choice, bool) {
	if last == nil || last.Status.Zone == "" || last.Status.Reason != v1alpha1.ReasonNoCapacity || request.Pinned() {
		return choice{}, false
	}
	offer := ranking.NameOf(last.Spec)
	same := slices.IndexFunc(candidates, func(c ranking.Candidate) bool { return c.Rejection == "" && c.String() == offer })
	if same < 0 || slices.Contains(last.Spec.SoldOutZones, last.Status.Zone) {
		return choice{}, false
	}
	return choice{
		Candidate:    candidates[same],
		tried:        slices.DeleteFunc(slices.Clone(last.Spec.Tried), func(tried string) bool { return tried == offer }),
		soldOutZones: append(slices.Clone(last.Spec.SoldOutZones), last.Status.Zone),
	}, true
}

// bindVolumes reports whether all of a claim's volumes are bound. Only a machine that has answered is worth tying a PVC to its place.
func (c *Controller) bindVolumes(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) (bool, error) {
	if !claim.Spec.HasVolumes() {
		return true, nil
	}
	return c.Volumes.Bind(ctx, claim, pod)
}

// adoptVolumes makes an adopted run hold the volumes that its machine has.
func (c *Controller) adoptVolumes(ctx context.Context, spec *v1alpha1.NodeClaimSpec, pod *corev1.Pod) error {
	var err error
	spec.Volumes, err = c.Volumes.Recover(ctx, spec, pod)
	if err != nil {
		return pendingf(v1alpha1.ProviderUnavailableReason, "the Pod has a run at %s, whose volumes cannot be found: %v", spec.Provider, err)
	}
	return nil
}

// showVolumes keeps the Pod's condition up to date. A Pod that never waits for a volume has none, and so costs no write.
func (c *Controller) showVolumes(ctx context.Context, pod *corev1.Pod, pending PendingReason) error {
	wanted := corev1.PodCondition{Type: v1alpha1.VolumesReadyCondition, Status: corev1.ConditionTrue}
	if pending.volume {
		wanted.Status = corev1.ConditionFalse
		wanted.Reason = pending.Reason
		wanted.Message = inert.Message(pending.Message)
	}
	shown := lifecycle.Condition(pod, wanted.Type)
	switch {
	case pending.volume && pending.Reason == "" || c.Writer.Stale(pod):
		return nil
	case shown == nil && !pending.volume:
		return nil
	case shown != nil && shown.Status == wanted.Status && shown.Message == wanted.Message:
		return nil
	}
	wanted.LastTransitionTime = metav1.NewTime(c.Clock.Now())
	changed := pod.DeepCopy()
	changed.Status.Conditions = slices.DeleteFunc(changed.Status.Conditions, func(other corev1.PodCondition) bool { return other.Type == wanted.Type })
	changed.Status.Conditions = append(changed.Status.Conditions, wanted)
	return kube.IgnoreStale(c.Writer.UpdateStatus(ctx, pod, changed))
}
