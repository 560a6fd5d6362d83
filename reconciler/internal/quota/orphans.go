package quota

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// setOrphans replaces a provider's orphans, and returns the owners that had any, by their keys.
func (r *reservations) setOrphans(provider string, runs []accrual.Run) map[string]accrual.Owner {
	r.mu.Lock()
	defer r.mu.Unlock()
	freed := map[string]accrual.Owner{}
	for key, old := range r.orphans[provider] {
		freed[old.owner.Key()] = old.owner
		r.removeOrphan(provider, key)
	}

	for _, run := range runs {
		hasKey := func(claim string) bool { return r.byClaim[claim].key == run.Claim }
		if slices.ContainsFunc(r.byPod[run.Pod.UID], hasKey) {
			// The run is counted as its claim's.
			continue
		}
		usage := ranking.Usage{GPUs: run.GPUs(), Rate: run.Rate}
		r.putOrphan(provider, run.Claim, reservation{owner: run.Owner(), usage: usage, pod: run.Pod})
	}
	return freed
}

// addOrphan counts the machine of a claim that the cluster has lost, until the next setOrphans.
func (r *reservations) addOrphan(claim *v1alpha1.NodeClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	orphan := reservation{owner: accrual.OwnerOf(&claim.Spec), usage: ranking.UsageOf(claim), pod: claim.Spec.PodRef}
	r.putOrphan(claim.Spec.Provider, claim.Key(), orphan)
}

func (r *reservations) hasOrphanOf(pod types.UID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.orphansOf[pod] > 0
}

func (r *reservations) putOrphan(provider string, key types.UID, orphan reservation) {
	r.removeOrphan(provider, key)
	if r.orphans[provider] == nil {
		r.orphans[provider] = map[types.UID]reservation{}
	}
	r.orphans[provider][key] = orphan
	r.orphansOf[orphan.pod.UID]++
	r.byOwner.add(orphan.owner, orphan.usage)
}

func (r *reservations) removeOrphan(provider string, key types.UID) {
	orphan, found := r.orphans[provider][key]
	if !found {
		return
	}
	r.byOwner.subtract(orphan.owner, orphan.usage)
	delete(r.orphans[provider], key)
	r.orphansOf[orphan.pod.UID]--
	if r.orphansOf[orphan.pod.UID] == 0 {
		delete(r.orphansOf, orphan.pod.UID)
	}
}
