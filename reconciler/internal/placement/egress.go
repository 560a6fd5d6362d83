package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
)

// checkEgress returns a PendingReason if NetworkPolicies keep the Pod from the internet, and its pool says nothing of egress.
// No policy reaches a machine, so three labels would otherwise take a Pod out of its namespace's rules.
func (c *Controller) checkEgress(ctx context.Context, pod *corev1.Pod, pool *v1alpha1.NodePool) error {
	if pool.Spec.Egress != nil {
		return nil
	}
	var list networkingv1.NetworkPolicyList
	if err := c.Client.List(ctx, &list, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}

	var limiting []string
	for _, policy := range list.Items {
		if !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) || !kube.PolicySelects(&policy, pod) {
			continue
		}
		// Policies only add up, so one open rule is enough.
		if slices.ContainsFunc(policy.Spec.Egress, opensInternet) {
			return nil
		}
		limiting = append(limiting, policy.Name)
	}
	if len(limiting) == 0 {
		return nil
	}
	return pendingf("EgressNotEnforced",
		"NetworkPolicy %q limits where the Pod may connect, and no machine obeys it; the Pod starts once NodePool %q sets egress.mode, be it to Open",
		slices.Min(limiting), pool.Name)
}

// opensInternet ignores a block's exceptions. They usually name the cluster's own networks, which no machine can reach.
func opensInternet(rule networkingv1.NetworkPolicyEgressRule) bool {
	isEverywhere := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && peer.IPBlock.CIDR == "0.0.0.0/0"
	}
	return len(rule.Ports) == 0 && (len(rule.To) == 0 || slices.ContainsFunc(rule.To, isEverywhere))
}
