// Package protocol is what the manager and the agent say to each other.
//
// The manager dials the agent over SSH, and opens one channel for each request. The channel's type names the
// request. Messages are JSON, in frames of a bounded size. A running machine outlives an upgrade of the manager, so
// within one Version a field may be added, and never renamed, removed or given a new meaning.
package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// Version is the one that this build's agent speaks. The manager speaks each from OldestVersion up to it.
const (
	Version       = 1
	OldestVersion = 1
)

// The types of channel.
const (
	// WatchChannel answers each byte from the manager with a Status, as soon as there is one that it has not sent.
	// So the manager sets the pace, and never reads a backlog.
	WatchChannel = "watch"
	// OrderChannel takes an Order, and answers with an Answer once the agent has it.
	OrderChannel = "order"
	// UsageChannel answers with a Usage.
	UsageChannel = "usage"
	// LogsChannel takes a LogRequest, and answers with an Answer. The output follows as text.
	LogsChannel = "logs"
	// SessionChannel takes a Session, and answers with an Answer. It then carries the three standard streams.
	SessionChannel = "command"
	// ForwardChannel is SSH's own for a TCP connection.
	ForwardChannel = "direct-tcpip"
)

// The requests on a SessionChannel.
const (
	// ResizeRequest comes from the manager, with a Size in SSH's encoding.
	ResizeRequest = "resize"
	// ExitRequest comes from the agent, with an ExitStatus in SSH's encoding. It also ends a log that is complete.
	ExitRequest = "exit-status"
)

// The largest frames.
const (
	// MaxReply bounds what an agent sends, as the manager does not trust it.
	MaxReply = 256 << 10
	// MaxRequest leaves room for dozens of full Secrets.
	MaxRequest = 64 << 20
)

// Write sends a message as one frame: its length in four bytes, and then its JSON.
func Write(to io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	_, err = to.Write(append(frame, body...))
	return err
}

// Read takes one frame, and nothing beyond it. It refuses one that is over the limit before it allocates.
func Read[Message any](from io.Reader, limit uint32) (Message, error) {
	var message Message
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return message, err
	}
	if size > limit {
		return message, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return message, err
	}
	err := json.Unmarshal(body, &message)
	return message, err
}
