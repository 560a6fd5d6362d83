package apply

import (
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/sources"
)

// catalogObjects returns one ConfigMap with the revision's catalog files, or nothing if it has none.
func catalogObjects(sourceName string, snapshot sources.Snapshot) []sources.Object {
	if len(snapshot.Catalog) == 0 {
		return nil
	}

	configMap := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v1alpha1.Namespace,
			Name:      "catalog-" + sourceName,
			Labels:    map[string]string{v1alpha1.CatalogLabel: "true"},
		},
		Data:       map[string]string{},
		BinaryData: map[string][]byte{},
	}
	for _, file := range snapshot.Catalog {
		if utf8.Valid(file.Data) {
			configMap.Data[file.Name] = string(file.Data)
		} else {
			configMap.BinaryData[file.Name] = file.Data
		}
	}

	// The conversion cannot fail for a ConfigMap.
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(configMap)
	object := &unstructured.Unstructured{Object: content}
	return []sources.Object{{Unstructured: object, Stored: object}}
}
