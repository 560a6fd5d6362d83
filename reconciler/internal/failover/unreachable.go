package failover

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// A firewall in front of the agents would have every Pod buy machine after machine. So after this many
// in a row, a provider gets no launch with the agent for a while. Each further one doubles that while.
const (
	maxUnreachable  = 2
	firstAgentBlock = 10 * time.Minute
)

// unreachable is one provider's agents that gave no handshake, since the last that did.
type unreachable struct {
	// claims has the attempts by name, as an attempt's end may be told more than once.
	claims map[string]bool
	lastAt time.Time
	until  time.Time
	// blocks counts the times that the provider was blocked.
	blocks int
}

// noteUnreachable must be called under the lock.
func (b *Blocklist) noteUnreachable(claim v1alpha1.NodeClaimSpec, now time.Time) {
	failures := b.unreachable[claim.Provider]
	if failures == nil {
		failures = &unreachable{claims: map[string]bool{}}
		b.unreachable[claim.Provider] = failures
	}
	failures.claims[v1alpha1.ClaimName(claim.PodRef.UID, claim.Attempt)] = true
	failures.lastAt = now
	// The machines that were bought before a block are one wave, and count once.
	if len(failures.claims) < maxUnreachable || now.Before(failures.until) {
		return
	}
	failures.until = now.Add(min(firstAgentBlock<<min(failures.blocks, 8), longestTTL))
	failures.blocks++
	b.announce()
}

// AgentReached forgets a provider's unreachable agents, if a link to one of its machines came up after the last of them.
func (b *Blocklist) AgentReached(provider string, at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if failures := b.unreachable[provider]; failures != nil && at.After(failures.lastAt) {
		delete(b.unreachable, provider)
		b.announce()
	}
}

// agentBlock returns the block on a provider's agent, if one is in force. The lock must be held.
func (b *Blocklist) agentBlock(provider string, now time.Time) (v1alpha1.Block, time.Duration) {
	failures := b.unreachable[provider]
	if failures == nil || !failures.until.After(now) {
		return v1alpha1.Block{}, 0
	}
	block := target{scope: v1alpha1.BlockAgent, provider: provider}.block(v1alpha1.ReasonAgentUnreachable, failures.until)
	block.Message = "the manager could not reach its last machines; let them download the agent and the manager connect out to them, " +
		"or give the pool agent: Never"
	return block, failures.until.Sub(now)
}
