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
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

func nextAttempt(pod *corev1.Pod, last *v1alpha1.NodeClaim) int32 {
	if last != nil {
		return last.Spec.Attempt + 1
	}
	return lifecycle.Run(pod) + 1
}

// newClaim pins all that the run will be booked by.
func (c *controller) newClaim(ctx context.Context, pod *corev1.Pod, s *survey, choice ranking.Candidate, last *v1alpha1.NodeClaim, tried []string) *v1alpha1.NodeClaim {
	// A copy, as the reply is written into the claim.
	policy := s.pool.Spec.DeepCopy()
	spec := v1alpha1.NodeClaimSpec{
		PodRef: lifecycle.RefOf(pod), PoolRef: s.pool.Name,
		Attempt: nextAttempt(pod, last), RestartCount: lifecycle.Run(pod), Crashes: c.crashes(pod, last),
		Tried:    append(slices.Clone(tried), choice.String()),
		Provider: choice.Provider, CapacityType: choice.CapacityType, Region: choice.Region,
		Accelerator: s.request.Shape.Accelerator.String(), AcceleratorID: choice.AcceleratorID,
		CPUMillis: s.request.Shape.CPUMillis, MemoryBytes: s.request.Shape.MemoryBytes,
		Egress: policy.Egress, Failover: policy.Failover, MaxLifetime: policy.Limits.MaxLifetime,
		PriceUSDPerHour: choice.Rate.String(), ListPriceUSDPerHour: choice.ListRate.String(), PriceSource: choice.Source(), PriceDate: choice.Date(),
		MinimumSeconds: int32(c.Providers[choice.Provider].Capabilities().MinimumBilled / time.Second),
		Revision:       s.pool.Annotations[v1alpha1.RevisionAnnotation], Workload: c.workload(ctx, pod), CostLabels: map[string]string{},
	}
	for _, key := range c.costLabels {
		if value := cmp.Or(pod.Labels[key], s.namespace.Labels[key]); value != "" {
			spec.CostLabels[key] = value
		}
	}
	return &v1alpha1.NodeClaim{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name:        v1alpha1.ClaimName(pod.UID, spec.Attempt),
		Annotations: map[string]string{v1alpha1.ManagerAnnotation: c.Manager},
		Finalizers:  []string{v1alpha1.TerminateFinalizer},
	}}
}

// scheduled matches the name of a Job that a CronJob may have made.
var scheduled = regexp.MustCompile(`^Job/(.+-[0-9]{8,})$`)

// workload leads from such a Job on to its CronJob, or each night would be a workload of its own.
func (c *controller) workload(ctx context.Context, pod *corev1.Pod) string {
	owner := podspec.Owner(pod)
	var job batchv1.Job
	if name := scheduled.FindStringSubmatch(owner); name != nil && c.Live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name[1]}, &job) == nil {
		if parent := metav1.GetControllerOf(&job); parent != nil {
			return parent.Kind + "/" + parent.Name
		}
	}
	return owner
}
