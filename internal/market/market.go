// Package market reads from a cluster what can be bought there: its prices and its providers.
package market

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// ProviderOf reads what a provider can do, and what its settings give, from its virtual Node.
func ProviderOf(node *corev1.Node) ranking.Provider {
	provider := ranking.Provider{NoAgent: node.Annotations[v1alpha1.NoAgentAnnotation]}
	// An annotation that is missing or mangled declares nothing.
	_ = json.Unmarshal([]byte(node.Annotations[v1alpha1.FeaturesAnnotation]), &provider.Features)
	_ = json.Unmarshal([]byte(node.Annotations[v1alpha1.ExtrasAnnotation]), &provider.Extras)
	return provider
}

// Read returns the cluster's prices and its providers, with nothing blocked or in use.
func Read(ctx context.Context, cluster client.Reader) (*catalog.Catalog, ranking.State, error) {
	var nodes corev1.NodeList
	if err := cluster.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel}); err != nil {
		return nil, ranking.State{}, err
	}
	state := ranking.State{Providers: map[string]ranking.Provider{}}
	for _, node := range nodes.Items {
		state.Providers[node.Labels[v1alpha1.ProviderLabel]] = ProviderOf(&node)
	}
	prices, err := (&Catalog{Reader: cluster}).Get(ctx)
	return prices, state, err
}

// CacheOptions keeps a cache to the virtual Nodes and the price overrides, of all Nodes and ConfigMaps.
func CacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Node{}:      {Label: hasLabel(v1alpha1.ProviderLabel)},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{v1alpha1.Namespace: {}}, Label: hasLabel(v1alpha1.CatalogLabel)},
		},
	}
}

func hasLabel(key string) labels.Selector {
	// Nebula's own keys are valid selectors.
	selector, _ := labels.Parse(key)
	return selector
}
