// Package v1alpha1 holds Nebula's custom resources, and the labels and reasons
// that go with them.
//
// +kubebuilder:object:generate=true
// +groupName=nebula.inftyai.com
package v1alpha1

import (
	"embed"
	"io/fs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of every Nebula label.
const Group = "nebula.inftyai.com"

// GroupVersion returns the group and version of this package's kinds.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: "v1alpha1"}
}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(),
		&NodePool{}, &NodePoolList{}, &NodeClaim{}, &NodeClaimList{},
		&GitSource{}, &GitSourceList{}, &CostReport{}, &CostReportList{},
		&Budget{}, &BudgetList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}

//go:embed crds
var crds embed.FS

// CRDs returns the generated definitions, one .yaml file each under crds/, and a Kustomization of them.
func CRDs() fs.FS { return crds }
