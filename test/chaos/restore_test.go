package chaos_test

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// killsPerRestore is how often etcd is restored.
const killsPerRestore = 20

// snapshot is a copy of etcd that the cluster is going to be taken back to.
type snapshot struct {
	file  string
	taken time.Time
	// dueAt is the number of kills at which it is restored.
	dueAt int
	// underManager means that the manager stays up through the restore.
	underManager bool
	// removed has what the test has deleted since.
	removed []client.Object
}

// rewind is the time from a snapshot to its restore, of which the cluster knows nothing.
type rewind struct{ from, to time.Time }

func (w *world) snapshotIfDue() {
	const first = 6
	restores := w.done["restore of etcd"]
	if w.snapshot != nil || w.done["kill"] < first+killsPerRestore*restores {
		return
	}
	w.snapshot = &snapshot{taken: time.Now(), dueAt: w.done["kill"] + 1 + w.dice.IntN(3), underManager: restores%3 == 1}
	var err error
	w.snapshot.file, err = w.SnapshotEtcd(w.Context())
	w.OK(err)
}

func (w *world) restoreIsDue() bool {
	if w.snapshot == nil {
		return false
	}
	if w.snapshot.underManager {
		return w.manager.Running() && w.done["kill"] >= w.snapshot.dueAt
	}
	return w.done["kill"] >= w.snapshot.dueAt
}

// restoreEtcd also has the test forget what the cluster has forgotten.
func (w *world) restoreEtcd() {
	old := w.snapshot
	w.snapshot = nil
	w.done["restore of etcd"]++
	if w.manager.Running() {
		w.done["restore under a manager"]++
	}
	began := time.Now()
	w.OK(w.RestoreEtcd(w.Context(), old.file))
	w.rewinds = append(w.rewinds, rewind{from: old.taken, to: time.Now()})
	w.Logf("etcd went back from %s to %s", began.UTC().Format(instant), old.taken.UTC().Format(instant))

	w.doomLostPods(old.taken, began)
	w.deployments = slices.DeleteFunc(w.deployments, func(d *appsv1.Deployment) bool { return w.isLost(d) })
	for _, g := range w.liveGroups() {
		if g.created.After(old.taken) {
			// Nobody has deleted its PVC, so its data must stay.
			g.removed = true
		}
	}
	w.revived = old.removed
}

// doomLostPods is for the Pods that the snapshot lacks. Their machines are orphans now.
func (w *world) doomLostPods(taken, restored time.Time) {
	lost := w.census.all()
	for _, pod := range w.Pods() {
		delete(lost, pod.UID)
	}
	for uid, pod := range lost {
		// A Pod's time is in whole seconds.
		if pod.created.Add(time.Second).After(taken) && w.doomed[string(uid)].IsZero() {
			w.doomed[string(uid)] = restored
		}
	}
}

func (w *world) isLost(object client.Object) bool {
	err := w.Refresh(object)
	w.OK(client.IgnoreNotFound(err))
	return err != nil
}

// removeRevived deletes again what a restore has brought back, as its owner would.
func (w *world) removeRevived() {
	for _, object := range w.revived {
		w.remove(object)
	}
	w.revived = nil
}

// approveSweeps answers a sweep that has found too many orphans, as an operator would. Only a restore can leave that many.
func (w *world) approveSweeps() {
	if len(w.rewinds) == 0 {
		return
	}
	var requests corev1.EventList
	w.OK(w.Client.List(w.Context(), &requests, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"reason": "SweepNeedsApproval"}))
	for _, request := range requests.Items {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: request.InvolvedObject.Name}}
		w.Patch(node, fmt.Sprintf(`{"metadata": {"annotations": {%q: "100"}}}`, v1alpha1.ApproveSweepAnnotation))
		w.Delete(&request)
		w.done["approved sweep"]++
	}
}

// rewound reports whether a restore has taken back a moment. A call that was sent just before it may have landed later.
func (d deeds) rewound(moment time.Time) bool {
	return slices.ContainsFunc(d.rewinds, func(r rewind) bool { return moment.After(r.from) && moment.Before(r.to.Add(callTimeout)) })
}

// lostItsClaim reports whether a restore may have taken a machine's claim.
func (e evidence) lostItsClaim(id string) bool {
	return slices.ContainsFunc(e.machines, func(m machine) bool { return m.id == id && e.rewound(m.created) })
}
