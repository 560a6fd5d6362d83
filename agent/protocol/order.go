package protocol

import "time"

// Order is what the manager wants of a machine. It is safe to repeat.
// Its times count from when it is sent, so the two clocks need not agree.
type Order struct {
	// Pod is started if the agent has none. After that it brings new files, and new values for later restarts.
	// It may then leave out containers and volumes, which stay as they are.
	Pod *Pod `json:"pod,omitempty"`
	// TimeLeft is when the agent stops the Pod by itself, and TimeoutGrace how long that may take. Zero means never.
	TimeLeft     time.Duration `json:"timeLeft,omitempty"`
	TimeoutGrace time.Duration `json:"timeoutGrace,omitempty"`
	// StopWithin asks for the Pod's end. A later order may bring that end forward, and never puts it off.
	StopWithin *time.Duration `json:"stopWithin,omitempty"`
}
