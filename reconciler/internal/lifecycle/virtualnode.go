package lifecycle

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/local"
)

// NodeLabels has what a kubelet would set, and what keeps the cloud's own controllers away.
func NodeLabels(provider string) map[string]string {
	return map[string]string{
		v1alpha1.ProviderLabel:           provider,
		"type":                           "virtual-kubelet",
		corev1.LabelHostname:             v1alpha1.NodeName(provider),
		corev1.LabelOSStable:             "linux",
		corev1.LabelArchStable:           Architecture(provider),
		"beta.kubernetes.io/os":          "linux",
		"beta.kubernetes.io/arch":        Architecture(provider),
		corev1.LabelNodeExcludeBalancers: "true",
		// Azure's controllers then look for no machine behind the Node, and make no route to it.
		"kubernetes.azure.com/managed": "false",
	}
}

// Architecture is that of a provider's machines.
func Architecture(provider string) string {
	if provider == local.Name {
		return local.Architecture()
	}
	return "amd64"
}

// NodeTaints has a second taint for the Pods that tolerate every NoSchedule taint, as many
// operators do. Without it the scheduler would favour the virtual Node, for being the emptiest.
func NodeTaints(provider string) []corev1.Taint {
	return []corev1.Taint{
		{Key: v1alpha1.ProviderLabel, Value: provider, Effect: corev1.TaintEffectNoSchedule},
		{Key: v1alpha1.ProviderLabel, Value: provider, Effect: corev1.TaintEffectPreferNoSchedule},
	}
}

// NodeAnnotations tells those who read the Node what its provider can do.
func NodeAnnotations(provider providers.Provider) map[string]string {
	// A list of strings always has a JSON form.
	features, _ := json.Marshal(providers.FeaturesOf(provider))
	return map[string]string{v1alpha1.FeaturesAnnotation: string(features)}
}
