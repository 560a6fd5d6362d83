package capacity

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const node = "nebula-modal"

func cpus(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(quantity)}
}

func reservationOf(pod string, requests amounts) reservation {
	return reservation{share: share{node: node, requests: requests}, pod: v1alpha1.PodRef{UID: types.UID(pod)}}
}

func TestTenThousandPodsTakeAFewWritesAndNeverWaitForOne(t *testing.T) {
	floor := amountsOf(defaultFloor())
	tally := newTally(floor)
	tally.published(node, floor, 1)
	size := floor
	writes := 0
	for i := range 10_000 {
		tally.reserve(reservationOf(fmt.Sprint(i), amounts{4000, 16 << 30, 0, 1, 1}))
		if _, fits := tally.fits(node); !fits {
			t.Fatalf("Pod %d found the Node full, at %v", i, size.list())
		}
		if tally.lacksHeadroom(node) {
			size = tally.plan(node, size, false)
			tally.published(node, size, 1)
			writes++
		}
	}
	if writes > 40 || size[0] != 65_536_000 {
		t.Errorf("%d writes led to %v", writes, size.list())
	}
}

func TestAShrinkKeepsThePeakAndPromisesNoRoomThatItTakesAway(t *testing.T) {
	floor := amountsOf(defaultFloor())
	tally := newTally(floor)
	large := reservationOf("large", amountsOf(cpus("100")))
	tally.reserve(large)
	grown := tally.plan(node, floor, false)
	tally.published(node, grown, 1)
	tally.release(large)
	if size := tally.plan(node, grown, true); size != grown {
		t.Errorf("the Node shrank below its recent peak, to %v", size.list())
	}

	tally.resetPeak(node, large.at)
	if size := tally.plan(node, grown, true); size != floor {
		t.Errorf("the idle Node has %v", size.list())
	}
	// The shrink has not been written yet, but will be.
	tally.reserve(large)
	if _, fits := tally.fits(node); fits {
		t.Error("a Pod was promised room that is being taken away")
	}
}

func TestAPodCountsOnceWhereverItMoves(t *testing.T) {
	tally := newTally(amounts{})
	one := amountsOf(cpus("1"))
	expect := func(step string, want amounts) {
		t.Helper()
		if got := tally.nodes[node].used; got != want {
			t.Errorf("%s: %v is in use, want %v", step, got, want)
		}
	}

	first := reservationOf("pod", one)
	tally.reserve(first)
	tally.reserve(reservation{share: share{node: "nebula-aws", requests: one}, pod: first.pod})
	expect("after a failover to another provider", amounts{})
	tally.reserve(first)
	tally.bind(cachedPod{pod: "pod"}, first.share)
	tally.release(first)
	expect("once bound", one)
	tally.bind(cachedPod{pod: "pod", cache: 1}, first.share)
	tally.unbind(cachedPod{pod: "pod"})
	expect("after it lost its label", one)
	tally.unbind(cachedPod{pod: "pod", cache: 1})
	expect("once gone", amounts{})
}

func TestRequestsAreCountedAsTheSchedulerDoes(t *testing.T) {
	container := func(quantity string) []corev1.Container {
		return []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(quantity)}}}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: container("2"), InitContainers: container("40"), Overhead: cpus("250m")}}
	limits := newLimits(defaultFloor())
	if got, excess := limits.requestsOf(pod); got != (amounts{40_250, 0, 0, 0, 1}) || excess != nil {
		t.Errorf("got %v and %v", got, excess)
	}

	pod.Spec.NodeName = node
	if limits.toReject(pod) == nil {
		t.Error("a Pod that skipped the scheduler may be larger than the idle Node")
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}
	if excess := limits.toReject(pod); excess != nil {
		t.Errorf("a scheduled Pod is rejected: %s", excess.message())
	}
	pod.Spec.Containers = container("1M")
	if limits.toReject(pod) == nil {
		t.Error("a Pod may be resized beyond any machine")
	}
}

func TestParseFloor(t *testing.T) {
	floor, err := ParseFloor("cpu=64, nvidia.com/gpu=16")
	if got := amountsOf(floor); err != nil || got != (amounts{64_000, 0, 0, 16, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
	for text, want := range map[string]string{
		"cpus=1":     "not one of the resources",
		"cpu":        "must be a quantity",
		"cpu=0":      "from 1 to",
		"pods=-1":    "from 1 to",
		"memory=9Ei": "from 1 to",
	} {
		if _, err := ParseFloor(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
