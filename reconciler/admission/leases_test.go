package admission

import (
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func TestAdmissionKeepsANodeReadyForHalfAnHour(t *testing.T) {
	stopped := time.Date(2026, 12, 21, 9, 0, 0, 0, time.UTC)
	signed := map[string]string{v1alpha1.ManagerRenewedAnnotation: stopped.Format(time.RFC3339)}
	for name, tc := range map[string]struct {
		node        string
		annotations map[string]string
		// want is the time of the last renewal, from the manager's.
		want time.Duration
	}{
		"a virtual Node":                 {"nebula-modal", signed, 30 * time.Minute},
		"a Lease that no manager signed": {"nebula-modal", nil, 0},
		"a real node with the label":     {"worker", signed, 0},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: tc.node, Labels: map[string]string{v1alpha1.ProviderLabel: "modal"}}}
			lease := &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: tc.node, Annotations: tc.annotations},
				Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(stopped))},
			}
			cluster := fake.NewClientBuilder().WithObjects(node, lease).Build()
			clock := clocktesting.NewFakeClock(stopped)
			keeper := leaseKeeper{nodes: cluster, cluster: cluster, clock: clock}

			for clock.Since(stopped) < time.Hour {
				before := lease.Spec.RenewTime.Time
				clock.Step(leaseInterval)
				if err := errors.Join(keeper.renewAll(t.Context()), cluster.Get(t.Context(), client.ObjectKeyFromObject(lease), lease)); err != nil {
					t.Fatal(err)
				}
				// A manager renews every 10 s, and Kubernetes may give a Node up after 40.
				if gap := lease.Spec.RenewTime.Sub(before); gap != 0 && (gap <= 10*time.Second || gap > 20*time.Second) {
					t.Fatalf("renewed after %s", gap)
				}
			}
			if got := lease.Spec.RenewTime.Sub(stopped); got != tc.want {
				t.Errorf("last renewed after %s, want %s", got, tc.want)
			}
		})
	}
}
