package gpus

import (
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Meter adds up samples. The time between two counts as idle only if both show the GPU idle, and as busy if both can be read.
type Meter struct {
	// maxGap is the longest time between two samples that they still speak for.
	maxGap time.Duration

	sums   protocol.GPUs
	lastAt time.Time
	// last has each GPU that any sample has listed.
	last map[int]reading
	// untouched has those that every sample has shown idle and empty.
	untouched map[int]bool
}

// NewMeter takes the time that is meant to pass between samples.
func NewMeter(interval time.Duration) *Meter {
	// nvidia-smi itself can take seconds.
	return &Meter{maxGap: 2*interval + Timeout, last: map[int]reading{}, untouched: map[int]bool{}}
}

// Timeout is how long Command may take.
const Timeout = 10 * time.Second

// Add takes what Command has printed, which is nothing if it has failed, and returns the sums so far.
func (m *Meter) Add(output string, at time.Time) protocol.GPUs {
	readings := parse(output)
	first := m.sums.Samples == 0
	elapsed := at.Sub(m.lastAt)
	missed := !first && elapsed > m.maxGap
	if first || missed {
		elapsed = 0
	}
	for index := range readings {
		if _, listed := m.last[index]; !listed {
			m.last[index] = reading{}
		}
		if first {
			m.untouched[index] = true
		}
	}

	allIdle := len(m.last) > 0 && !missed
	m.sums.Latest = nil
	for _, index := range slices.Sorted(maps.Keys(m.last)) {
		before := m.last[index]
		now := readings[index]
		m.count(before, now, elapsed)
		allIdle = allIdle && before.idle() && now.idle()
		if missed || !now.idle() || !now.empty {
			delete(m.untouched, index)
		}
		if now.known {
			m.sums.Latest = append(m.sums.Latest, protocol.GPUSample{Index: index, Utilization: now.utilization})
		}
		m.last[index] = now
	}

	m.sums.IdleFor += elapsed
	if !allIdle {
		m.sums.IdleFor = 0
	}
	m.sums.Samples++
	m.sums.Count = len(m.last)
	m.sums.Untouched = len(m.untouched)
	m.lastAt = at
	return m.sums
}

func (m *Meter) count(before, now reading, elapsed time.Duration) {
	switch {
	case before.idle() && now.idle():
		m.sums.Idle += elapsed
	case before.known && now.known:
		m.sums.Busy += elapsed
	}
}
