package workloads

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// store is an API server or a cache. It has objects by their kind and name, and counts its reads.
type store struct {
	client.Reader
	objects map[string]metav1.ObjectMeta
	reads   int
	err     error
}

func (s *store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s.reads++
	if s.err != nil {
		return s.err
	}
	object, found := s.objects[into.GetObjectKind().GroupVersionKind().Kind+"/"+key.Name]
	if !found {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	into.(*metav1.PartialObjectMetadata).ObjectMeta = object
	return nil
}

// podUnder stores a chain of owners, each written as "apps/v1 ReplicaSet/web", and returns a Pod that the first one controls.
func (s *store) podUnder(chain ...string) *corev1.Pod {
	if s.objects == nil {
		s.objects = map[string]metav1.ObjectMeta{}
	}
	var owners []metav1.OwnerReference
	for i := len(chain) - 1; i >= 0; i-- {
		apiVersion, object, _ := strings.Cut(chain[i], " ")
		kind, name, _ := strings.Cut(object, "/")
		s.objects[object] = metav1.ObjectMeta{UID: types.UID(object), OwnerReferences: owners}
		owners = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(object), Controller: new(true)}}
	}
	labels := map[string]string{"pod-template-hash": "5d4f"}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod", Labels: labels, OwnerReferences: owners}}
}

func expectWorkload(t *testing.T, finder *Finder, pod *corev1.Pod, want string) {
	t.Helper()
	got, err := finder.Of(t.Context(), pod, &corev1.Namespace{})
	if err != nil || got.Workload != want {
		t.Fatalf("got %q, %v; want %q", got.Workload, err, want)
	}
}

func stoppedClock() *clocktesting.FakePassiveClock {
	return clocktesting.NewFakePassiveClock(time.Unix(0, 0))
}

func TestAWorkloadIsTheLastInTheChainOfControllers(t *testing.T) {
	for want, chain := range map[string][]string{
		"Pod/pod":             nil,
		"Deployment/web":      {"apps/v1 ReplicaSet/web-5d4f", "apps/v1 Deployment/web"},
		"Rollout/web":         {"apps/v1 ReplicaSet/web-5d4f", "argoproj.io/v1alpha1 Rollout/web"},
		"ReplicaSet/web-5d4f": {"apps/v1 ReplicaSet/web-5d4f"},
		"CronJob/nightly":     {"batch/v1 Job/by-hand", "batch/v1 CronJob/nightly"},
		"Job/train-20261221":  {"batch/v1 Job/train-20261221"},
		"JobSet/train":        {"batch/v1 Job/train-workers-0", "jobset.x-k8s.io/v1alpha2 JobSet/train"},
		"CronWorkflow/etl":    {"batch/v1 Job/step", "argoproj.io/v1alpha1 Workflow/etl-17", "argoproj.io/v1alpha1 CronWorkflow/etl"},
		"LeaderWorkerSet/llm": {
			"apps/v1 StatefulSet/llm-0", "v1 Pod/llm-0", "apps/v1 StatefulSet/llm", "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet/llm",
		},
		"Job/of-another-group": {"batch.volcano.sh/v1alpha1 Job/of-another-group", "batch/v1 CronJob/unrelated"},
		`Job/\x1b[2J\x00`:      {"batch/v1 Job/\x1b[2J\x00", "batch/v1 CronJob/impossible"},
	} {
		t.Run(want, func(t *testing.T) {
			live := &store{}
			expectWorkload(t, NewFinder(&store{}, live, nil, stoppedClock()), live.podUnder(chain...), want)
		})
	}
}

func TestAChainEndsAtAnOwnerThatIsGoneOrInALoop(t *testing.T) {
	live := &store{}
	finder := NewFinder(live, live, nil, stoppedClock())

	pod := live.podUnder("batch/v1 Job/train", "batch/v1 CronJob/nightly")
	pod.OwnerReferences[0].UID = "an earlier Job of that name"
	expectWorkload(t, finder, pod, "Job/train")

	pod = live.podUnder("batch/v1 Job/deleted", "batch/v1 CronJob/nightly")
	delete(live.objects, "Job/deleted")
	expectWorkload(t, finder, pod, "Job/deleted")

	expectWorkload(t, finder, live.podUnder("batch/v1 Job/loop", "batch/v1 Job/loop"), "Job/loop")
}

func TestABurstCostsFewReads(t *testing.T) {
	cached := &store{}
	live := &store{}
	finder := NewFinder(cached, live, nil, stoppedClock())
	for n := range 10_000 {
		name := fmt.Sprint("Job/sweep-", n)
		expectWorkload(t, finder, cached.podUnder("batch/v1 "+name), name)
		expectWorkload(t, finder, live.podUnder("apps/v1 ReplicaSet/not-cached-yet", "example.com/v1 App/web"), "App/web")
	}
	if live.reads != 1 {
		t.Errorf("the API server was read %d times", live.reads)
	}
}

func TestAnAPIErrorIsNoAnswer(t *testing.T) {
	clock := stoppedClock()
	live := &store{err: errors.New("etcd is busy")}
	finder := NewFinder(&store{}, live, nil, clock)
	pod := live.podUnder("batch/v1 Job/nightly-29500000", "batch/v1 CronJob/nightly")
	for range 100 {
		if workload, err := finder.Of(t.Context(), pod, &corev1.Namespace{}); !errors.Is(err, live.err) || live.reads != 1 {
			t.Fatalf("got %q, %v, after %d reads", workload, err, live.reads)
		}
	}

	live.err = nil
	clock.SetTime(clock.Now().Add(2 * keepAPIError))
	expectWorkload(t, finder, pod, "CronJob/nightly")
}

func TestTheNearestCostLabelCounts(t *testing.T) {
	live := &store{}
	pod := live.podUnder("batch/v1 Job/train", "batch/v1 CronJob/nightly")
	label := func(object string, labels map[string]string) {
		owner := live.objects[object]
		owner.Labels = labels
		live.objects[object] = owner
	}
	pod.Labels = map[string]string{"a": "pod", "b": "", "other": "pod"}
	label("Job/train", map[string]string{"a": "job", "b": "job"})
	label("CronJob/nightly", map[string]string{"b": "cron", "c": "cron", "other": "cron"})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"c": "namespace", "d": "namespace", "other": "namespace"}}}

	got, err := NewFinder(live, live, []string{"a", "b", "c", "d", "e"}, stoppedClock()).Of(t.Context(), pod, namespace)
	want := Payer{
		Workload:        "CronJob/nightly",
		CostLabels:      map[string]string{"a": "pod", "b": "job", "c": "cron", "d": "namespace"},
		NamespaceLabels: map[string]string{"c": "namespace", "d": "namespace"},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("the payer (-want +got), with the error %v:\n%s", err, diff)
	}
}

func TestALabelOnADeploymentCountsThoughItsTemplateLacksIt(t *testing.T) {
	live := &store{}
	pod := live.podUnder("apps/v1 ReplicaSet/web-5d4f", "apps/v1 Deployment/web")
	deployment := live.objects["Deployment/web"]
	deployment.Labels = map[string]string{"team": "vision"}
	live.objects["Deployment/web"] = deployment

	got, err := NewFinder(live, live, []string{"team"}, stoppedClock()).Of(t.Context(), pod, &corev1.Namespace{})
	if err != nil || got.CostLabels["team"] != "vision" {
		t.Errorf("the payer is %+v, with the error %v", got, err)
	}
}
