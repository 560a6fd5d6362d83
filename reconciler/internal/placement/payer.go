package placement

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// payerOf finds who the Pod's runs are booked to. Its error is a PendingReason.
func (c *Controller) payerOf(ctx context.Context, pod *corev1.Pod, namespace *corev1.Namespace) (workloads.Payer, error) {
	payer, err := c.Workloads.Of(ctx, pod, namespace)
	if err != nil {
		return payer, pendingf("OwnerUnreadable", "cannot tell which workload pays: %v", err)
	}
	return payer, nil
}

func setPayer(spec *v1alpha1.NodeClaimSpec, payer workloads.Payer) {
	spec.Workload = payer.Workload
	spec.CostLabels = payer.CostLabels
	spec.NamespaceLabels = payer.NamespaceLabels
}

// Owner returns whose budgets the Pod's next attempt would spend.
func (s *Snapshot) Owner(payer workloads.Payer) accrual.Owner {
	return accrual.NewOwner(s.Pool.Name, s.Namespace.Name, payer.CostLabels, payer.NamespaceLabels)
}

// checkCounted returns a PendingReason if a Budget means the Pod, by a label that no run records. That Budget could never hold it.
func (c *Controller) checkCounted(pod *corev1.Pod, payer workloads.Payer, snapshot *Snapshot) error {
	allLabels := labels.Merge(pod.Labels, payer.CostLabels)
	owner := accrual.NewOwner(snapshot.Pool.Name, pod.Namespace, allLabels, snapshot.Namespace.Labels)
	for _, policy := range c.Quota.Policies(owner, nil) {
		onlyWarns := !policy.Budget.Enforced() && policy.Limits == v1alpha1.UsageLimits{}
		if err := policy.CheckLabels(c.CostLabels); err != nil && !onlyWarns {
			return pendingf("InvalidBudget", "%s selects the Pod, and is invalid: %v", policy.Scope, err)
		}
	}
	return nil
}

// likelyOwner leaves out the labels of the Pod's controllers, which a watch's handler cannot wait for.
func (c *Controller) likelyOwner(ctx context.Context, pod *corev1.Pod) accrual.Owner {
	var namespace corev1.Namespace
	// A namespace that the cache lacks is read again when the Pod is placed.
	_ = c.Client.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace, client.UnsafeDisableDeepCopy)
	ownLabels := workloads.Pick(pod.Labels, c.CostLabels)
	return accrual.NewOwner(pod.Labels[v1alpha1.NodePoolLabel], pod.Namespace, ownLabels, workloads.Pick(namespace.Labels, c.CostLabels))
}

// warnOfTwoPayers tells a Pod of each cost label that it has another value for than its namespace.
func (c *Controller) warnOfTwoPayers(pod *corev1.Pod, payer workloads.Payer) {
	for _, key := range slices.Sorted(maps.Keys(payer.NamespaceLabels)) {
		own := payer.CostLabels[key]
		if namespace := payer.NamespaceLabels[key]; own != namespace {
			c.Events.Eventf(pod, corev1.EventTypeWarning, "CostLabelDiffers",
				"the Pod has %[1]s=%[2]s, and its namespace %[1]s=%[3]s: reports charge %[2]s, and Budgets count the Pod under %[3]s", key, own, namespace)
		}
	}
}
