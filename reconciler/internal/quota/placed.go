package quota

import (
	"maps"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// placedCounts has the number of running instances, by pool and then by provider.
type placedCounts map[string]map[string]int32

func placedAt(claim *v1alpha1.NodeClaim) string {
	if claim.Status.Phase != v1alpha1.Bound {
		return ""
	}
	return claim.Spec.Provider
}

func (p placedCounts) add(reserved reservation, change int32) {
	if reserved.placedAt == "" {
		return
	}
	pool := reserved.owner.Pool
	if p[pool] == nil {
		p[pool] = map[string]int32{}
	}
	p[pool][reserved.placedAt] += change
	if p[pool][reserved.placedAt] == 0 {
		delete(p[pool], reserved.placedAt)
	}
	if len(p[pool]) == 0 {
		delete(p, pool)
	}
}

// Placed counts a pool's running instances by provider.
func (t *Tracker) Placed(pool string) map[string]int32 {
	t.reservations.mu.Lock()
	defer t.reservations.mu.Unlock()
	return maps.Clone(t.reservations.placed[pool])
}
