package v1alpha1

// RelayName is the app.kubernetes.io/name of every relay, and the name of their service account.
const RelayName = "nebula-relay"

// RelaySysctl lets a relay listen on low ports, once it is 0.
const RelaySysctl = "net.ipv4.ip_unprivileged_port_start"

// Labels on a relay. A client's egress policy selects it by the first two.
const (
	// RelayNamespaceLabel is the namespace of the Pod that the relay stands for.
	RelayNamespaceLabel = Group + "/namespace"
	// RelayWorkloadLabel is the name of that Pod's workload, such as its Deployment, cut to what a label holds.
	RelayWorkloadLabel = Group + "/workload"
	// RelayClaimLabel is the UID of the relay's NodeClaim.
	RelayClaimLabel = Group + "/claim"
	// RelayLabel is the relay's own name, by which its NetworkPolicy selects it.
	RelayLabel = Group + "/relay"
)

// Annotations on a relay.
const (
	// RelayPodAnnotation is the namespace, the name and the UID of the Pod that the relay stands for, with slashes between.
	RelayPodAnnotation = Group + "/pod"
	// RelayTargetAnnotation is the address and the boot id of that Pod's agent.
	RelayTargetAnnotation = Group + "/target"
)

// RelayNotReadyReason is that of the condition Ready, in a Pod whose containers are ready and whose relay is not.
const RelayNotReadyReason = "RelayNotReady"

// ManagerRenewedAnnotation on a virtual Node's Lease is when a manager last renewed it, and not admission in its place.
const ManagerRenewedAnnotation = Group + "/manager-renewed-at"

// RelayPorts returns the ports that the claim's relay carries. There are none if it has no relay.
func (s *NodeClaimSpec) RelayPorts() []int32 {
	if s.Agent == nil {
		return nil
	}
	return s.Agent.RelayPorts
}

// HasRelay reports whether the claim's Pod gets an address in the cluster.
func (s *NodeClaimSpec) HasRelay() bool { return len(s.RelayPorts()) > 0 }
