package link

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	// maxRestarts keeps the sum of a Pod's restart counts from overflowing.
	maxRestarts = 1 << 20
	maxBackoff  = 24 * time.Hour
)

// ReadStatus takes one status from the agent of a boot. What it returns is fit to be stored in the cluster.
func ReadStatus(from io.Reader, boot string) (protocol.Status, error) {
	status, err := protocol.Read[protocol.Status](from, protocol.MaxReply)
	if err != nil {
		return protocol.Status{}, err
	}
	if status.Boot != boot {
		return protocol.Status{}, errors.New("the agent names another boot than its host key does")
	}
	return Checked(status)
}

// Checked refuses a status that no agent would send, and cuts its texts and numbers to their bounds.
func Checked(status protocol.Status) (protocol.Status, error) {
	if status.Version < protocol.OldestVersion || status.Version > protocol.Version {
		return protocol.Status{}, fmt.Errorf("the agent speaks version %d, and this manager %d to %d",
			status.Version, protocol.OldestVersion, protocol.Version)
	}
	ends := []protocol.End{"", protocol.Exited, protocol.CrashLoop, protocol.Stopped, protocol.TimedOut}
	if !slices.Contains(ends, status.End) {
		return protocol.Status{}, errors.New("the agent's status has an unknown end")
	}

	status.Containers = slices.Clone(status.Containers)
	messageBytes := min(protocol.MaxMessage, protocol.MaxMessages/max(len(status.Containers), 1))
	for i := range status.Containers {
		container := &status.Containers[i]
		if !slices.Contains([]protocol.State{protocol.Waiting, protocol.Running, protocol.Terminated}, container.State) {
			return protocol.Status{}, errors.New("the agent's status has a container in an unknown state")
		}
		container.RestartCount = min(max(container.RestartCount, 0), maxRestarts)
		container.Backoff = min(max(container.Backoff, 0), maxBackoff)
		container.StartedAt = plausible(container.StartedAt)
		container.Exit = checkedExit(container.Exit, messageBytes)
		container.LastExit = checkedExit(container.LastExit, messageBytes)
	}
	status.Events = checkedEvents(status.Events)
	status.GPUs = checkedGPUs(status.GPUs)
	return status, nil
}

func checkedExit(exit *protocol.Exit, messageBytes int) *protocol.Exit {
	if exit == nil {
		return nil
	}
	checked := *exit
	checked.Message = strings.ToValidUTF8(exit.Message[:min(len(exit.Message), messageBytes)], "")
	checked.StartedAt = plausible(exit.StartedAt)
	checked.FinishedAt = plausible(exit.FinishedAt)
	return &checked
}

// plausible drops a time that the API server might not take.
func plausible(at time.Time) time.Time {
	if year := at.UTC().Year(); year < 2000 || year > 2200 {
		return time.Time{}
	}
	return at.UTC()
}

// checkedEvents keeps an agent from speaking in Nebula's name, with a reason such as BudgetExhausted.
func checkedEvents(events []protocol.Event) []protocol.Event {
	reasons := []protocol.EventReason{
		protocol.Unhealthy, protocol.Killing, protocol.BackOff, protocol.FailedPostStartHook, protocol.FailedPreStopHook, protocol.FailedMount,
	}
	var kept []protocol.Event
	for _, event := range events[max(len(events)-protocol.MaxEvents, 0):] {
		if slices.Contains(reasons, event.Reason) {
			event.Message = inert.Message(event.Message)
			kept = append(kept, event)
		}
	}
	return kept
}

// checkedGPUs takes figures that no agent would send for unknown.
func checkedGPUs(gpus protocol.GPUs) protocol.GPUs {
	// The sum of two such times still fits a Duration.
	const longest = 100 * 365 * 24 * time.Hour
	times := []time.Duration{gpus.Idle, gpus.Busy, gpus.IdleFor}
	counts := []int{gpus.Count, gpus.Untouched, len(gpus.Latest)}
	if slices.Min(times) < 0 || slices.Max(times) > longest || slices.Min(counts) < 0 || slices.Max(counts) > min(gpus.Count, protocol.MaxGPUs) {
		return protocol.GPUs{}
	}
	previous := -1
	for _, sample := range gpus.Latest {
		if sample.Index <= previous || sample.Index >= protocol.MaxGPUs || sample.Utilization < 0 || sample.Utilization > 100 {
			return protocol.GPUs{}
		}
		previous = sample.Index
	}
	return gpus
}
