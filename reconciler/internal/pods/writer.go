package pods

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
)

// Writer makes each change to a Pod in a single write, which fails if the Pod has changed since it was read.
type Writer struct {
	client       client.Client
	expectations Expectations
}

// NewWriter returns a writer that has written nothing yet.
func NewWriter(client client.Client) Writer {
	return Writer{client: client, expectations: NewExpectations()}
}

// Stale reports whether this version of the Pod has been written over already.
func (w Writer) Stale(pod *corev1.Pod) bool { return w.expectations.Stale(pod) }

// PatchScheduling writes the Pod's gates, nodeSelector, affinity, tolerations and annotations.
// An update would drop the fields of a newer Kubernetes from the spec.
func (w Writer) PatchScheduling(ctx context.Context, before, after *corev1.Pod) error {
	patch, err := kube.GuardedPatch(schedulingPart(before)).Data(schedulingPart(after))
	if err != nil {
		return err
	}
	if err := w.client.Patch(ctx, after, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	w.expectations.Updated(before, after)
	return nil
}

// UpdateStatus writes the Pod's status and its annotations. An update costs the API server half as much as a patch.
// It drops any status field that k8s.io/api does not know, so that module must keep up with Kubernetes.
func (w Writer) UpdateStatus(ctx context.Context, before, after *corev1.Pod) error {
	if err := w.client.Status().Update(ctx, after); err != nil {
		return err
	}
	w.expectations.Updated(before, after)
	return nil
}

// Remove finishes the deletion of a Pod, as a kubelet does once its containers are gone.
func (w Writer) Remove(ctx context.Context, pod *corev1.Pod) error {
	if err := w.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil {
		return err
	}
	w.expectations.Replaced(pod)
	return nil
}

// schedulingPart has only what is written, as it is slow to compare whole Pods.
func schedulingPart(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: pod.Annotations},
		Spec: corev1.PodSpec{
			SchedulingGates: pod.Spec.SchedulingGates,
			NodeSelector:    pod.Spec.NodeSelector,
			Affinity:        pod.Spec.Affinity,
			Tolerations:     pod.Spec.Tolerations,
		},
	}
}
