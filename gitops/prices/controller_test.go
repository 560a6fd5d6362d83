package prices

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/plan"
)

var fleet = reconcile.Request{NamespacedName: client.ObjectKey{Name: "fleet"}}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// failingRefresh returns a controller whose one source is due for a refresh, which fails because the source has no forge.
// Just after the controller reads the source, it calls meanwhile with a copy.
func failingRefresh(t *testing.T, meanwhile func(client.Client, *v1alpha1.GitSource)) (*Controller, client.Client, *record.FakeRecorder) {
	now := time.Date(2026, 12, 14, 0, 0, 0, 0, time.UTC)
	source := &v1alpha1.GitSource{
		ObjectMeta: metav1.ObjectMeta{Name: fleet.Name, CreationTimestamp: metav1.NewTime(now.AddDate(0, 0, -3))},
		Spec:       v1alpha1.GitSourceSpec{PriceRefresh: &v1alpha1.PriceRefresh{Schedule: "@daily"}},
	}
	scheme := runtime.NewScheme()
	ok(t, v1alpha1.AddToScheme(scheme))
	cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(source).WithStatusSubresource(source).Build()

	racing := interceptor.NewClient(cluster, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			ok(t, cluster.Get(ctx, key, object))
			meanwhile(cluster, object.(*v1alpha1.GitSource).DeepCopy())
			return nil
		},
	})
	events := record.NewFakeRecorder(1)
	refresher := NewRefresher(racing, nil, forge.NewConnector(nil), plan.Planner{Clock: clocktesting.NewFakeClock(now)})
	return NewController(refresher, events), cluster, events
}

func TestAFailedRefreshIsRecordedWithoutUndoingWhatSyncWrote(t *testing.T) {
	var synced v1alpha1.GitSourceStatus
	controller, cluster, events := failingRefresh(t, func(cluster client.Client, source *v1alpha1.GitSource) {
		source.Status.LastAppliedRevision = "main@sha1:abc"
		source.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Succeeded"}}
		ok(t, cluster.Status().Update(t.Context(), source))
		synced = source.Status
	})
	_, err := controller.reconcile(t.Context(), fleet)
	ok(t, err)

	var stored v1alpha1.GitSource
	ok(t, cluster.Get(t.Context(), fleet.NamespacedName, &stored))
	refresh := stored.Status.LastPriceRefresh
	if refresh == nil || !strings.Contains(refresh.Error, "has no spec.forge") {
		t.Fatalf("the last refresh is %+v", refresh)
	}
	synced.LastPriceRefresh = refresh
	if diff := cmp.Diff(synced, stored.Status); diff != "" {
		t.Error(diff)
	}

	select {
	case event := <-events.Events:
		if want := "Warning PriceRefreshFailed " + refresh.Error; event != want {
			t.Errorf("the Event is %q, want %q", event, want)
		}
	default:
		t.Error("there is no Event")
	}
}

func TestASourceThatIsDeletedDuringARefreshIsNotRetried(t *testing.T) {
	controller, _, _ := failingRefresh(t, func(cluster client.Client, source *v1alpha1.GitSource) {
		ok(t, cluster.Delete(t.Context(), source))
	})
	result, err := controller.reconcile(t.Context(), fleet)
	if err != nil || !result.IsZero() {
		t.Errorf("the pass returned %+v, %v", result, err)
	}
}
