package quota

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// A reservation lasts from before its claim exists until its machine is confirmed ended, even if the claim is removed by force.
// That is how long the machine may have its volumes, so the reservation holds those too.

// holdKey is a PersistentVolume by its name, or a PersistentVolumeClaim that is not bound by its namespace and its name.
type holdKey = types.NamespacedName

// Hold is one claim's use of a volume.
type Hold struct {
	// Claim is the NodeClaim's name.
	Claim  string
	Pod    v1alpha1.PodRef
	shared bool
}

// holdsOf returns what a claim holds. It has an unbound PVC to itself, so that only one machine decides where the volume will be.
func holdsOf(claim string, pod v1alpha1.PodRef, volumes ...v1alpha1.ClaimVolume) map[holdKey]Hold {
	if len(volumes) == 0 {
		return nil
	}
	holds := map[holdKey]Hold{}
	for _, volume := range volumes {
		holds[holdKey{Name: volume.PersistentVolume}] = Hold{Claim: claim, Pod: pod, shared: volume.Shared}
		if volume.New {
			holds[holdKey{Namespace: pod.Namespace, Name: volume.Name}] = Hold{Claim: claim, Pod: pod}
		}
	}
	return holds
}

func (r *reservations) putHolds(holds map[holdKey]Hold) {
	for key, hold := range holds {
		if r.byVolume[key] == nil {
			r.byVolume[key] = map[string]Hold{}
		}
		r.byVolume[key][hold.Claim] = hold
	}
}

func (r *reservations) removeHolds(holds map[holdKey]Hold) {
	for key, hold := range holds {
		delete(r.byVolume[key], hold.Claim)
		if len(r.byVolume[key]) == 0 {
			delete(r.byVolume, key)
		}
	}
}

// rivalOf returns another claim's hold that rules one of these out.
func (r *reservations) rivalOf(holds map[holdKey]Hold) (Hold, bool) {
	for key, wanted := range holds {
		for _, other := range r.byVolume[key] {
			if other.Claim != wanted.Claim && (!other.shared || !wanted.shared) {
				return other, true
			}
		}
	}
	return Hold{}, false
}

// Rival returns the hold that keeps a claim of this name, which need not exist yet, from having a volume.
func (t *Tracker) Rival(claim string, pod v1alpha1.PodRef, volume v1alpha1.ClaimVolume) (Hold, bool) {
	r := t.reservations
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire(t.clock.Now())
	return r.rivalOf(holdsOf(claim, pod, volume))
}

// Holders returns the names of the claims whose machines have a PersistentVolume, or may get it.
func (t *Tracker) Holders(persistentVolume string) []string {
	r := t.reservations
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire(t.clock.Now())
	return slices.Sorted(maps.Keys(r.byVolume[holdKey{Name: persistentVolume}]))
}

// Knows reports whether a claim that has not ended answers for a Pod's run, and so holds that machine's volumes.
func (t *Tracker) Knows(pod, run types.UID) bool {
	r := t.reservations
	r.mu.Lock()
	defer r.mu.Unlock()
	isIt := func(claim string) bool { return r.byClaim[claim].key == run }
	if pod == "" {
		return slices.ContainsFunc(slices.Collect(maps.Keys(r.byClaim)), isIt)
	}
	return slices.ContainsFunc(r.byPod[pod], isIt)
}

// HeldVolumes returns the name of each PersistentVolume that a claim holds.
func (t *Tracker) HeldVolumes() []string {
	r := t.reservations
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for key := range r.byVolume {
		if key.Namespace == "" {
			names = append(names, key.Name)
		}
	}
	return names
}
