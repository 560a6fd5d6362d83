package placement

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// ended is when each attempt in these tests has ended.
var ended = time.Date(2026, 12, 21, 9, 0, 0, 0, time.UTC)

func gatedPod(policy corev1.RestartPolicy) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: policy}}
}

// restartingPod has been shown the result of the run with this restart count.
func restartingPod(policy corev1.RestartPolicy, restartCount int32) *corev1.Pod {
	pod := gatedPod(policy)
	pod.Spec.NodeName = "nebula-a"
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		RestartCount:         restartCount,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: lifecycle.AwaitingInstance}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(ended)}},
	}}
	return pod
}

// failed is an attempt that ended with no run.
func failed(spec v1alpha1.NodeClaimSpec, reason v1alpha1.Reason) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{Spec: spec, Status: v1alpha1.NodeClaimStatus{
		Phase:    v1alpha1.Terminated,
		Workload: v1alpha1.WorkloadStatus{State: v1alpha1.WorkloadNotStarted},
		Reason:   reason,
		EndedAt:  &metav1.MicroTime{Time: ended},
	}}
}

func ran(spec v1alpha1.NodeClaimSpec, reason v1alpha1.Reason, length time.Duration) v1alpha1.NodeClaim {
	claim := failed(spec, reason)
	claim.Status.Workload.State = v1alpha1.WorkloadFinished
	claim.Status.StartedAt = &metav1.MicroTime{Time: ended.Add(-length)}
	return claim
}

func TestWhatFollowsAPodsAttempts(t *testing.T) {
	const always, onFailure = corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure
	backoff := failover.Backoff{First: 10 * time.Second, Max: 5 * time.Minute, Stable: 10 * time.Minute}
	controller := Controller{Backoff: backoff, CrashLoops: failover.NewCrashLoops(backoff)}
	first := v1alpha1.NodeClaimSpec{Attempt: 1}
	third := v1alpha1.NodeClaimSpec{Attempt: 5, RestartCount: 2, Crashes: 2}
	tenth := v1alpha1.NodeClaimSpec{Attempt: 10, RestartCount: 9, Crashes: 9}
	unseen := failed(first, v1alpha1.ReasonLost)
	unseen.Status.Workload.State = v1alpha1.WorkloadStartSent

	for name, tc := range map[string]struct {
		pod    *corev1.Pod
		claims lifecycle.Claims
		want   string
	}{
		"a new Pod":              {gatedPod(always), nil, "attempt 1, restart 0, 0 crashes, after 0s"},
		"a live attempt":         {gatedPod(always), lifecycle.Claims{{Spec: first}}, "nothing"},
		"a refusal":              {gatedPod(always), lifecycle.Claims{failed(first, v1alpha1.ReasonNoCapacity)}, "attempt 2, restart 0, 0 crashes, after 0s"},
		"a run before it bound":  {gatedPod(always), lifecycle.Claims{ran(first, v1alpha1.ReasonError, time.Second)}, "nothing"},
		"an unseen run, Always":  {gatedPod(always), lifecycle.Claims{unseen}, "attempt 2, restart 0, 0 crashes, after 0s"},
		"an unseen run, another": {restartingPod(onFailure, 0), lifecycle.Claims{unseen}, "nothing"},

		"a first crash": {restartingPod(onFailure, 0), lifecycle.Claims{ran(first, v1alpha1.ReasonError, time.Second)}, "attempt 2, restart 1, 1 crashes, after 10s"},
		"a third":       {restartingPod(always, 2), lifecycle.Claims{ran(third, v1alpha1.ReasonError, time.Second)}, "attempt 6, restart 3, 3 crashes, after 40s"},
		"a tenth":       {restartingPod(always, 9), lifecycle.Claims{ran(tenth, v1alpha1.ReasonError, time.Second)}, "attempt 11, restart 10, 10 crashes, after 5m0s"},
		"a stable run":  {restartingPod(always, 2), lifecycle.Claims{ran(third, v1alpha1.ReasonError, 10*time.Minute)}, "attempt 6, restart 3, 1 crashes, after 10s"},
		"a refused restart": {
			restartingPod(always, 1), lifecycle.Claims{failed(third, v1alpha1.ReasonNoCapacity)}, "attempt 6, restart 2, 2 crashes, after 0s"},
		"a success that the Pod does not show yet": {
			restartingPod(onFailure, 1), lifecycle.Claims{ran(third, v1alpha1.ReasonCompleted, time.Second)}, "nothing"},
		"a spent budget":          {restartingPod(always, 1), lifecycle.Claims{ran(third, v1alpha1.ReasonBudgetExhausted, time.Second)}, "nothing"},
		"all claims were deleted": {restartingPod(always, 2), nil, "attempt 4, restart 3, 1 crashes, after 10s"},
		"the latest was deleted": {
			restartingPod(always, 2), lifecycle.Claims{ran(first, v1alpha1.ReasonError, time.Second)}, "attempt 2, restart 3, 1 crashes, after 10s"},
	} {
		got := "nothing"
		if tc.claims.AllowAnother(tc.pod) {
			until, _ := controller.backoff(tc.pod, tc.claims.Last())
			got = fmt.Sprintf("attempt %d, restart %d, %d crashes, after %s", nextAttempt(tc.pod, tc.claims),
				tc.claims.NextRestartCount(tc.pod), controller.crashes(tc.pod, tc.claims.Last()), max(until.Sub(ended), 0))
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestARoundOfFailoverTriesEachOfferOnce(t *testing.T) {
	candidates := []ranking.Candidate{
		{Offer: catalog.Offer{Provider: "a"}},
		{Offer: catalog.Offer{Provider: "b"}},
		{Offer: catalog.Offer{Provider: "c"}, Rejection: "blocked"},
	}
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Failover: v1alpha1.Failover{BlocklistTTL: &metav1.Duration{Duration: 30 * time.Second}}}}
	tried := func(offers ...string) v1alpha1.NodeClaimSpec { return v1alpha1.NodeClaimSpec{Tried: offers} }

	for name, tc := range map[string]struct {
		last  v1alpha1.NodeClaim
		after time.Duration
		want  string
	}{
		"a refusal moves on":             {failed(tried("a"), v1alpha1.ReasonBadWorkload), 0, "b after [a], in 0s"},
		"a withdrawn offer is not spent": {failed(tried("a"), v1alpha1.ReasonSuperseded), 0, "a after [], in 0s"},
		"a run begins a new round":       {ran(tried("a", "b"), v1alpha1.ReasonError, time.Second), 0, "a after [], in 0s"},
		"a whole round needs a rest":     {failed(tried("a", "b"), v1alpha1.ReasonBadWorkload), 10 * time.Second, "a after [], in 20s"},
		"and then begins again":          {failed(tried("a", "b"), v1alpha1.ReasonBadWorkload), time.Minute, "a after [], in 0s"},
	} {
		chosen, rest := choose(candidates, &Snapshot{Pool: *pool}, gatedPod(corev1.RestartPolicyAlways), &tc.last, ended.Add(tc.after))
		if got := fmt.Sprintf("%s after %v, in %s", chosen.String(), chosen.tried, rest); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
