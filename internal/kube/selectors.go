package kube

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ServiceSelects reports whether a Service sends traffic to a Pod of its namespace.
func ServiceSelects(service *corev1.Service, pod *corev1.Pod) bool {
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeExternalName || len(spec.Selector) == 0 {
		return false
	}
	return labels.SelectorFromValidatedSet(spec.Selector).Matches(labels.Set(pod.Labels))
}

// PolicySelects reports whether a NetworkPolicy applies to a Pod.
func PolicySelects(policy *networkingv1.NetworkPolicy, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
	// An old cluster may hold a selector that is not valid, which no network plugin would match either.
	return err == nil && policy.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}
