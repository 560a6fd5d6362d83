package runpod

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// outcome is how a pod's command ended, or why it was never run.
type outcome string

// The wrapper prints each of these but outcomeNoShell. It also prints "unstartable", which needs no case of its own.
const (
	outcomeExit      outcome = "exit"
	outcomeTimeout   outcome = "timeout"
	outcomeRestarted outcome = "restarted"
	outcomeMisplaced outcome = "misplaced"
	outcomeUnguarded outcome = "unguarded"
	outcomeNoShell   outcome = "shellless"
)

var (
	// statusLine matches what the wrapper prints after its marker: a word, then perhaps an exit code and a Unix time.
	statusLine = regexp.MustCompile(`^ (started|restarted|misplaced|unguarded|unstartable|timeout|exit)(?:=([0-9]{1,3}))?(?: ([0-9]*))?\s*$`)
	// noShell matches the container runtime's error for an image that cannot run the wrapper.
	noShell = regexp.MustCompile(`/bin/sh.*no such file`)
)

// markerOf returns the text that begins each of the wrapper's status lines.
func markerOf(ref providers.Ref) string { return "nebula:" + string(ref.Claim) }

// progress is what a pod's log has shown of its command so far.
type progress struct {
	started bool
	// outcome is empty until the log has shown one.
	outcome    outcome
	exitCode   *int32
	finishedAt time.Time

	// caughtUp means that the log's backlog has been read.
	caughtUp bool
	// readError is set once reading the log has failed for some time.
	readError string
}

// observe takes in a line of the log. It returns the part that the command wrote, and whether there is one.
func (p *progress) observe(ref providers.Ref, event logEvent) (string, bool) {
	if event.Source == "system" {
		if !p.started && noShell.MatchString(event.Line) {
			p.outcome = outcomeNoShell
		}
		return "", false
	}
	p.started = true

	// If the command's last line had no newline, the marker follows on the same line.
	output, status, _ := strings.Cut(event.Line, markerOf(ref))
	match := statusLine.FindStringSubmatch(status)
	if match == nil {
		return event.Line, true
	}
	if word := match[1]; word != "started" && p.outcome == "" {
		p.outcome = outcome(word)
		if code, err := strconv.ParseInt(match[2], 10, 32); err == nil {
			p.exitCode = new(int32(code))
		}
		if seconds, err := strconv.ParseInt(match[3], 10, 64); err == nil {
			p.finishedAt = time.Unix(seconds, 0)
		}
	}
	return output, output != ""
}

// applyTo records whether the command has started and how it ended.
func (p progress) applyTo(instance *providers.Instance, pod pod) {
	if p.started || p.outcome != "" {
		instance.StartedAt = pod.startTime()
	}
	if p.outcome == "" {
		return
	}

	instance.State = providers.Exited
	instance.ExitCode = p.exitCode
	instance.Cause, instance.Message = p.outcome.explain()
	instance.FinishedAt = p.finishedAt
	if !p.finishedAt.IsZero() && p.finishedAt.Before(instance.StartedAt) {
		// The wrapper's time is in whole seconds, and comes from another clock than RunPod's.
		instance.FinishedAt = instance.StartedAt
	}
}

// explain returns the outcome's cause, and its message for the Pod.
func (o outcome) explain() (providers.Cause, string) {
	switch o {
	case outcomeExit:
		return providers.CauseExit, ""
	case outcomeTimeout:
		return providers.CauseTimeout, "the pod ended its command when its lifetime had passed"
	case outcomeRestarted:
		return providers.CausePreempted, "RunPod restarted the container in mid-run, and the command was not run again"
	case outcomeMisplaced:
		return providers.CausePreempted, "RunPod put the pod outside the region that was asked for, so the command was not run"
	case outcomeUnguarded:
		return providers.CauseStartError, "the image's user cannot write to /nebula, so the command could not be kept from running twice"
	case outcomeNoShell:
		return providers.CauseStartError, "the image has no /bin/sh, which Nebula needs on RunPod"
	default:
		return providers.CauseStartError, "the image has no such command, or workingDir cannot be entered"
	}
}
