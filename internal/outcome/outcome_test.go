package outcome

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// testCluster holds one CostReport, at generation 2, and counts the writes to its status.
type testCluster struct {
	client.Client
	t      *testing.T
	writes int
}

func newTestCluster(t *testing.T) *testCluster {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}

	cluster := &testCluster{t: t}
	count := func(ctx context.Context, c client.Client, _ string, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
		cluster.writes++
		return c.Status().Patch(ctx, object, patch)
	}
	report := &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "monthly", Generation: 2}}
	cluster.Client = fake.NewClientBuilder().
		WithScheme(scheme).
		WithObjects(report).
		WithStatusSubresource(report).
		WithInterceptorFuncs(interceptor.Funcs{SubResourcePatch: count}).
		Build()
	return cluster
}

func (c *testCluster) report() *v1alpha1.CostReport {
	c.t.Helper()
	report := &v1alpha1.CostReport{}
	if err := c.Get(c.t.Context(), client.ObjectKey{Name: "monthly"}, report); err != nil {
		c.t.Fatal(err)
	}
	return report
}

func (c *testCluster) record(pass func(*v1alpha1.CostReport) error) error {
	report := c.report()
	return Record(c.t.Context(), c, report, &report.Status.ObservedGeneration, func() (string, error) {
		return "done", pass(report)
	})
}

func TestConditionsFollowTheLastPass(t *testing.T) {
	const retrying = "Reconciling=True ProgressingWithRetry: the last pass failed, and will be tried again"
	stalled := Failure{Reason: "InvalidSpec", Stalled: true, Err: errors.New("bad zone")}

	for name, test := range map[string]struct {
		results        []error
		wantConditions []string
		wantObserved   int64
		wantWrites     int
	}{
		"a success is ready": {
			results:        []error{nil},
			wantConditions: []string{"Ready=True Succeeded: done"},
			wantObserved:   2,
			wantWrites:     1,
		},
		"a pass that changes nothing writes nothing": {
			results:        []error{nil, nil},
			wantConditions: []string{"Ready=True Succeeded: done"},
			wantObserved:   2,
			wantWrites:     1,
		},
		"a repeated error is written once, on one line": {
			results:        []error{errors.New("a\nb"), errors.New("a\nb")},
			wantConditions: []string{retrying, "Ready=False Failed: a; b"},
			wantWrites:     1,
		},
		"a stall replaces a retry": {
			results:        []error{errors.New("down"), stalled},
			wantConditions: []string{"Stalled=True InvalidSpec: bad zone", "Ready=False InvalidSpec: bad zone"},
			wantObserved:   2,
			wantWrites:     2,
		},
		"a success clears a stall": {
			results:        []error{stalled, nil},
			wantConditions: []string{"Ready=True Succeeded: done"},
			wantObserved:   2,
			wantWrites:     2,
		},
		"a long message is cut between characters": {
			results:        []error{errors.New("a" + strings.Repeat("é", 3000))},
			wantConditions: []string{retrying, "Ready=False Failed: a" + strings.Repeat("é", 1999) + "…"},
			wantWrites:     1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newTestCluster(t)
			for _, result := range test.results {
				err := cluster.record(func(*v1alpha1.CostReport) error { return result })
				if !errors.Is(err, result) {
					t.Fatalf("got the error %v, want %v", err, result)
				}
			}

			status := cluster.report().Status
			var got []string
			for _, c := range status.Conditions {
				got = append(got, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
			}
			if diff := cmp.Diff(test.wantConditions, got); diff != "" {
				t.Errorf("conditions (-want +got):\n%s", diff)
			}
			if status.ObservedGeneration != test.wantObserved {
				t.Errorf("observedGeneration is %d, want %d", status.ObservedGeneration, test.wantObserved)
			}
			if cluster.writes != test.wantWrites {
				t.Errorf("got %d writes, want %d", cluster.writes, test.wantWrites)
			}
		})
	}
}

func TestStatusFieldsAndConditionsArriveInOneWrite(t *testing.T) {
	published := &v1alpha1.PublishedReport{Period: "2026-11", End: metav1.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)}

	for _, result := range []error{nil, errors.New("the next period failed")} {
		cluster := newTestCluster(t)
		err := cluster.record(func(report *v1alpha1.CostReport) error {
			report.Status.LastReport = published
			return result
		})
		if !errors.Is(err, result) {
			t.Fatalf("got the error %v, want %v", err, result)
		}

		report := cluster.report()
		if diff := cmp.Diff(published, report.Status.LastReport); diff != "" {
			t.Errorf("after %v, lastReport (-want +got):\n%s", result, diff)
		}
		if !conditions.Has(report, meta.ReadyCondition) || cluster.writes != 1 {
			t.Errorf("after %v, got %v in %d writes", result, report.Status.Conditions, cluster.writes)
		}
	}
}

func TestASpecEditedDuringThePassIsNotReportedAsObserved(t *testing.T) {
	cluster := newTestCluster(t)
	err := cluster.record(func(*v1alpha1.CostReport) error {
		edited := cluster.report()
		edited.Generation = 3
		edited.Spec.TimeZone = "Europe/Berlin"
		return cluster.Update(t.Context(), edited)
	})
	if err != nil {
		t.Fatal(err)
	}

	report := cluster.report()
	ready := conditions.Get(report, meta.ReadyCondition)
	if report.Generation != 3 || ready.ObservedGeneration != 2 || report.Status.ObservedGeneration != 2 {
		t.Errorf("at generation %d, the status is %+v", report.Generation, report.Status)
	}
}

func TestAFailedWriteReturnsTheAPIServersError(t *testing.T) {
	cluster := newTestCluster(t)
	err := cluster.record(func(*v1alpha1.CostReport) error {
		return cluster.Delete(t.Context(), cluster.report())
	})
	if !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want not found", err)
	}
}
