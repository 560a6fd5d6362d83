package cloud

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/providers"
)

// recalled has the instances that had ended by this process's first list, and so are in none of its lists.
// After a restore of etcd, neither a claim nor the ledger may know one of them.
type recalled struct {
	// answered means that the provider has given a part, and complete that it has given all. Only the polling goroutine uses these.
	answered bool
	complete bool
	retryAt  time.Time

	mu sync.Mutex
	// byClaim has each instance until it is known to be booked.
	byClaim map[types.UID]providers.Instance
	// booked keeps a later answer from bringing one back.
	booked map[types.UID]bool
}

// recall asks the provider for its ended instances, until it has once given them all. It reports whether it has.
// While the list lacks a region, a second answer would lack that too.
func (c *Client) recall(ctx context.Context, listIsWhole bool, clock clock.PassiveClock) bool {
	recaller, recalls := c.provider.(providers.Recaller)
	if !recalls || c.recalled.complete {
		return true
	}
	if c.recalled.answered && !listIsWhole || clock.Now().Before(c.recalled.retryAt) {
		return false
	}
	ctx, cancel := c.begin(ctx, "recall")
	defer cancel()
	ended, err := recaller.Recall(ctx, c.install)
	if !Usable(err) {
		log.FromContext(ctx).Error(err, "Cannot list the instances that have ended", "provider", c.Name())
	}
	// A call that hangs holds up the list, so failures are spaced. Waiting Pods still get a few tries.
	const triesInSettleWindow = 4
	c.recalled.retryAt = clock.Now().Add(c.capabilities.Settle() / triesInSettleWindow)

	c.recalled.mu.Lock()
	defer c.recalled.mu.Unlock()
	for _, instance := range ended {
		if instance.Install == c.install && !c.recalled.booked[instance.Claim] {
			c.recalled.byClaim[instance.Claim] = instance
		}
	}
	c.recalled.answered = Usable(err)
	c.recalled.complete = err == nil
	return c.recalled.complete
}

// Recalled returns the instances that had ended before this process could list them, and that may not be booked.
func (c *Client) Recalled() []providers.Instance {
	c.recalled.mu.Lock()
	defer c.recalled.mu.Unlock()
	return slices.Collect(maps.Values(c.recalled.byClaim))
}

// NoteBooked takes a claim's instance out of Recalled.
func (c *Client) NoteBooked(claim types.UID) {
	c.recalled.mu.Lock()
	defer c.recalled.mu.Unlock()
	delete(c.recalled.byClaim, claim)
	c.recalled.booked[claim] = true
}

// recalledOf returns those of Recalled that carry a Pod's UID.
func (c *Client) recalledOf(pod types.UID) []providers.Instance {
	c.recalled.mu.Lock()
	defer c.recalled.mu.Unlock()
	var found []providers.Instance
	for _, instance := range c.recalled.byClaim {
		if instance.Pod == pod {
			found = append(found, instance)
		}
	}
	return found
}
