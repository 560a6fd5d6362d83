package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AgentPolicy says which of a pool's Pods run under the agent.
// +kubebuilder:validation:Enum=Auto;Always;Never
type AgentPolicy string

// The agent policies.
const (
	// AgentAuto gives the agent to each Pod that needs it or gains by it.
	AgentAuto   AgentPolicy = "Auto"
	AgentAlways AgentPolicy = "Always"
	// AgentNever is for a cluster that cannot reach machines.
	AgentNever AgentPolicy = "Never"
)

// AgentKeysSecret is the Secret in Namespace that holds the seeds from which the key of each claim's agent derives.
const AgentKeysSecret = "nebula-agent-keys"

// AgentReachableCondition is false of a Pod while the manager has no link to its agent.
const AgentReachableCondition = Group + "/AgentReachable"

// AgentSpec is set in a claim whose machine runs the agent.
type AgentSpec struct {
	// KeyGeneration names the entry of the Secret nebula-agent-keys that the manager's key derives from.
	KeyGeneration string `json:"keyGeneration"`
	// Image is absent if the image's registry did not answer the manager.
	Image *ImageConfig `json:"image,omitempty"`
	// RelayPorts are the TCP ports that a relay in the cluster carries to the Pod. With none, the claim has no relay.
	// +listType=atomic
	RelayPorts []int32 `json:"relayPorts,omitempty"`
}

// ImageConfig is what an image says about its process.
type ImageConfig struct {
	// +listType=atomic
	Entrypoint []string `json:"entrypoint,omitempty"`
	// +listType=atomic
	Cmd        []string `json:"cmd,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"workingDir,omitempty"`
	StopSignal string   `json:"stopSignal,omitempty"`
	// Home is the image's own $HOME.
	Home string `json:"home,omitempty"`
}

// AgentStatus is where the link to a claim's agent stands.
type AgentStatus struct {
	// BootID is the fingerprint of the agent's host key. It is set by the first handshake, and the Pod starts on no other boot.
	BootID string `json:"bootID,omitempty"`
	// Address is where the manager reaches the agent. With it, a new manager links up even while the provider is down.
	Address string `json:"address,omitempty"`
	// UnreachableSince is set while the manager has no link to a workload that has started.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	UnreachableSince *metav1.MicroTime `json:"unreachableSince,omitempty"`
}

// GPUTime is what the agent has seen of a Pod's GPUs. Its times are sums over those GPUs, and the rest of their time is unknown.
type GPUTime struct {
	// SampledAt is when the manager heard of the latest sample.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	SampledAt metav1.MicroTime `json:"sampledAt"`
	// +kubebuilder:validation:Minimum=0
	IdleMillis int64 `json:"idleMillis,omitempty"`
	// +kubebuilder:validation:Minimum=0
	BusyMillis int64 `json:"busyMillis,omitempty"`
	// Untouched counts the GPUs that every sample has shown idle, and with next to nothing in their memory.
	// +kubebuilder:validation:Minimum=0
	Untouched int32 `json:"untouched,omitempty"`
}
