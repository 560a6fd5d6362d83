package machine

import (
	"cmp"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// History is when one manager process has heard from the provider about one instance.
// It is not stored. A new process starts from zero, and goes by the times in the status.
type History struct {
	// FoundAt is when the provider last showed the instance.
	FoundAt time.Time
	// AskedAt is when the provider last answered a Get, even with an error.
	AskedAt time.Time
	// ContainerSeenAt is when the provider first showed the machine's container running.
	ContainerSeenAt time.Time
	// Workload is the furthest state that any record has shown.
	Workload v1alpha1.WorkloadState
	// FirstMissAt and LastMissAt are the first and the last "not found" since then.
	FirstMissAt time.Time
	LastMissAt  time.Time
	// LongestSilence is the longest time between two of those answers.
	LongestSilence time.Duration
	// MissingSince is the start of the settle window: the first "not found" since the last error.
	MissingSince time.Time
	// LostBefore is the time before which the provider can show nothing, if it has named one.
	LostBefore time.Time

	// Recalled means that this process has asked the ledger about the claim's run.
	Recalled bool
	// TerminateSent means that this process has asked for the instance's end at least once.
	TerminateSent bool
	// TerminateAccepted means that the provider has accepted this process's last request for the instance's end.
	TerminateAccepted bool
	// ProviderError is the first error of the present outage. To show each later one would cost a write.
	ProviderError string
}

func (h *History) note(answer Answer, at time.Time) {
	if answer.Kind != Unasked && answer.Kind != Listed {
		h.AskedAt = at
	}
	if instance := answer.Record.Instance; instance.State == providers.Running && !instance.Starting {
		h.ContainerSeenAt = cmp.Or(h.ContainerSeenAt, at)
	}

	switch answer.Kind {
	case Unasked:
	case Listed, Found:
		h.FoundAt = at
		if isAhead(answer.Record.Workload.State, h.Workload) {
			h.Workload = answer.Record.Workload.State
		}
		h.FirstMissAt = time.Time{}
		h.LastMissAt = time.Time{}
		h.LongestSilence = 0
		h.MissingSince = time.Time{}
	case NotFound:
		if !h.LastMissAt.IsZero() {
			h.LongestSilence = max(h.LongestSilence, at.Sub(h.LastMissAt))
		}
		h.FirstMissAt = cmp.Or(h.FirstMissAt, at)
		h.LastMissAt = at
		h.LostBefore = latest(h.LostBefore, answer.LostBefore)
		h.MissingSince = cmp.Or(h.MissingSince, at)
	case Failed:
		// An error does not mean that the instance is gone, so the settle window starts again.
		h.MissingSince = time.Time{}
	}
}
