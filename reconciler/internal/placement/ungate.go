package placement

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
)

// ungate points the Pod at the claim's Node and lets the scheduler have it, in one write.
func (c *Controller) ungate(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) (time.Duration, error) {
	if c.Writer.Stale(pod) {
		return pods.Memory, nil
	}
	if chosen, set := pod.Spec.NodeSelector[v1alpha1.ProviderLabel]; set && chosen != claim.Spec.Provider {
		// This selector came after the launch, and cannot be changed. The Pod will fail for not binding.
		return 0, nil
	}

	if bound, err := c.bindVolumes(ctx, pod, claim); !bound {
		return c.Recheck, err
	}
	revision, err := c.Capacity.Reserve(ctx, pod, claim.Spec.Provider)
	if err != nil {
		return 0, err
	}

	ungated := pod.DeepCopy()
	lifecycle.PrepareToBind(ungated, revision)
	if ungated.Spec.NodeSelector == nil {
		ungated.Spec.NodeSelector = map[string]string{}
	}
	ungated.Spec.NodeSelector[v1alpha1.ProviderLabel] = claim.Spec.Provider
	ungated.Spec.SchedulingGates = nil
	lifecycle.Annotate(ungated, claim)
	return 0, kube.IgnoreStale(c.Writer.PatchScheduling(ctx, pod, ungated))
}
