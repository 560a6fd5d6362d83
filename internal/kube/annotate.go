package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Annotate sets an annotation, or removes it if the value is empty.
func Annotate(object *metav1.ObjectMeta, key, value string) {
	if value == "" {
		delete(object.Annotations, key)
		return
	}
	metav1.SetMetaDataAnnotation(object, key, value)
}
