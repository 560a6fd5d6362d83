package relay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// mirror returns the rules that admit to a relay just those whom the policies admit to its Pod. It is a pure function.
// Policies only add up, so one list serves for them all.
func mirror(pod *corev1.Pod, policies []networkingv1.NetworkPolicy) []networkingv1.NetworkPolicyIngressRule {
	guarding := slices.DeleteFunc(slices.Clone(policies), func(policy networkingv1.NetworkPolicy) bool { return !guards(&policy, pod) })
	if len(guarding) == 0 {
		// Such a Pod is open to all, whatever default the relay's own namespace has.
		return []networkingv1.NetworkPolicyIngressRule{{}}
	}

	slices.SortFunc(guarding, func(a, b networkingv1.NetworkPolicy) int { return cmp.Compare(a.Name, b.Name) })
	var rules []networkingv1.NetworkPolicyIngressRule
	for _, policy := range guarding {
		for _, rule := range policy.Spec.Ingress {
			mirrored := networkingv1.NetworkPolicyIngressRule{From: mirrorPeers(rule.From, pod.Namespace), Ports: mirrorPorts(rule.Ports, pod)}
			// A rule that has lost all its ports must go, as one with none admits to every port.
			if len(rule.Ports) == 0 || len(mirrored.Ports) > 0 {
				rules = append(rules, mirrored)
			}
		}
	}
	return rules
}

// guards reports whether a policy has a say in what reaches the Pod.
func guards(policy *networkingv1.NetworkPolicy, pod *corev1.Pod) bool {
	types := policy.Spec.PolicyTypes
	forIngress := len(types) == 0 || slices.Contains(types, networkingv1.PolicyTypeIngress)
	return forIngress && kube.PolicySelects(policy, pod)
}

// mirrorPeers names the Pod's namespace where a peer only implies it, as the mirror is in another.
func mirrorPeers(peers []networkingv1.NetworkPolicyPeer, namespace string) []networkingv1.NetworkPolicyPeer {
	var mirrored []networkingv1.NetworkPolicyPeer
	for _, original := range peers {
		peer := original.DeepCopy()
		if peer.PodSelector != nil && peer.NamespaceSelector == nil {
			peer.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
		}
		mirrored = append(mirrored, *peer)
	}
	return mirrored
}

// mirrorPorts turns names into the Pod's numbers, as a relay's ports have none. It leaves out what a relay does not carry.
func mirrorPorts(ports []networkingv1.NetworkPolicyPort, pod *corev1.Pod) []networkingv1.NetworkPolicyPort {
	var mirrored []networkingv1.NetworkPolicyPort
	for _, port := range ports {
		if port.Protocol != nil && !podspec.IsTCP(*port.Protocol) {
			continue
		}
		if port.Port == nil || port.Port.Type == intstr.Int {
			mirrored = append(mirrored, *port.DeepCopy())
			continue
		}
		if number := podspec.NamedTCPPort(pod, port.Port.StrVal); number != 0 {
			mirrored = append(mirrored, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number))})
		}
	}
	return mirrored
}

// guard gives a relay the mirror of the Pod's policies. The relay owns that, so it is there for exactly as long.
func (c *Controller) guard(ctx context.Context, relay, pod *corev1.Pod, claim *v1alpha1.NodeClaim) error {
	var policies networkingv1.NetworkPolicyList
	if err := c.Client.List(ctx, &policies, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	wanted := &networkingv1.NetworkPolicy{ObjectMeta: newMeta(relay.Name, claim)}
	wanted.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: relay.Name, UID: relay.UID}}
	wanted.Spec = networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.RelayLabel: relay.Name}},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     mirror(pod, policies.Items),
	}

	var stored networkingv1.NetworkPolicy
	err := c.Client.Get(ctx, client.ObjectKeyFromObject(wanted), &stored)
	switch {
	case apierrors.IsNotFound(err):
		err = c.Client.Create(ctx, wanted)
	case err != nil:
	case !equality.Semantic.DeepEqual(stored.Spec, wanted.Spec) || !equality.Semantic.DeepEqual(stored.OwnerReferences, wanted.OwnerReferences):
		wanted.ResourceVersion = stored.ResourceVersion
		err = c.Client.Update(ctx, wanted)
	}
	if err != nil {
		return fmt.Errorf("mirror the Pod's NetworkPolicies: %w", err)
	}
	return nil
}
