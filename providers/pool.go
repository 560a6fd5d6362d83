package providers

import "github.com/nebula-gitops/nebula/api/v1alpha1"

// PoolFeatures returns what a pool asks of one of its providers, whatever the Pod.
func PoolFeatures(pool v1alpha1.NodePoolSpec, entry v1alpha1.PoolProvider) []Feature {
	var features []Feature
	if pool.Agent == v1alpha1.AgentAlways {
		features = append(features, Agent)
	}
	if entry.MinCUDAVersion != "" {
		features = append(features, MinCUDAVersion)
	}
	if pool.Egress != nil && pool.Egress.Mode == v1alpha1.EgressBlocked {
		features = append(features, EgressBlocked)
	}
	if pool.Egress != nil && pool.Egress.Mode == v1alpha1.EgressAllowlist {
		features = append(features, EgressAllowlist)
	}
	return features
}
