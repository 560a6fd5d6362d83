package lifecycle_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// The API server's load grows with these writes, so a new state must not add one to an ordinary Pod.
func TestAnOrdinaryPodCostsFiveWritesOfItsClaim(t *testing.T) {
	w := newWorld(t)
	cluster, err := kube.NewClient(w.Config)
	w.OK(err)
	fromTheCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	changes, err := cluster.Watch(w.Ctx(), &v1alpha1.NodeClaimList{}, fromTheCache)
	w.OK(err)
	defer changes.Stop()

	pod := w.running("train")
	w.Delete(pod)
	w.Released(pod)

	var writes []string
	for change := range changes.ResultChan() {
		claim, isClaim := change.Object.(*v1alpha1.NodeClaim)
		if !isClaim {
			t.Fatalf("the watch failed: %v", change.Object)
		}
		writes = append(writes, fmt.Sprint(change.Type, " ", claim.Status.State))
		if change.Type == watch.Deleted {
			break
		}
	}
	check.Equal(w.T, "the writes", writes, []string{"ADDED ", "MODIFIED Running", "MODIFIED Ended", "MODIFIED Ended", "DELETED Ended"})
}
