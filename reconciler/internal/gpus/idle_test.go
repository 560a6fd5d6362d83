package gpus

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
)

// step is one pass over a claim of two GPUs, at a minute of its run.
type step struct {
	minute int
	// idleFor is in minutes.
	idleFor int
	// change may be nil.
	change func(*link.View, *v1alpha1.NodePool)
	// want is "", "warned" or "ended".
	want string
}

func TestAnIdlePodIsWarnedBeforeItIsEnded(t *testing.T) {
	linkDown := func(view *link.View, _ *v1alpha1.NodePool) { view.Up = false }
	noNewSample := func(view *link.View, _ *v1alpha1.NodePool) { view.Status.GPUs.Samples = 1 }
	lists := func(count int) func(*link.View, *v1alpha1.NodePool) {
		return func(view *link.View, _ *v1alpha1.NodePool) { view.Status.GPUs.Count = count }
	}
	off := func(_ *link.View, pool *v1alpha1.NodePool) { pool.Spec.Limits.MaxIdle = nil }
	lowered := func(_ *link.View, pool *v1alpha1.NodePool) { pool.Spec.Limits.MaxIdle.Duration = 10 * time.Minute }

	for name, steps := range map[string][]step{
		"it stays idle":                 {{39, 39, nil, ""}, {40, 40, nil, "warned"}, {49, 49, nil, ""}, {50, 50, nil, "ended"}},
		"it works again":                {{40, 40, nil, "warned"}, {45, 0, nil, ""}, {60, 15, nil, ""}, {85, 40, nil, "warned"}},
		"it has worked unheard":         {{40, 40, nil, "warned"}, {200, 60, nil, "warned"}, {210, 70, nil, "ended"}},
		"a new manager finds it idle":   {{500, 500, nil, "warned"}, {509, 509, nil, ""}, {510, 510, nil, "ended"}},
		"the link is down":              {{40, 40, nil, "warned"}, {90, 90, linkDown, ""}},
		"nvidia-smi hangs":              {{60, 60, nil, "warned"}, {999, 60, noNewSample, ""}},
		"one GPU is in no sample":       {{60, 60, lists(1), ""}, {99, 99, lists(1), ""}},
		"the machine has others' GPUs":  {{60, 60, lists(8), ""}, {99, 99, lists(8), ""}},
		"the pool has no limit":         {{60, 60, off, ""}, {9999, 9999, off, ""}},
		"the limit goes after the word": {{40, 40, nil, "warned"}, {50, 50, off, ""}},
		"the limit is lowered":          {{40, 40, nil, "warned"}, {45, 45, lowered, "warned"}, {47, 47, lowered, "ended"}},
	} {
		events := record.NewFakeRecorder(len(steps))
		start := time.Unix(1e9, 0)
		clock := clocktesting.NewFakePassiveClock(start)
		monitor := NewMonitor(events, clock)
		claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Accelerator: "H100:2"}}

		var got, want []string
		for _, step := range steps {
			clock.SetTime(start.Add(time.Duration(step.minute) * time.Minute))
			sums := protocol.GPUs{Samples: int64(step.minute), Count: 2, IdleFor: time.Duration(step.idleFor) * time.Minute}
			view := link.View{Up: true, Status: &protocol.Status{Version: protocol.Version, GPUs: sums}}
			pool := &v1alpha1.NodePool{}
			pool.Spec.Limits.MaxIdle = &metav1.Duration{Duration: 50 * time.Minute}
			if step.change != nil {
				step.change(&view, pool)
			}

			warnings := len(events.Events)
			monitor.Hear(claim, view, nil)
			outcome := ""
			if monitor.Judge(claim, &corev1.Pod{}, pool).Reason == v1alpha1.ReasonIdleTimeout {
				outcome = "ended"
			}
			if len(events.Events) > warnings {
				outcome += "warned"
			}
			got = append(got, outcome)
			want = append(want, step.want)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestSumsThatNoAgentWouldSendAreUnknown(t *testing.T) {
	twice := []protocol.GPUSample{{Index: 0}, {Index: 0}}
	for _, sums := range []protocol.GPUs{{Idle: -1}, {Busy: 1<<63 - 1}, {Untouched: 3}, {Latest: twice}, {Latest: []protocol.GPUSample{{Utilization: 101}}}} {
		sums.Samples = 1
		sums.Count = 2
		monitor := NewMonitor(record.NewFakeRecorder(0), clocktesting.NewFakePassiveClock(time.Unix(1e9, 0)))
		claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Accelerator: "H100:2"}}
		monitor.Hear(claim, link.View{}, &protocol.Status{Version: protocol.Version, GPUs: sums})
		if got := monitor.TimeOf(claim); got != nil {
			t.Errorf("%+v became %+v", sums, got)
		}
	}
}
