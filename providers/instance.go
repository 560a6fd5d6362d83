package providers

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Ref identifies an instance. Install, Claim and Pod are stored with it at the provider, so that
// it can be found after a launch whose reply was lost, or after the cluster has lost its claim.
type Ref struct {
	// Install is the UID of the cluster's kube-system namespace.
	Install string    `json:"install"`
	Claim   types.UID `json:"claim"`
	// Pod is the UID of the claim's Pod. An instance need not have it, so it plays no part in finding one.
	Pod types.UID `json:"pod,omitempty"`
	// ID is the provider's id for the instance. It is empty until a reply has named it.
	ID string `json:"id"`
	// Region is the one that the launch asked for, which may be a geography. Empty means any.
	Region string `json:"region,omitempty"`
	// Account is the cloud account that holds the instance, if the provider has accounts. With the
	// credentials of another account, Get must fail rather than report that the instance is gone.
	Account string `json:"account,omitempty"`
}

// State is an instance's stage in its lifecycle. It only moves forward.
type State string

// The states.
const (
	// Queued means that the provider has committed no capacity.
	Queued State = "Queued"
	// Running means that the machine is billed. Its container runs, unless the instance is Starting.
	Running State = "Running"
	// Exited means that the container has ended, and the machine is still billed.
	Exited State = "Exited"
	// Ended means that nothing runs and nothing is billed.
	Ended State = "Ended"
)

// Cause is why a container ended.
type Cause string

// The causes. An empty one means that the provider does not know.
const (
	// CauseExit means that the command returned by itself.
	CauseExit Cause = "Exit"
	// CauseStartError means that the image could not be pulled, or the command not started.
	CauseStartError Cause = "StartError"
	CausePreempted  Cause = "Preempted"
	// CauseEvicted means that the provider ended the whole machine, as its workload took too much memory.
	CauseEvicted Cause = "Evicted"
	// CauseTimeout means that the workload's Lifetime, or the provider's own limit, ran out.
	CauseTimeout Cause = "Timeout"
	// CauseTerminated means that someone asked for the end.
	CauseTerminated Cause = "Terminated"
	// CauseAgentNotFetched means that the machine could not download the agent, which any other Pod would meet too.
	CauseAgentNotFetched Cause = "AgentNotFetched"
	// CauseUnfitImage means that the image lacks what the provider needs to start the agent in it.
	CauseUnfitImage Cause = "UnfitImage"
)

// Instance is a provider's record of a machine. A time is zero if it has not
// come, or if the provider does not know it.
type Instance struct {
	Ref
	State State `json:"state"`

	CreatedAt time.Time `json:"createdAt"`
	// StartedAt is when billing began. It must be set once the instance has left the queue.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Starting means that the machine is or was billed, and that its container has not been seen to start, as during
	// the pull. The Pod then fails over if the instance ends. So one that is over may be Starting only if that is sure.
	Starting bool `json:"starting,omitempty"`
	// ContainerStartedAt is set if the container started later than the machine.
	ContainerStartedAt time.Time `json:"containerStartedAt,omitzero"`
	// Ran is set in place of StartedAt if the provider has kept the result but not the times.
	Ran bool `json:"ran,omitempty"`
	// ReadyAt is when the workload's readiness probe first passed.
	ReadyAt time.Time `json:"readyAt,omitzero"`
	// FinishedAt is when the container ended.
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// EndedAt is when billing ended.
	EndedAt time.Time `json:"endedAt,omitzero"`

	// Unsure means that the times do not show how long the instance was billed: it was found
	// stopped, or it may have been billed though its container never started.
	Unsure bool `json:"unsure,omitempty"`

	// AcceleratorID is set if the provider says which GPU or machine it is, in the catalog's words.
	AcceleratorID string `json:"acceleratorID,omitempty"`
	// CapacityType is set if the provider says that too.
	CapacityType v1alpha1.CapacityType `json:"-"`
	// Rate is set if the provider says what the machine costs, without its extras. It then replaces the catalog's rate.
	Rate catalog.Rate `json:"-"`
	// Quote is the workload's, if the provider says no rate and has kept that. It prices an instance that nothing else is known of.
	Quote catalog.Rate `json:"-"`
	// Extras are set if the provider bills for a disk, and knows this instance's. They then replace those that were quoted.
	Extras catalog.Extras `json:"-"`
	// Used has the mean CPU and memory of an instance that has ended, if the provider bills for use above the request.
	Used catalog.Shape `json:"-"`

	// Endpoint is a comma-separated list of the public ports' URLs, in port order.
	Endpoint string `json:"endpoint,omitempty"`

	// Agent is set from the launch on, if the machine runs the agent.
	Agent AgentRecord `json:"agent,omitzero"`

	// Cause is CausePreempted from the provider's notice on, while the container still runs.
	Cause Cause `json:"cause,omitempty"`
	// ExitCode is nil when unknown.
	ExitCode *int32 `json:"exitCode,omitempty"`
	// Message is shown on the Pod, so it must not quote the workload. While the
	// instance runs, the message is shown as a warning on its NodeClaim.
	Message string `json:"message,omitempty"`
}
