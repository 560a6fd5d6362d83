package quota

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

func TestNoPodInAQueueKeepsAStaleReason(t *testing.T) {
	full := Verdict{Wait: true, Reason: LimitReached, Message: "3 GPUs"}
	fuller := Verdict{Wait: true, Reason: LimitReached, Message: "4 GPUs"}
	behindFull := Verdict{Wait: true, Reason: LimitReached, Message: "3 GPUs; another Pod is ahead of this one"}
	spent := Verdict{Wait: true, Reason: v1alpha1.BudgetExhaustedReason, Message: "spent"}

	type step func(*testing.T, *queues)
	waits := func(pod string, found, want Verdict) step {
		return func(t *testing.T, q *queues) {
			if told, _ := q.wait(v1alpha1.PodRef{Name: pod}, scopes.Pool("pool"), found); told != want {
				t.Errorf("%s found %+v and was told %+v, want %+v", pod, found, told, want)
			}
		}
	}
	finds := func(pod string, verdict Verdict) step { return waits(pod, verdict, verdict) }
	joins := func(pod string, priority int32) step {
		return func(_ *testing.T, q *queues) {
			q.join(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod}, Spec: corev1.PodSpec{Priority: &priority}}, []scopes.Scope{scopes.Pool("pool")})
		}
	}
	poolChanges := func(_ *testing.T, q *queues) { q.rejoinAll() }
	firstLeaves := func(_ *testing.T, q *queues) { q.leave(v1alpha1.PodRef{Name: "a"}) }

	for name, c := range map[string]struct {
		steps []step
		woken []string
	}{
		"it saw room before the first was blocked": {[]step{finds("b", notFirst), finds("a", full)}, []string{"b 0s"}},
		"it saw room that had gone by its turn":    {[]step{finds("a", full), waits("b", notFirst, behindFull), finds("a", full)}, nil},
		"each has its own words for one reason":    {[]step{finds("b", fuller), finds("a", full)}, nil},
		"the first has no reason yet":              {[]step{finds("b", full), finds("a", full), finds("a", notYet), finds("c", notFirst)}, nil},
		"the first waits for something else now": {
			[]step{finds("a", spent), finds("b", spent), finds("c", spent), finds("a", full), finds("a", full)}, []string{"b 0s", "c 1ms"}},
		"the first has other words now": {[]step{finds("a", full), waits("b", notFirst, behindFull), finds("a", fuller)}, []string{"b 0s"}},
		"it waited for the ledger":      {[]step{finds("a", full), finds("b", notYet), finds("a", full)}, []string{"b 0s"}},
		"the pool has changed since":    {[]step{finds("a", spent), poolChanges, finds("b", notFirst)}, []string{"a 0s"}},
		"the first has left since":      {[]step{finds("a", full), firstLeaves, finds("c", notFirst)}, []string{"b 0s"}},
		"another has gone first since":  {[]step{finds("a", full), joins("urgent", 1), finds("b", notFirst)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var woken []string
			q := newQueues()
			q.wakeWith(func(pod v1alpha1.PodRef, after time.Duration) {
				woken = append(woken, fmt.Sprint(pod.Name, " ", after))
			})
			for _, step := range append([]step{joins("a", 0), joins("b", 0), joins("c", 0)}, c.steps...) {
				step(t, q)
			}
			if diff := cmp.Diff(c.woken, woken); diff != "" {
				t.Errorf("the Pods that were woken (-want +got):\n%s", diff)
			}
		})
	}
}
