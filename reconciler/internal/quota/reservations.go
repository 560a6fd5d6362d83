package quota

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

// unseenTimeout is how long a reservation waits for its claim to show in the cache. The
// reply to a create can be lost, so only time tells that the create came to nothing.
const unseenTimeout = 2 * time.Minute

// reservations counts what each owner's claims take, from before they are created until they have ended.
type reservations struct {
	mu      sync.Mutex
	byOwner usageByOwner
	// byClaim and unseenSince go by the claim's name, as it has no UID before it is created.
	byClaim     map[string]reservation
	unseenSince map[string]time.Time
	// byPod has the names of each Pod's claims.
	byPod map[types.UID][]string
	// byVolume has the holds on each volume, by the claim's name.
	byVolume map[holdKey]map[string]Hold
	placed   placedCounts
	// orphans has each provider's instances that have no claim, by the key of their run.
	orphans map[string]map[types.UID]reservation
	// orphansOf counts them by their Pod.
	orphansOf map[types.UID]int
}

// reservation is what one claim takes.
type reservation struct {
	owner accrual.Owner
	usage ranking.Usage
	// approved is set while a launch that is dearer than its quote may be out.
	approved catalog.Rate
	pod      v1alpha1.PodRef
	holds    map[holdKey]Hold
	// placedAt is the provider, while the claim is in the phase Bound.
	placedAt string
	// key is empty until the cache has shown the claim.
	key types.UID
	// created is false until the claim is known to exist.
	created bool
	// retried means that an earlier create may have worked, whatever comes of the latest.
	retried bool
}

func newReservations() *reservations {
	return &reservations{
		byOwner:     usageByOwner{},
		byClaim:     map[string]reservation{},
		unseenSince: map[string]time.Time{},
		byPod:       map[types.UID][]string{},
		byVolume:    map[holdKey]map[string]Hold{},
		placed:      placedCounts{},
		orphans:     map[string]map[types.UID]reservation{},
		orphansOf:   map[types.UID]int{},
	}
}

func (r *reservations) put(claim string, reserved reservation) {
	r.remove(claim)
	r.byClaim[claim] = reserved
	r.putHolds(reserved.holds)
	r.byPod[reserved.pod.UID] = append(r.byPod[reserved.pod.UID], claim)
	r.byOwner.add(reserved.owner, reserved.usage)
	r.placed.add(reserved, 1)
}

func (r *reservations) remove(claim string) {
	old, found := r.byClaim[claim]
	if !found {
		return
	}
	r.byOwner.subtract(old.owner, old.usage)
	r.placed.add(old, -1)
	r.removeHolds(old.holds)
	delete(r.byClaim, claim)
	delete(r.unseenSince, claim)
	r.byPod[old.pod.UID] = slices.DeleteFunc(r.byPod[old.pod.UID], func(other string) bool { return other == claim })
	if len(r.byPod[old.pod.UID]) == 0 {
		delete(r.byPod, old.pod.UID)
	}
}

// observe counts a claim from the cache that has not ended.
func (r *reservations) observe(claim *v1alpha1.NodeClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removeOrphan(claim.Spec.Provider, claim.Key())
	approved := r.approvedFor(claim)
	usage := ranking.UsageOf(claim)
	usage.Rate = max(usage.Rate, approved)
	r.put(claim.Name, reservation{
		owner:    accrual.OwnerOf(&claim.Spec),
		usage:    usage,
		approved: approved,
		pod:      claim.Spec.PodRef,
		holds:    holdsOf(claim.Name, claim.Spec.PodRef, claim.Spec.Volumes...),
		placedAt: placedAt(claim),
		key:      claim.Key(),
		created:  true,
	})
}

// holdsFor reports whether a claim that was created for the Pod still has its reservation.
func (r *reservations) holdsFor(pod types.UID, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire(now)
	return slices.ContainsFunc(r.byPod[pod], func(claim string) bool { return r.byClaim[claim].created })
}

func (r *reservations) holds(claim string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.byClaim[claim]
	return found
}

func (r *reservations) release(claim string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remove(claim)
}

func (r *reservations) used(policy scopes.Policy, exceptClaim string, now time.Time) ranking.Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire(now)
	return r.usedByOthers(policy, exceptClaim)
}

func (r *reservations) expire(now time.Time) {
	for claim, since := range r.unseenSince {
		if now.Sub(since) > unseenTimeout {
			r.remove(claim)
		}
	}
}

func (r *reservations) usedByOthers(policy scopes.Policy, claim string) ranking.Usage {
	used := r.byOwner.of(policy.Selector)
	if own := r.byClaim[claim]; own.owner.Matches(policy.Selector) {
		return used.Minus(own.usage)
	}
	return used
}

// lack says which scope has no room, and under which limit. It is zero if all have room.
type lack struct {
	scope  scopes.Scope
	noRoom string
}

func (r *reservations) findLack(claim string, usage ranking.Usage, policies []scopes.Policy) lack {
	for _, policy := range policies {
		if noRoom := policy.Cap(r.usedByOthers(policy, claim)).NoRoom(usage); noRoom != "" {
			return lack{scope: policy.Scope, noRoom: noRoom}
		}
	}
	return lack{}
}

// reserve takes room for a claim that is about to be created. It says which limit has none, or that something else is taken.
func (r *reservations) reserve(claim *v1alpha1.NodeClaim, policies []scopes.Policy, now time.Time) (_ lack, taken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier, retried := r.byClaim[claim.Name]
	if earlier.created {
		return lack{}, true
	}

	holds := holdsOf(claim.Name, claim.Spec.PodRef, claim.Spec.Volumes...)
	// A run that is adopted has its volumes already.
	if _, held := r.rivalOf(holds); held && claim.Spec.AdoptedFrom == "" {
		return lack{}, true
	}
	owner := accrual.OwnerOf(&claim.Spec)
	usage := ranking.UsageOf(claim)
	if found := r.findLack(claim.Name, usage, policies); found.noRoom != "" {
		return found, false
	}
	if retried && earlier.owner.Key() == owner.Key() {
		// An earlier create may have worked, with another offer. Until the cache tells, there is room for either.
		usage.GPUs = max(usage.GPUs, earlier.usage.GPUs)
		usage.Rate = max(usage.Rate, earlier.usage.Rate)
	}
	r.put(claim.Name, reservation{owner: owner, usage: usage, pod: claim.Spec.PodRef, holds: holds, retried: retried})
	r.unseenSince[claim.Name] = now
	return lack{}, false
}

// podsUnder returns the Pods that have a claim in a scope.
func (r *reservations) podsUnder(policy scopes.Policy) []v1alpha1.PodRef {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pods []v1alpha1.PodRef
	for _, reserved := range r.byClaim {
		if reserved.owner.Matches(policy.Selector) {
			pods = append(pods, reserved.pod)
		}
	}
	return pods
}

func (r *reservations) confirm(claim string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reserved, found := r.byClaim[claim]; found {
		reserved.created = true
		r.byClaim[claim] = reserved
	}
}

// cancel drops a reservation, unless its claim may exist all the same.
func (r *reservations) cancel(claim string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, unseen := r.unseenSince[claim]; unseen && !r.byClaim[claim].retried {
		r.remove(claim)
	}
}
