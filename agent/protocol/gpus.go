package protocol

import "time"

// MaxGPUs is the most that a status tells of.
const MaxGPUs = 64

// GPUs is what the agent has seen of the Pod's GPUs since the Pod's start. Time that it could not read is in none of the sums.
type GPUs struct {
	// Samples counts the agent's looks, also those that showed nothing.
	Samples int64 `json:"samples"`
	// Count is the most GPUs that one of them has listed.
	Count int `json:"count,omitempty"`
	// Idle and Busy are sums over those GPUs.
	Idle time.Duration `json:"idle,omitempty"`
	Busy time.Duration `json:"busy,omitempty"`
	// IdleFor is how long every sample has shown every GPU idle, up to the latest.
	IdleFor time.Duration `json:"idleFor,omitempty"`
	// Untouched counts the GPUs that every sample has shown idle, and with next to nothing in their memory.
	Untouched int `json:"untouched,omitempty"`
	// Latest has those that the latest sample could read.
	Latest []GPUSample `json:"latest,omitempty"`
}

// GPUSample is one look at one GPU.
type GPUSample struct {
	Index int `json:"index"`
	// Utilization is the share of the last moment in which a kernel ran, in percent.
	Utilization int `json:"utilization"`
}
