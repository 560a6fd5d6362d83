package volumes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// InUse returns what keeps a Pod's next claim, which has the given name, from having its volumes now. It is nil if nothing does.
func (p *Provisioner) InUse(ctx context.Context, claim string, pod *corev1.Pod, volumes []Volume) (*Obstacle, error) {
	for _, volume := range volumes {
		if hold, held := p.Quota.Rival(claim, lifecycle.RefOf(pod), volume.ForClaim()); held {
			return heldBy(volume, hold.Pod.Name), nil
		}
		if volume.PV == nil || volume.allows(corev1.ReadWriteMany) {
			continue
		}
		rival, err := p.placedRival(ctx, pod, volume)
		if err != nil {
			return nil, err
		}
		if rival != nil {
			return heldBy(volume, rival.Name), nil
		}
		if found := p.checkNoOrphan(volume); found != nil {
			return found, nil
		}
	}
	return nil, nil
}

func heldBy(volume Volume, pod string) *Obstacle {
	if volume.shared() && !volume.bound() {
		return obstacle("", volume.PVC.Name, "gets its volume wherever Pod %q is placed", pod)
	}
	return obstacle(ReasonInUse, volume.PVC.Name, "allows one machine at a time, and Pod %q has it until its machine has ended; "+
		"a Deployment needs the strategy Recreate", pod)
}

// placedRival returns another Pod that is past its gate, and cannot share the volume. Such a Pod keeps
// it between two of its machines, as it would on a real node. For ReadWriteOncePod the scheduler demands that too.
func (p *Provisioner) placedRival(ctx context.Context, pod *corev1.Pod, volume Volume) (*corev1.Pod, error) {
	if lifecycle.Bound(pod) {
		return nil, nil
	}
	users, err := usersOf(ctx, p.Client, client.ObjectKeyFromObject(volume.PVC))
	return first(users, func(other *corev1.Pod) bool {
		if other.UID == pod.UID || lifecycle.Gated(other) || lifecycle.Terminal(other) {
			return false
		}
		use := first(podspec.PVCs(other), func(use *podspec.PVC) bool { return use.Name == volume.PVC.Name })
		return !volume.shared() || !newVolume(volume.PVC, *use).shared()
	}), err
}

func (p *Provisioner) checkNoOrphan(volume Volume) *Obstacle {
	name := pv.Provider(volume.PV)
	provider, enabled := p.Providers[name]
	if !enabled {
		// The ranking says so.
		return nil
	}
	orphan, sure := provider.Poller.Unknown(p.Memory.ageOf(volume.PV.Name, volume.PVC), p.Quota.Knows)
	switch {
	case orphan != "":
		return obstacle(ReasonInUse, volume.PVC.Name, "may be mounted by the instance %s at %s, which has no NodeClaim; "+
			"the Pod starts once that has ended", orphan, name)
	case !sure:
		return obstacle("", volume.PVC.Name, "waits for %s to list its instances", name)
	default:
		return nil
	}
}
