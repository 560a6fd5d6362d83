package protocol

import "time"

// Status is all that an agent has to say about its Pod. The first one on a link is the handshake.
type Status struct {
	Version int `json:"version"`
	// Boot is the fingerprint of the agent's host key, which is new each time that the agent starts.
	Boot string `json:"boot"`
	// Revision rises with each change.
	Revision          int64 `json:"revision"`
	SharedMemoryBytes int64 `json:"sharedMemoryBytes,omitempty"`

	// Started means that the agent has been given its Pod.
	Started bool `json:"started,omitempty"`
	// End is set once only sidecars may still run, and Finished once nothing does.
	End      End  `json:"end,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Code comes with End. It is the first exit code that is not 0, sidecars aside. It is nil if that leaves a container that never ran.
	Code *int32 `json:"code,omitempty"`

	// GPUs comes before Containers, which EC2 cuts off a notice that is too long.
	GPUs       GPUs              `json:"gpus,omitzero"`
	Containers []ContainerStatus `json:"containers,omitempty"`
	// Events are the latest few, oldest first.
	Events []Event `json:"events,omitempty"`
}

// End says why a Pod runs no more.
type End string

// The ends.
const (
	// Exited means that the containers ended by themselves, and that the restart policy asks for no more.
	Exited End = "Exited"
	// CrashLoop means that the agent gave the machine up, as it would only be paid to wait for a restart.
	CrashLoop End = "CrashLoop"
	// Stopped means that the manager, or a signal to the agent, asked for the end.
	Stopped End = "Stopped"
	// TimedOut means that an order's TimeLeft ran out.
	TimedOut End = "TimedOut"
)

// State is where a container stands.
type State string

// The states of a container.
const (
	Waiting    State = "Waiting"
	Running    State = "Running"
	Terminated State = "Terminated"
)

// ContainerStatus is one container's.
type ContainerStatus struct {
	Name         string `json:"name"`
	State        State  `json:"state"`
	RestartCount int32  `json:"restartCount,omitempty"`
	// Backoff is the length of the wait before a restart, while the container is in one.
	Backoff   time.Duration `json:"backoff,omitempty"`
	StartedAt time.Time     `json:"startedAt,omitzero"`
	// Started means that the startup probe has passed, and Ready that the readiness probe does.
	Started bool `json:"started,omitempty"`
	Ready   bool `json:"ready,omitempty"`
	// Exit is set while the state is Terminated. LastExit is that of the run before.
	Exit     *Exit `json:"exit,omitempty"`
	LastExit *Exit `json:"lastExit,omitempty"`
}

// StartErrorCode is the exit code that container runtimes report for a command that cannot start.
const StartErrorCode = 128

// The bounds of termination messages, which are a kubelet's.
const (
	MaxMessage  = 4 << 10
	MaxMessages = 12 << 10
)

// Exit is how one run of a container ended.
type Exit struct {
	Code       int32 `json:"code"`
	StartError bool  `json:"startError,omitempty"`
	// Interrupted means that the container was told to stop, so its work is not done, whatever its code.
	Interrupted bool      `json:"interrupted,omitempty"`
	OOMKilled   bool      `json:"oomKilled,omitempty"`
	Message     string    `json:"message,omitempty"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
}

// MaxEvents is how many a Status has at most.
const MaxEvents = 8

// EventReason is one of a kubelet's.
type EventReason string

// The reasons of Events.
const (
	Unhealthy           EventReason = "Unhealthy"
	Killing             EventReason = "Killing"
	BackOff             EventReason = "BackOff"
	FailedPostStartHook EventReason = "FailedPostStartHook"
	FailedPreStopHook   EventReason = "FailedPreStopHook"
	FailedMount         EventReason = "FailedMount"
)

// Event is a warning for the Pod's owner.
type Event struct {
	// Revision is that of the first Status that had the Event.
	Revision int64       `json:"revision"`
	Reason   EventReason `json:"reason"`
	Message  string      `json:"message"`
}

// Usage is what the running containers use now.
type Usage struct {
	Containers []ContainerUsage `json:"containers,omitempty"`
}

// ContainerUsage is what one container's present run uses.
type ContainerUsage struct {
	Name        string        `json:"name"`
	StartedAt   time.Time     `json:"startedAt"`
	CPU         time.Duration `json:"cpu"`
	MemoryBytes int64         `json:"memoryBytes"`
}
