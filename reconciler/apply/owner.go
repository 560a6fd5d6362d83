package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/sources"
)

// otherOwner names who manages a live object, apart from the named source. It returns
// "" if nobody does, or if the object is nil.
func otherOwner(live *unstructured.Unstructured, sourceName string, gitSources []v1alpha1.GitSource) string {
	if live == nil {
		return ""
	}
	if owner := fluxOwner(live); owner != "" {
		return owner
	}

	labelled := live.GetLabels()[v1alpha1.SourceLabel]
	if labelled == sourceName {
		return ""
	}
	// The label alone proves nothing, because it is copied with the object and outlasts
	// its source. That source must also have the object in its inventory.
	id := sources.Object{Unstructured: live}.ID()
	for _, other := range gitSources {
		if other.Name == labelled && slices.Contains(other.Status.Inventory, id) {
			return "GitSource " + other.Name
		}
	}
	return ""
}

// fluxOwner names the Flux object that manages a live object, or returns "".
func fluxOwner(live *unstructured.Unstructured) string {
	labels := live.GetLabels()
	if name := labels["kustomize.toolkit.fluxcd.io/name"]; name != "" {
		return "Flux Kustomization " + name
	}
	if name := labels["helm.toolkit.fluxcd.io/name"]; name != "" {
		return "Flux HelmRelease " + name
	}
	return ""
}
