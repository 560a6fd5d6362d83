package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CapacityType is a way to buy a machine.
// +kubebuilder:validation:Enum=OnDemand;Spot
type CapacityType string

// The capacity types.
const (
	OnDemand CapacityType = "OnDemand"
	Spot     CapacityType = "Spot"
)

// Strategy ranks the offers within a capacity tier.
// +kubebuilder:validation:Enum=Ordered;LowestPrice;Weighted
type Strategy string

// The strategies.
const (
	Ordered     Strategy = "Ordered"
	LowestPrice Strategy = "LowestPrice"
	Weighted    Strategy = "Weighted"
)

// EgressMode says where a workload may connect to.
// +kubebuilder:validation:Enum=Open;Blocked;Allowlist
type EgressMode string

// The egress modes.
const (
	EgressOpen      EgressMode = "Open"
	EgressBlocked   EgressMode = "Blocked"
	EgressAllowlist EgressMode = "Allowlist"
)

// NodePool says where labelled Pods may run, and in which order to try.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=np,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name goes in a Pod label, so it must be at most 63 characters"
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name="Placed",type=string,JSONPath=`.status.placed`
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.status.burnRateUSDPerHour`
// +kubebuilder:printcolumn:name="Spent",type=string,JSONPath=`.status.spentUSD`
// +kubebuilder:printcolumn:name="Budget",type=string,JSONPath=`.spec.budget.usd`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status NodePoolStatus `json:"status,omitempty"`
}

// NodePoolSpec is a placement policy.
// +kubebuilder:validation:XValidation:rule="self.strategy != 'Weighted' || self.providers.exists(p, has(p.weight))",message="the Weighted strategy needs a weight on at least one provider"
// +kubebuilder:validation:XValidation:rule="!has(self.limits) || !has(self.limits.maxIdle) || !has(self.agent) || self.agent != 'Never'",message="limits.maxIdle needs the agent, which measures the GPUs"
type NodePoolSpec struct {
	// Providers are the clouds that the pool may buy from.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="a provider may be listed only once"
	Providers []PoolProvider `json:"providers"`

	// CapacityTypes are tiers, tried in order.
	// +kubebuilder:default={OnDemand,Spot}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2
	// +listType=atomic
	// +kubebuilder:validation:XValidation:rule="self.size() < 2 || self[0] != self[1]",message="a capacity type may be listed only once"
	CapacityTypes []CapacityType `json:"capacityTypes,omitempty"`

	// Strategy ranks the offers within a tier.
	// +kubebuilder:default=Ordered
	Strategy Strategy `json:"strategy,omitempty"`

	// +kubebuilder:default={}
	Failover Failover `json:"failover,omitempty"`

	// Egress limits where workloads may connect to. A provider that cannot
	// enforce it is ruled out.
	Egress *Egress `json:"egress,omitempty"`

	// NamespaceSelector says who may spend from the pool. Empty means everyone.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Agent says which Pods run under Nebula's agent. None means Auto.
	Agent AgentPolicy `json:"agent,omitempty"`

	// IgnoreNodeSelectors are the keys that admission removes from a Pod's nodeSelector and node affinity. A * stands for any text.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9*][A-Za-z0-9*._/-]*$`
	// +listType=atomic
	IgnoreNodeSelectors []string `json:"ignoreNodeSelectors,omitempty"`

	Limits Limits     `json:"limits,omitempty,omitzero"`
	Budget *Allowance `json:"budget,omitempty"`
}

// Limits bound what a pool runs at one time, and for how long.
type Limits struct {
	UsageLimits `json:",inline"`

	// MaxLifetime fails a Pod this long after its first start.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h"
	MaxLifetime *metav1.Duration `json:"maxLifetime,omitempty"`

	// MaxIdle fails a Pod whose GPUs have all been idle for this long. It also applies to the Pods that run already.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h"
	MaxIdle *metav1.Duration `json:"maxIdle,omitempty"`
}

// PoolProvider is one cloud in a pool.
type PoolProvider struct {
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z]([a-z0-9-]*[a-z0-9])?$`
	Name string `json:"name"`

	// Regions are geographies (us) or single regions (eu-west-1). None means anywhere.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=40
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]+(-[A-Za-z0-9]+)*$`
	// +listType=atomic
	Regions []string `json:"regions,omitempty"`

	// Weight is the provider's share of Pods under the Weighted strategy. None means 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Weight int32 `json:"weight,omitempty"`

	// MinCUDAVersion keeps launches off hosts whose driver is too old for this CUDA. Quote it, as in "12.8".
	// +kubebuilder:validation:Pattern=`^[0-9]{1,2}\.[0-9]{1,2}$`
	MinCUDAVersion string `json:"minCudaVersion,omitempty"`
}

// Failover says when to give up on an offer, and for how long.
type Failover struct {
	// BlocklistTTL is how long a refusal keeps Pods away from what was refused.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	BlocklistTTL *metav1.Duration `json:"blocklistTTL,omitempty"`

	// LaunchTimeout is how long an instance may wait in a provider's queue.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	LaunchTimeout *metav1.Duration `json:"launchTimeout,omitempty"`
}

// Egress is an outbound network policy.
// +kubebuilder:validation:XValidation:rule="(self.mode == 'Allowlist') == (has(self.targets) && self.targets.size() > 0)",message="targets go with mode Allowlist, which needs at least one"
type Egress struct {
	// +kubebuilder:default=Open
	Mode EgressMode `json:"mode,omitempty"`

	// Targets are CIDR blocks and domain names.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self) || isIP(self) || self.matches('^([*][.])?([A-Za-z0-9_-]+[.])*[A-Za-z][A-Za-z0-9-]*$')",message="must be a CIDR block, an address, or a domain such as *.example.com"
	// +listType=atomic
	Targets []string `json:"targets,omitempty"`
}

// NodePoolStatus is a pool's health and load.
type NodePoolStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Placed counts the running instances by provider.
	Placed map[string]int32 `json:"placed,omitempty"`
	// BurnRateUSDPerHour is the sum of the prices of the instances and volumes that are billed now.
	BurnRateUSDPerHour string `json:"burnRateUSDPerHour,omitempty"`
	// SpentUSD is the spend in BudgetPeriod. It is absent with no budget, and while it is unknown.
	SpentUSD string `json:"spentUSD,omitempty"`
	// BudgetPeriod is named as in 2026-W52, 2026-12 or 2026-Q4.
	BudgetPeriod string `json:"budgetPeriod,omitempty"`
	// Blocked lists the recent refusals that placement steers around.
	Blocked []Block `json:"blocked,omitempty"`
	// Revision is the Git revision that last changed the pool.
	Revision string `json:"revision,omitempty"`
}

// BlockScope is how much of a provider a refusal rules out.
// +kubebuilder:validation:Enum=Offer;Region;Account;Agent
type BlockScope string

// The block scopes.
const (
	BlockOffer   BlockScope = "Offer"
	BlockRegion  BlockScope = "Region"
	BlockAccount BlockScope = "Account"
	// BlockAgent rules out only the provider's launches with the agent.
	BlockAgent BlockScope = "Agent"
)

// Block is a refusal that is still in force. Fields finer than its scope are empty.
type Block struct {
	Scope        BlockScope   `json:"scope"`
	Provider     string       `json:"provider"`
	Region       string       `json:"region,omitempty"`
	CapacityType CapacityType `json:"capacityType,omitempty"`
	Accelerator  string       `json:"accelerator,omitempty"`
	Reason       Reason       `json:"reason"`
	Message      string       `json:"message,omitempty"`
	// Until is absent while the provider cannot be reached at all.
	Until *metav1.Time `json:"until,omitempty"`
}

// Paused reports whether an object's annotations pull the brake. Any value but
// "false" does, as a brake must not depend on spelling.
func Paused(annotations map[string]string) bool {
	value, set := annotations[PausedAnnotation]
	return set && !strings.EqualFold(value, "false")
}

// GetConditions returns the status conditions.
func (p *NodePool) GetConditions() []metav1.Condition { return p.Status.Conditions }

// SetConditions replaces the status conditions.
func (p *NodePool) SetConditions(c []metav1.Condition) { p.Status.Conditions = c }

// NodePoolList is a list of NodePools.
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodePool `json:"items"`
}
