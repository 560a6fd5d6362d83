package v1alpha1

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Only a write to the status subresource can change the phase, and such a write cannot change the spec.
// So the rule below spares it the slow comparison.
// The spec and the status are atomic, as each has one writer, and a list of who owns
// which field would be half of the object.

// NodeClaim is one launch attempt: at most one instance, and one run in the
// ledger. Only Nebula writes it, and does so before it calls the provider.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nc,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="has(self.status.phase) && has(oldSelf.status.phase) && self.status.phase != oldSelf.status.phase || self.spec == oldSelf.spec",message="a NodeClaim's spec is immutable",fieldPath=".spec"
// +kubebuilder:selectablefield:JSONPath=`.spec.podRef.uid`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.podRef.namespace`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.podRef.name`
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.spec.poolRef`
// +kubebuilder:printcolumn:name="Provider",type=string,JSONPath=`.spec.provider`
// +kubebuilder:printcolumn:name="Accelerator",type=string,JSONPath=`.spec.accelerator`
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.status.priceUSDPerHour`
// +kubebuilder:printcolumn:name="Cost",type=string,JSONPath=`.status.estimatedCostUSD`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`,priority=1
// +kubebuilder:printcolumn:name="Instance",type=string,JSONPath=`.status.instanceID`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeClaimSpec `json:"spec"`
	// +kubebuilder:default={phase:Provisioning}
	Status NodeClaimStatus `json:"status,omitempty"`
}

// ClaimName names a Pod's claim. Two creators of one attempt collide on it.
func ClaimName(pod types.UID, attempt int32) string { return fmt.Sprintf("%s-%d", pod, attempt) }

// PodRef identifies one Pod, and not a later one of the same name.
type PodRef struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// NodeClaimSpec is what was asked for, at which price, and who pays.
// +structType=atomic
type NodeClaimSpec struct {
	PodRef  PodRef `json:"podRef"`
	PoolRef string `json:"poolRef"`

	// Attempt counts the Pod's claims, from 1.
	// +kubebuilder:validation:Minimum=1
	Attempt int32 `json:"attempt"`
	// RestartCount is the sum of the restart counts that the Pod's containers have at least on this machine.
	// +kubebuilder:validation:Minimum=0
	RestartCount int32 `json:"restartCount,omitempty"`
	// Crashes counts the short runs in a row before this one, for the restart backoff.
	// +kubebuilder:validation:Minimum=0
	Crashes int32 `json:"crashes,omitempty"`
	// FailedStarts counts the attempts before this one, since the Pod's last run, that were billed and never started.
	// +kubebuilder:validation:Minimum=0
	FailedStarts int32 `json:"failedStarts,omitempty"`
	// AdoptedFrom is the UID of a claim that the cluster has lost, as in a restore of etcd. This claim
	// takes over that one's instance and its run in the ledger, and launches nothing.
	AdoptedFrom types.UID `json:"adoptedFrom,omitempty"`
	// Tried lists the offers of this round of failover, this claim's included.
	// +listType=atomic
	Tried []string `json:"tried,omitempty"`
	// UnfitFor lists the providers that could not start the agent in the Pod's image, in the attempts before this one.
	// +listType=atomic
	UnfitFor []string `json:"unfitFor,omitempty"`

	Provider     string       `json:"provider"`
	CapacityType CapacityType `json:"capacityType"`
	// Region is empty when the provider may choose.
	Region string `json:"region,omitempty"`
	// Accelerator is the GPU type and count, as in H100:8. Empty means CPU only.
	// +kubebuilder:validation:Pattern=`^[^:]+:[1-9][0-9]{0,3}$`
	Accelerator string `json:"accelerator,omitempty"`
	// AcceleratorTypes lists all that the Pod would have taken, if that is more than one. A restart chooses among them again.
	// +listType=atomic
	AcceleratorTypes []string `json:"acceleratorTypes,omitempty"`
	// AcceleratorID is the provider's own name for the GPU or the machine.
	AcceleratorID string `json:"acceleratorID,omitempty"`
	// GPUs is how many the machine has, which can be more than Accelerator asks for. The pool's limit counts these.
	// +kubebuilder:validation:Minimum=0
	GPUs int32 `json:"gpus,omitempty"`
	// +kubebuilder:validation:Minimum=0
	CPUMillis int64 `json:"cpuMillis,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	// DiskBytes is what the Pod asks for on top of the machine's default disk.
	// +kubebuilder:validation:Minimum=0
	DiskBytes int64 `json:"diskBytes,omitempty"`
	// MinCUDAVersion is the pool's, for this provider.
	MinCUDAVersion string `json:"minCudaVersion,omitempty"`
	// Image is the container's image by its digest. It is empty if the launch goes by the tag.
	Image string `json:"image,omitempty"`
	// Agent is set if the machine runs the agent.
	Agent *AgentSpec `json:"agent,omitempty"`

	// Volumes are those of the Pod's PersistentVolumeClaims.
	// +listType=atomic
	Volumes []ClaimVolume `json:"volumes,omitempty"`
	// SoldOutZones lists the zones in which this offer had no machine for the Pod's new volumes, in this round of failover.
	// +listType=atomic
	SoldOutZones []string `json:"soldOutZones,omitempty"`
	// Account is the one that the provider's credentials were for when the claim was made.
	Account string `json:"account,omitempty"`

	// Egress and Failover are the pool's, copied so that the claim can outlive it.
	Egress *Egress `json:"egress,omitempty"`
	// +kubebuilder:default={}
	Failover Failover `json:"failover,omitempty"`
	// MaxLifetime is the pool's.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h"
	MaxLifetime *metav1.Duration `json:"maxLifetime,omitempty"`

	// PriceUSDPerHour is the quoted rate for the whole instance. Empty means unpriced.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	PriceUSDPerHour string `json:"priceUSDPerHour,omitempty"`
	// PriceParts add up to that rate. There are none if the provider bills only for the machine.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	PriceParts []PricePart `json:"priceParts,omitempty"`
	// PriceSource says where the rate came from.
	PriceSource string `json:"priceSource,omitempty"`
	// PriceDate is that of the oldest list price in the rate.
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}$`
	PriceDate string `json:"priceDate,omitempty"`
	// ListPriceUSDPerHour is set if the rate was negotiated, and the list price is known.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	ListPriceUSDPerHour string `json:"listPriceUSDPerHour,omitempty"`
	// MinimumSeconds is the least that the provider bills for an instance that has started.
	// +kubebuilder:validation:Minimum=0
	MinimumSeconds int32 `json:"minimumSeconds,omitempty"`
	// Revision is the Git revision of the pool.
	Revision string `json:"revision,omitempty"`
	// Workload is the Pod's owner, as in Job/train, or else the Pod.
	Workload string `json:"workload,omitempty"`
	// CostLabels are the values that the manager's --cost-labels had for the Pod.
	CostLabels map[string]string `json:"costLabels,omitempty"`
	// NamespaceLabels are the values that they had on the Pod's namespace. For a Budget, these beat CostLabels.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
	// EarlierCostUSD is what the Pod's attempts before this one have cost. After the first attempt, empty means unknown.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	EarlierCostUSD string `json:"earlierCostUSD,omitempty"`
}

// NodeClaimStatus says where the attempt stands, and what the provider has reported.
// +structType=atomic
type NodeClaimStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Phase is a summary of State and Workload.
	Phase ClaimPhase `json:"phase,omitempty"`
	// State is where the machine stands. It is empty until the first launch call has returned.
	State ClaimState `json:"state,omitempty"`
	// Workload is where the Pod's containers stand on that machine.
	Workload WorkloadStatus `json:"workload,omitempty,omitzero"`
	// Launch records the calls that asked the provider for the machine.
	Launch LaunchStatus `json:"launch,omitempty,omitzero"`

	// Agent is where the link to the machine's agent stands.
	Agent AgentStatus `json:"agent,omitempty,omitzero"`

	// GPUTime is as of the claim's last change of state. The ledger is ahead of it while the Pod runs.
	GPUTime *GPUTime `json:"gpuTime,omitempty"`

	// InstanceID is the provider's name for the machine.
	InstanceID string `json:"instanceID,omitempty"`
	// Account identifies the account, or workspace, that the instance is in, or may be in after a launch with no answer.
	Account string `json:"account,omitempty"`
	// Region is the one that the claim's volumes tie its launch to.
	Region string `json:"region,omitempty"`
	// Zone is the provider's name for the one place whose machines can mount those volumes.
	Zone string `json:"zone,omitempty"`
	// Endpoint has the URL of each public port, with commas between.
	Endpoint string `json:"endpoint,omitempty"`

	// PriceUSDPerHour is the rate that the run is booked at. It goes by the provider's own
	// price for the machine, if it reports one, and by the disk and the address that the instance really has. It includes ExcessUSDPerHour.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	PriceUSDPerHour string `json:"priceUSDPerHour,omitempty"`
	// PriceParts add up to that rate.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	PriceParts []PricePart `json:"priceParts,omitempty"`
	// ExcessUSDPerHour is the share of that rate which paid for CPU and memory above the request. It is known once the run has ended.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	ExcessUSDPerHour string `json:"excessUSDPerHour,omitempty"`

	// EstimatedCostUSD is the run's cost up to LastAccruedAt. The ledger is ahead of it.
	EstimatedCostUSD string `json:"estimatedCostUSD,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	LastAccruedAt *metav1.MicroTime `json:"lastAccruedAt,omitempty"`
	// LastSeenAt is a time at which the provider showed the instance running.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	LastSeenAt *metav1.MicroTime `json:"lastSeenAt,omitempty"`
	// CostLabels are those that the run is booked to.
	CostLabels map[string]string `json:"costLabels,omitempty"`

	// StartedAt is when the instance started, and billing with it.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// ReadyAt is when the Pod's readiness probe first passed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	ReadyAt *metav1.MicroTime `json:"readyAt,omitempty"`
	// FinishedAt is when the container ended.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	FinishedAt *metav1.MicroTime `json:"finishedAt,omitempty"`
	// DueAt is when an instance that Nebula gave up should be gone, its grace period included.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	DueAt *metav1.MicroTime `json:"dueAt,omitempty"`
	// EndEstimated means that billing ended at some time from LastSeenAt to EndedAt.
	EndEstimated bool `json:"endEstimated,omitempty"`
	// EndedAt is when billing ended.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	EndedAt *metav1.MicroTime `json:"endedAt,omitempty"`

	// ExitCode is absent when the provider does not know it.
	ExitCode *int32 `json:"exitCode,omitempty"`
	// Reason says why the attempt ended, or is ending.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Key is what the provider and the ledger know the claim's run by.
func (c *NodeClaim) Key() types.UID { return cmp.Or(c.Spec.AdoptedFrom, c.UID) }

// Price is the rate in US dollars an hour that the run is booked at, or would be.
func (c *NodeClaim) Price() string { return cmp.Or(c.Status.PriceUSDPerHour, c.Spec.PriceUSDPerHour) }

// GetConditions returns the status conditions.
func (c *NodeClaim) GetConditions() []metav1.Condition { return c.Status.Conditions }

// SetConditions replaces the status conditions.
func (c *NodeClaim) SetConditions(list []metav1.Condition) { c.Status.Conditions = list }

// NodeClaimList is a list of NodeClaims.
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeClaim `json:"items"`
}
