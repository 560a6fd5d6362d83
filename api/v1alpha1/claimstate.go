package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClaimPhase is a summary of where an attempt stands. It only moves forward.
// +kubebuilder:validation:Enum=Provisioning;Bound;Terminating;Terminated
type ClaimPhase string

// The phases.
const (
	// Provisioning means that the workload has no machine to run on yet.
	Provisioning ClaimPhase = "Provisioning"
	// Bound means that the instance runs the workload, and is billed.
	Bound ClaimPhase = "Bound"
	// Terminating means that the instance should end, and the provider has not confirmed it.
	Terminating ClaimPhase = "Terminating"
	// Terminated means that no instance runs for this claim, or ever will.
	Terminated ClaimPhase = "Terminated"
)

// ClaimState is where a claim's machine stands. Billing follows the machine.
// +kubebuilder:validation:Enum=Pending;Launching;Throttled;Unconfirmed;Queued;Running;Missing;Stopping;Ended
type ClaimState string

// The states of a machine.
const (
	// StatePending means that no launch was sent, so no instance can exist.
	StatePending ClaimState = "Pending"
	// StateLaunching means that a launch call is out.
	StateLaunching ClaimState = "Launching"
	// StateThrottled means that the provider asked for the launch to be sent again later. No instance exists.
	StateThrottled ClaimState = "Throttled"
	// StateUnconfirmed means that a launch got no answer, so an instance may exist.
	StateUnconfirmed ClaimState = "Unconfirmed"
	// StateQueued means that the instance has an id, and is not billed yet.
	StateQueued ClaimState = "Queued"
	// StateRunning means that the instance is billed.
	StateRunning ClaimState = "Running"
	// StateMissing means that the provider has stopped showing an instance that it showed before.
	StateMissing ClaimState = "Missing"
	// StateStopping means that the instance must end, and the provider has not confirmed that it has.
	StateStopping ClaimState = "Stopping"
	// StateEnded means that nothing runs for the claim, or ever will.
	StateEnded ClaimState = "Ended"
)

// WorkloadState is how far a claim's workload has got. Failover follows the workload.
// +kubebuilder:validation:Enum=NotStarted;StartSent;Started;Finished
type WorkloadState string

// The states of a workload. They only move forward.
const (
	// WorkloadNotStarted means that the workload is not known to have started. In an ended claim, it surely never did.
	WorkloadNotStarted WorkloadState = "NotStarted"
	// WorkloadStartSent means that the workload's start may have reached the machine, though nobody has seen it run.
	WorkloadStartSent WorkloadState = "StartSent"
	// WorkloadStarted means that the workload was seen to run, and has not been seen to end.
	WorkloadStarted WorkloadState = "Started"
	// WorkloadFinished means that the workload ran, and has exited or was cut short.
	WorkloadFinished WorkloadState = "Finished"
)

// WorkloadStatus is where the Pod's containers stand on a claim's machine.
type WorkloadStatus struct {
	State WorkloadState `json:"state,omitempty"`
	// StartedAt is set if the workload started later than its machine, as it does after a pull.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// +listType=atomic
	Containers []ContainerStatus `json:"containers,omitempty"`
}

// ContainerState is where one container stands, in a Pod's own words.
// +kubebuilder:validation:Enum=Waiting;Running;Terminated
type ContainerState string

// The states of a container.
const (
	ContainerWaiting    ContainerState = "Waiting"
	ContainerRunning    ContainerState = "Running"
	ContainerTerminated ContainerState = "Terminated"
)

// ContainerStatus is the state of one of the Pod's containers.
type ContainerStatus struct {
	Name  string         `json:"name"`
	State ContainerState `json:"state"`
	// RestartCount includes the container's runs on the Pod's earlier machines.
	// +kubebuilder:validation:Minimum=0
	RestartCount int32 `json:"restartCount,omitempty"`

	// Started means that the startup probe has passed. Only an agent reports this and the fields below.
	Started bool `json:"started,omitempty"`
	Ready   bool `json:"ready,omitempty"`
	// BackoffSeconds is the length of the wait before a restart, while the container is in one.
	// +kubebuilder:validation:Minimum=0
	BackoffSeconds int32 `json:"backoffSeconds,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// Exit is how the container ended. A Terminated one has none if nobody saw that, or if it succeeded on an earlier machine.
	Exit *ContainerExit `json:"exit,omitempty"`
	// LastExit is how the run before ended, if that was on this machine.
	LastExit *ContainerExit `json:"lastExit,omitempty"`
}

// ContainerExit is how one run of a container ended.
type ContainerExit struct {
	Code int32 `json:"code"`
	// Reason is Completed, Error, StartError or OOMKilled.
	Reason string `json:"reason"`
	// Interrupted means that the container was told to stop, so its work is not done, whatever its code.
	Interrupted bool `json:"interrupted,omitempty"`
	// Message is the container's termination message.
	Message string `json:"message,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	FinishedAt *metav1.MicroTime `json:"finishedAt,omitempty"`
}

// LaunchStatus records the calls that asked a provider for a claim's machine.
type LaunchStatus struct {
	// Sent counts the launch calls that are known to have been sent.
	// +kubebuilder:validation:Minimum=0
	Sent int32 `json:"sent,omitempty"`
	// Unanswered counts the calls whose outcome is unknown.
	// +kubebuilder:validation:Minimum=0
	Unanswered int32 `json:"unanswered,omitempty"`
	// SentAt is the time of the earliest call that may have made an instance.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	SentAt *metav1.MicroTime `json:"sentAt,omitempty"`
	// CheckedAt is a time up to which the provider was watched, and showed no run.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	CheckedAt *metav1.MicroTime `json:"checkedAt,omitempty"`
	// RetryAt is the earliest time for the next call.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`T[0-9:]{8}\.[0-9]{6}Z$`
	RetryAt *metav1.MicroTime `json:"retryAt,omitempty"`
	// Refusal is the provider's reason, if it refused the last call.
	Refusal Reason `json:"refusal,omitempty"`
	// Message is the last call's error, without the values of Secrets.
	Message string `json:"message,omitempty"`
}
