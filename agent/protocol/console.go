package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// The agent's own output becomes the provider's log. It has two kinds of line: notices, and copies of
// what the containers print. Each copy begins with its container's name, so none can pass for a notice.
// Notices go to standard error, so that a provider which keeps the streams apart need not read the copies to find them.

// noticeMark begins a notice.
const noticeMark = "nebula-agent: "

// Notice returns the line that puts a status in the provider's record. It leaves out all that a container wrote.
func Notice(status Status) []byte {
	status.Events = nil
	status.GPUs.Latest = nil
	status.Containers = slices.Clone(status.Containers)
	for i := range status.Containers {
		container := &status.Containers[i]
		container.Exit = withoutMessage(container.Exit)
		container.LastExit = withoutMessage(container.LastExit)
	}
	// A status always has a JSON form.
	text, _ := json.Marshal(status)
	return slices.Concat([]byte(noticeMark), text, []byte("\n"))
}

func withoutMessage(exit *Exit) *Exit {
	if exit == nil {
		return nil
	}
	bare := *exit
	bare.Message = ""
	return &bare
}

// ParseNotice returns the status in a line of the agent's output, if that line is a notice.
func ParseNotice(line []byte) (Status, bool) {
	text, marked := bytes.CutPrefix(line, []byte(noticeMark))
	var status Status
	if !marked || len(text) > MaxReply || json.Unmarshal(text, &status) != nil {
		return Status{}, false
	}
	return status, status.Boot != ""
}

// CopyMark begins each line of the agent's output that is from one run of a container.
func CopyMark(container string, restartCount int32) string {
	return fmt.Sprintf("[%s#%d] ", container, restartCount)
}

// StartErrorMark begins the one line that `nebula-agent init` prints if its command cannot start.
const StartErrorMark = "nebula-agent init: "
