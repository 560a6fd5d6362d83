package placement

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

func nextAttempt(pod *corev1.Pod, claims lifecycle.Claims) int32 {
	if last := claims.Last(); last != nil {
		return last.Spec.Attempt + 1
	}
	return claims.NextRestartCount(pod) + 1
}

// newClaim pins all that the run will be launched with and booked by.
func (c *Controller) newClaim(
	ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims, snapshot *Snapshot, chosen choice,
) *v1alpha1.NodeClaim {
	// The pool is the cache's own, and the API server's reply is written into the claim.
	pool := snapshot.Pool.Spec.DeepCopy()
	shape := snapshot.Request.Shape
	attempt := nextAttempt(pod, claims)
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:        v1alpha1.ClaimName(pod.UID, attempt),
			Annotations: map[string]string{v1alpha1.ManagerAnnotation: c.ManagerID},
			Finalizers:  []string{v1alpha1.TerminateFinalizer},
		},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:       lifecycle.RefOf(pod),
			PoolRef:      snapshot.Pool.Name,
			Attempt:      attempt,
			RestartCount: claims.NextRestartCount(pod),
			Crashes:      c.crashes(pod, claims.Last()),
			Tried:        append(slices.Clone(chosen.tried), chosen.String()),

			Provider:      chosen.Provider,
			CapacityType:  chosen.CapacityType,
			Region:        chosen.Region,
			AcceleratorID: chosen.AcceleratorID,
			Accelerator:   shape.Accelerator.String(),
			CPUMillis:     shape.CPUMillis,
			MemoryBytes:   shape.MemoryBytes,

			Egress:      pool.Egress,
			Failover:    pool.Failover,
			MaxLifetime: pool.Limits.MaxLifetime,

			PriceUSDPerHour:     chosen.Rate.String(),
			ListPriceUSDPerHour: chosen.ListRate.String(),
			PriceSource:         chosen.Source(),
			PriceDate:           chosen.Date(),
			MinimumSeconds:      int32(c.Providers[chosen.Provider].Capabilities().MinimumBilled / time.Second),

			Revision:   snapshot.Pool.Annotations[v1alpha1.RevisionAnnotation],
			Workload:   c.workloadOf(ctx, pod),
			CostLabels: c.costLabelsOf(pod, &snapshot.Namespace),
		},
	}
}

func (c *Controller) costLabelsOf(pod *corev1.Pod, namespace *corev1.Namespace) map[string]string {
	values := map[string]string{}
	for _, key := range c.CostLabels {
		if value := cmp.Or(pod.Labels[key], namespace.Labels[key]); value != "" {
			values[key] = value
		}
	}
	return values
}

// scheduledJob matches an owner that is a Job with a name such as a CronJob gives.
var scheduledJob = regexp.MustCompile(`^Job/(.+-[0-9]{8,})$`)

// workloadOf leads from such a Job on to its CronJob, or each night's run would be a workload of its own.
func (c *Controller) workloadOf(ctx context.Context, pod *corev1.Pod) string {
	owner := podspec.Owner(pod)
	match := scheduledJob.FindStringSubmatch(owner)
	if match == nil {
		return owner
	}
	var job batchv1.Job
	if err := c.Live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: match[1]}, &job); err != nil {
		return owner
	}
	if parent := metav1.GetControllerOf(&job); parent != nil {
		return parent.Kind + "/" + parent.Name
	}
	return owner
}
