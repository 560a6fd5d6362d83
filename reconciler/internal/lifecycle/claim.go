package lifecycle

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// PodField selects claims by their Pod, in the cache and at the API server.
const PodField = "spec.podRef.uid"

// PoolField selects claims by their pool, in the cache.
const PoolField = "spec.poolRef"

// Claims are one Pod's attempts, oldest first.
type Claims []v1alpha1.NodeClaim

// ClaimsOf lists a Pod's attempts. They must be copied before they are changed.
func ClaimsOf(ctx context.Context, reader client.Reader, pod types.UID) (Claims, error) {
	var list v1alpha1.NodeClaimList
	err := reader.List(ctx, &list, client.MatchingFields{PodField: string(pod)}, client.UnsafeDisableDeepCopy)
	slices.SortFunc(list.Items, func(a, b v1alpha1.NodeClaim) int { return cmp.Compare(a.Spec.Attempt, b.Spec.Attempt) })
	return list.Items, err
}

// Last returns the newest attempt, or nil.
func (c Claims) Last() *v1alpha1.NodeClaim {
	if len(c) == 0 {
		return nil
	}
	return &c[len(c)-1]
}

// Ended reports whether every attempt is confirmed over.
func (c Claims) Ended() bool {
	return !slices.ContainsFunc(c, func(claim v1alpha1.NodeClaim) bool { return claim.Status.Phase != v1alpha1.Terminated })
}

// Current returns the attempt that the Pod's status must show, or nil: the one
// that ran, and whose end the Pod does not have yet.
func (c Claims) Current(pod *corev1.Pod) *v1alpha1.NodeClaim {
	for i := range c {
		if Owes(&c[i], pod) {
			return &c[i]
		}
	}
	return nil
}

// Ran reports whether the container started, or may have. Such an attempt is
// the Pod's result. Any other is a reason to fail over.
func Ran(claim *v1alpha1.NodeClaim) bool {
	return claim.Status.StartedAt != nil || claim.Status.Reason == v1alpha1.ReasonLost
}

// Owes reports whether the claim has, or will have, a result that the Pod lacks.
func Owes(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	return Ran(claim) && !Terminal(pod) && Run(pod) <= claim.Spec.RestartCount
}

// Annotate tells the Pod's readers where it runs.
func Annotate(pod *corev1.Pod, claim *v1alpha1.NodeClaim) {
	set := func(key, value string) {
		if delete(pod.Annotations, key); value != "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
	}
	set(v1alpha1.CapacityTypeAnnotation, string(claim.Spec.CapacityType))
	set(v1alpha1.RegionAnnotation, claim.Spec.Region)
	set(v1alpha1.InstanceIDAnnotation, claim.Status.InstanceID)
	set(v1alpha1.EndpointAnnotation, claim.Status.Endpoint)
}
