package reconciler

import (
	"cmp"
	"time"
)

// Timing holds the waits that belong to no pool and no provider. A field that is zero takes its default.
type Timing struct {
	// Backoff is the first wait after a crash. It doubles up to MaxBackoff.
	Backoff    time.Duration
	MaxBackoff time.Duration
	// Stable is the length of a run that is no longer part of a crash loop.
	Stable time.Duration
	// Bind is how long a Pod may take to bind once its instance runs.
	Bind time.Duration
	// Shrink is how long a virtual Node keeps capacity that it does not need.
	Shrink time.Duration
	// Recheck is the time between looks at what no watch covers.
	Recheck time.Duration
	// Sweep is the time between orphan sweeps, which spare what is younger than OrphanAge.
	Sweep     time.Duration
	OrphanAge time.Duration
	// Stuck is how long past its grace period a termination counts as stuck.
	Stuck time.Duration
	// Unclaimed is how long a machine with no claim is waited for: for its Pod to adopt it, or for its provider to answer.
	Unclaimed time.Duration
	// Handshake is how long an agent that is up may stay out of reach before its Pod fails over.
	Handshake time.Duration
	// KeepAlive is the time between checks of a link, and how long an agent may take to answer anything.
	KeepAlive time.Duration
	// Refresh is the time between reads of the ConfigMaps and Secrets that a Pod has as files.
	Refresh time.Duration
	// GPUSample is the time between an agent's looks at its GPUs.
	GPUSample time.Duration
}

func (t Timing) withDefaults() Timing {
	return Timing{
		// The first three are a kubelet's.
		Backoff:    cmp.Or(t.Backoff, 10*time.Second),
		MaxBackoff: cmp.Or(t.MaxBackoff, 5*time.Minute),
		Stable:     cmp.Or(t.Stable, 10*time.Minute),
		Bind:       cmp.Or(t.Bind, 2*time.Minute),
		Shrink:     cmp.Or(t.Shrink, 5*time.Minute),
		Recheck:    cmp.Or(t.Recheck, 10*time.Second),
		Sweep:      cmp.Or(t.Sweep, time.Minute),
		OrphanAge:  cmp.Or(t.OrphanAge, 5*time.Minute),
		Stuck:      cmp.Or(t.Stuck, 2*time.Minute),
		Unclaimed:  cmp.Or(t.Unclaimed, 10*time.Minute),
		Handshake:  cmp.Or(t.Handshake, 2*time.Minute),
		KeepAlive:  cmp.Or(t.KeepAlive, 30*time.Second),
		Refresh:    cmp.Or(t.Refresh, 30*time.Second),
		GPUSample:  cmp.Or(t.GPUSample, 10*time.Second),
	}
}
