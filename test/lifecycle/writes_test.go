package lifecycle_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// watchWrites returns a function that describes each write of a kind from now on, up to the first removal.
func watchWrites[T client.Object](w *world, list client.ObjectList, describe func(T) string) func() []string {
	cluster, err := kube.NewClient(w.Config)
	w.OK(err)
	fromTheCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	changes, err := cluster.Watch(w.Ctx(), list, fromTheCache)
	w.OK(err)

	return func() []string {
		defer changes.Stop()
		var writes []string
		for change := range changes.ResultChan() {
			object, isOfKind := change.Object.(T)
			if !isOfKind {
				w.Fatalf("the watch failed: %v", change.Object)
			}
			writes = append(writes, fmt.Sprint(change.Type, " ", describe(object)))
			if change.Type == watch.Deleted {
				break
			}
		}
		return writes
	}
}

// The API server's load grows with these writes, so a new state must not add one to an ordinary Pod.
func TestAnOrdinaryPodCostsFiveWritesOfItsClaimAndOneOfItsStatus(t *testing.T) {
	w := newWorld(t)
	claimWrites := watchWrites(w, &v1alpha1.NodeClaimList{}, func(claim *v1alpha1.NodeClaim) string { return string(claim.Status.State) })
	podWrites := watchWrites(w, &corev1.PodList{}, func(pod *corev1.Pod) string { return string(pod.Status.Phase) })

	pod := w.running("train")
	w.Delete(pod)
	w.Released(pod)

	check.Equal(w.T, "the claim's writes", claimWrites(), []string{"ADDED ", "MODIFIED Running", "MODIFIED Ended", "MODIFIED Ended", "DELETED Ended"})
	check.Equal(w.T, "the Pod's writes", podWrites(), []string{
		"ADDED Pending",
		// The gate lifts, and the scheduler binds the Pod.
		"MODIFIED Pending", "MODIFIED Pending",
		"MODIFIED Running",
		// The Pod is deleted. Its removal is one request, which first sets the grace period to zero.
		"MODIFIED Running", "MODIFIED Running", "DELETED Running",
	})
}

func TestADeletedPodThatAFinalizerKeepsShowsHowItEnded(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train", func(pod *corev1.Pod) {
		pod.Finalizers = []string{"example.com/count"}
		pod.Annotations = map[string]string{"example.com/note": "stays"}
	})
	w.Delete(pod)
	w.Ended(pod, corev1.PodFailed)
	w.has(w.alpha, ended)
	check.Equal(w.T, "the user's annotation", pod.Annotations["example.com/note"], "stays")

	w.Patch(pod, `{"metadata":{"finalizers":null}}`)
	w.Released(pod)
}

func TestADeletedPodThatCannotBeRemovedShowsHowItEnded(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	shipped := w.setPodVerbs([]string{"get", "list", "watch", "patch"})
	w.Cleanup(func() { w.setPodVerbs(shipped) })

	w.Delete(pod)
	w.Ended(pod, corev1.PodFailed)
	w.has(w.alpha, ended)
}

func TestAClaimsSpecCannotChangeAlongWithItsPhase(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	claim := w.Claim(pod)
	price := claim.Spec.PriceUSDPerHour

	for _, status := range []string{`{"phase":"Terminated"}`, `{"phase":null}`, `null`} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"priceUSDPerHour":"0.01"},"status":`+status+`}`))
		w.Refused(w.Client.Patch(w.Ctx(), claim.DeepCopy(), patch, client.DryRunAll), "immutable")

		written := claim.DeepCopy()
		w.OK(w.Client.Status().Patch(w.Ctx(), written, patch, client.DryRunAll))
		check.Equal(w.T, "the price after a write of the status", written.Spec.PriceUSDPerHour, price)
	}
}
