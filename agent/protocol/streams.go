package protocol

import "time"

// Answer says whether a stream follows.
type Answer struct {
	Error string `json:"error,omitempty"`
}

// TimestampLayout is that of the time before each line of a log. A space follows it.
const TimestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

// CutMark is the line that stands for output which is no longer kept.
const CutMark = "[nebula: earlier output was cut]\n"

// LogRequest selects the output of one run of a container.
type LogRequest struct {
	Container    string `json:"container"`
	RestartCount int32  `json:"restartCount"`
	// Tail is the number of past lines, or nil for all of them.
	Tail       *int      `json:"tail,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	Timestamps bool      `json:"timestamps,omitempty"`
	// Follow keeps the stream open until the run ends.
	Follow bool `json:"follow,omitempty"`
}

// Session runs a command beside a container. With no command, it attaches to the container's own.
type Session struct {
	Container string `json:"container"`
	Command   Words  `json:"command,omitempty"`
	Stdin     bool   `json:"stdin,omitempty"`
	Terminal  bool   `json:"terminal,omitempty"`
}

// Size is a terminal's, in characters.
type Size struct {
	Width  uint32
	Height uint32
}

// ExitStatus is the exit code of a session's command.
type ExitStatus struct {
	Code uint32
}

// Forward opens a ForwardChannel, in SSH's encoding. The agent goes by the port alone.
type Forward struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}
