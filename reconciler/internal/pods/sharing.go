package pods

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// sharer lets the objects in a cache share the parts that they have in common. The Pods of
// a sweep come from one template, and copies of it would be much of the manager's memory.
type sharer struct {
	mu            sync.Mutex
	nodeSelectors recent[map[string]string]
	affinities    recent[*corev1.Affinity]
	tolerations   recent[[]corev1.Toleration]
	resources     recent[corev1.ResourceRequirements]
	environments  recent[[]corev1.EnvVar]
	annotations   recent[map[string]string]
	costLabels    recent[map[string]string]
}

// Compact returns the transform for a cache of Pods or of claims. It also drops their managed fields.
// It may drop nothing else, as a cached object's metadata and status are written back whole.
func Compact() toolscache.TransformFunc {
	s := &sharer{}
	return func(object any) (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch object := object.(type) {
		case *corev1.Pod:
			s.compactPod(object)
		case *v1alpha1.NodeClaim:
			s.compactClaim(object)
		}
		return object, nil
	}
}

func (s *sharer) compactPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	s.nodeSelectors.share(&pod.Spec.NodeSelector)
	s.affinities.share(&pod.Spec.Affinity)
	s.tolerations.share(&pod.Spec.Tolerations)
	for i := range pod.Spec.Containers {
		s.resources.share(&pod.Spec.Containers[i].Resources)
		s.environments.share(&pod.Spec.Containers[i].Env)
	}
}

func (s *sharer) compactClaim(claim *v1alpha1.NodeClaim) {
	claim.ManagedFields = nil
	s.annotations.share(&claim.Annotations)
	s.costLabels.share(&claim.Spec.CostLabels)
}

// recent has the last few values of one field.
type recent[T any] struct {
	values [4]T
	oldest int
}

// share replaces a value with a recent one that is equal, or else remembers it.
func (r *recent[T]) share(value *T) {
	for i := range r.values {
		if reflect.DeepEqual(value, &r.values[i]) {
			*value = r.values[i]
			return
		}
	}
	r.values[r.oldest] = *value
	r.oldest = (r.oldest + 1) % len(r.values)
}
