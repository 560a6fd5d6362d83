package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/modal"
)

// checkAgent goes by what the manager shows on a virtual Node, as the setting may be in its environment.
// It leaves out a provider that only pools with agent: Never use.
func (d *Doctor) checkAgent(ctx context.Context, node *corev1.Node) {
	name := node.Labels[v1alpha1.ProviderLabel]
	var pools v1alpha1.NodePoolList
	// Another check reports a list that fails.
	if d.Cluster.List(ctx, &pools) != nil || refusedByAll(pools.Items, name) {
		return
	}

	var fault error
	if why := market.ProviderOf(node).NoAgent; why != "" {
		fault = errors.New(why)
	}
	d.record("the agent on "+name, fault, agentFix(name))
	if fault != nil {
		return
	}
	if name != modal.Name {
		d.checkAgentURL(ctx, name, node.Annotations[v1alpha1.AgentChecksumAnnotation])
	}
	d.record("the way to the machines of "+name, reachFault(name, pools.Items, d.claims),
		"let the manager and the relays connect to the machines, as docs/agent.md says; or give the pools agent: Never")
}

// reachFault goes by the manager's own attempts, as only its network counts, and a trial would cost a machine.
func reachFault(provider string, pools []v1alpha1.NodePool, claims []v1alpha1.NodeClaim) error {
	var pods []string
	for _, claim := range claims {
		linkLost := claim.Status.Agent.UnreachableSince != nil && claim.Status.Phase != v1alpha1.Terminated
		if claim.Spec.Provider == provider && (linkLost || claim.Status.Reason == v1alpha1.ReasonAgentUnreachable) {
			pods = append(pods, podOf(&claim))
		}
	}
	if len(pods) > 0 {
		return faultIfAny("the manager cannot reach the agent of these Pods", pods)
	}

	for _, pool := range pools {
		for _, block := range pool.Status.Blocked {
			if block.Provider == provider && block.Scope == v1alpha1.BlockAgent {
				return fmt.Errorf("its latest machines gave no handshake, so NodePool %s launches none with the agent for now", pool.Name)
			}
		}
	}
	return nil
}

// refusedByAll reports whether pools use a provider, and each of them has agent: Never.
func refusedByAll(pools []v1alpha1.NodePool, provider string) bool {
	users := slices.DeleteFunc(slices.Clone(pools), func(pool v1alpha1.NodePool) bool {
		return !slices.ContainsFunc(pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool { return entry.Name == provider })
	})
	return len(users) > 0 && !slices.ContainsFunc(users, func(pool v1alpha1.NodePool) bool { return pool.Spec.Agent != v1alpha1.AgentNever })
}

func agentFix(provider string) string {
	if provider == modal.Name {
		return "run the manager from Nebula's image, or put the release's agent beside it"
	}
	return fmt.Sprintf("serve the manager's own nebula-agent for amd64 at a URL, and put that in the Secret nebula-%s as %s; or use it only in pools with agent: Never",
		provider, providers.AgentURLSetting)
}
