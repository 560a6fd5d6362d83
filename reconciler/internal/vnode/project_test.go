package vnode

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
)

const (
	never     = corev1.RestartPolicyNever
	onFailure = corev1.RestartPolicyOnFailure
	always    = corev1.RestartPolicyAlways
)

var began = time.Date(2026, 12, 21, 9, 0, 0, 0, time.UTC)

func after(d time.Duration) moment {
	return moment{now: began.Add(d), managerStarted: began, bindTimeout: 2 * time.Minute}
}

type podChange = func(*corev1.Pod)

// boundPod has been admitted, placed and bound.
func boundPod(policy corev1.RestartPolicy, changes ...podChange) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "train", Labels: map[string]string{v1alpha1.EnabledLabel: "true"}},
		Spec: corev1.PodSpec{
			RestartPolicy: policy,
			Containers:    []corev1.Container{{Name: "main", Image: "trainer:1"}},
			NodeName:      "nebula-cloud",
			NodeSelector:  map[string]string{v1alpha1.ProviderLabel: "cloud"},
		},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	lifecycle.Confine(pod)
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func unbound(pod *corev1.Pod)    { pod.Spec.NodeName = "" }
func gated(pod *corev1.Pod)      { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{lifecycle.Gate()} }
func deleted(pod *corev1.Pod)    { pod.DeletionTimestamp = &metav1.Time{Time: began} }
func probed(pod *corev1.Pod)     { pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{} }
func unadmitted(pod *corev1.Pod) { pod.Spec.Affinity = nil }

func deadline(seconds int64) podChange {
	return func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = &seconds }
}

// queued is the attempt for a restart count, with no run yet.
func queued(restartCount int32) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{
		Spec: v1alpha1.NodeClaimSpec{Provider: "cloud", Attempt: restartCount + 1, RestartCount: restartCount},
		Status: v1alpha1.NodeClaimStatus{
			Phase:      v1alpha1.Provisioning,
			InstanceID: fmt.Sprint("i-", restartCount),
			Workload:   v1alpha1.WorkloadStatus{State: v1alpha1.WorkloadNotStarted},
		},
	}
}

func running(restartCount int32) v1alpha1.NodeClaim {
	claim := queued(restartCount)
	claim.Status.Phase = v1alpha1.Bound
	claim.Status.Workload.State = v1alpha1.WorkloadStarted
	claim.Status.StartedAt = &metav1.MicroTime{Time: began.Add(500 * time.Millisecond)}
	return claim
}

func ended(restartCount int32, reason v1alpha1.Reason, exitCode ...int32) v1alpha1.NodeClaim {
	claim := running(restartCount)
	claim.Status.Phase = v1alpha1.Terminated
	claim.Status.Workload.State = v1alpha1.WorkloadFinished
	claim.Status.Reason = reason
	claim.Status.EndedAt = &metav1.MicroTime{Time: began.Add(30 * time.Second)}
	if len(exitCode) > 0 {
		claim.Status.ExitCode = &exitCode[0]
	}
	return claim
}

func edited(claim v1alpha1.NodeClaim, edit func(*v1alpha1.NodeClaimStatus)) v1alpha1.NodeClaim {
	edit(&claim.Status)
	return claim
}

func workloadIs(state v1alpha1.WorkloadState) func(*v1alpha1.NodeClaimStatus) {
	return func(status *v1alpha1.NodeClaimStatus) { status.Workload.State = state }
}

// summary is a Pod's status in a line: its phase and reason, its container, and the conditions that hold.
func summary(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase), pod.Status.Reason}
	if container := lifecycle.Container(pod, pod.Spec.Containers[0].Name); container != nil {
		words = append(words, fmt.Sprintf("#%d:%s", container.RestartCount, describe(container.State)))
		if container.LastTerminationState.Terminated != nil {
			words = append(words, "last:"+describe(container.LastTerminationState))
		}
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodReady, corev1.DisruptionTarget} {
		if condition := (podStatus{pod: pod}).condition(kind); condition != nil && condition.Status == corev1.ConditionTrue {
			words = append(words, string(kind))
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func describe(state corev1.ContainerState) string {
	switch {
	case state.Running != nil:
		return "running"
	case state.Waiting != nil:
		return "waiting"
	default:
		return fmt.Sprintf("%s(%d)", state.Terminated.Reason, state.Terminated.ExitCode)
	}
}

// show projects the claims, and checks that to project them again changes nothing, as that would be a write at every pass.
func show(t *testing.T, pod *corev1.Pod, at moment, claims ...v1alpha1.NodeClaim) (*corev1.Pod, time.Duration) {
	t.Helper()
	original := pod.DeepCopy()
	shown, wait := project(pod, claims, relay.View{}, at)
	if diff := cmp.Diff(original, pod); diff != "" {
		t.Errorf("project changed its argument:\n%s", diff)
	}
	at.now = at.now.Add(time.Millisecond)
	again, _ := project(shown, claims, relay.View{}, at)
	if diff := cmp.Diff(shown, again); diff != "" {
		t.Errorf("a second pass changed the Pod:\n%s", diff)
	}
	return shown, wait
}

type claims = []v1alpha1.NodeClaim

func TestAPodShowsItsClaims(t *testing.T) {
	ready := func(status *v1alpha1.NodeClaimStatus) { status.ReadyAt = status.StartedAt }
	phaseOnly := workloadIs("")
	restartedInPlace := func(status *v1alpha1.NodeClaimStatus) {
		status.Workload.Containers = []v1alpha1.ContainerStatus{{Name: "main", RestartCount: 2}}
	}
	rewound := func(claim v1alpha1.NodeClaim) claims {
		claim.Spec.Agent = &v1alpha1.AgentSpec{}
		claim.Status.Workload.Containers = []v1alpha1.ContainerStatus{{Name: "main", State: v1alpha1.ContainerWaiting}}
		return claims{claim}
	}
	readinessGate := func(pod *corev1.Pod) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/warm"}}
	}
	daemon := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	}
	for name, tc := range map[string]struct {
		pod    *corev1.Pod
		claims claims
		want   string
	}{
		"gated and queued":          {boundPod(never, unbound, gated), claims{queued(0)}, "Pending"},
		"running and not yet bound": {boundPod(never, unbound), claims{running(0)}, "Pending"},
		"running":                   {boundPod(never), claims{running(0)}, "Running #0:running Ready"},
		"running by its phase":      {boundPod(never), claims{edited(running(0), phaseOnly)}, "Running #0:running Ready"},
		"before its probe":          {boundPod(never, probed), claims{running(0)}, "Running #0:running"},
		"after its probe":           {boundPod(never, probed), claims{edited(running(0), ready)}, "Running #0:running Ready"},
		"behind a readiness gate":   {boundPod(never, readinessGate), claims{running(0)}, "Running #0:running"},
		"restarted on its machine":  {boundPod(always), claims{edited(running(0), restartedInPlace)}, "Running #2:running Ready"},
		"finished, and its machine not yet ended": {
			boundPod(never), claims{edited(running(0), workloadIs(v1alpha1.WorkloadFinished))}, "Running #0:running"},

		"success":               {boundPod(onFailure), claims{ended(0, v1alpha1.ReasonCompleted, 0)}, "Succeeded #0:Completed(0)"},
		"failure":               {boundPod(never), claims{ended(0, v1alpha1.ReasonError, 42)}, "Failed #0:Error(42)"},
		"a start error":         {boundPod(never), claims{ended(0, v1alpha1.ReasonStartError, 128)}, "Failed #0:StartError(128)"},
		"preemption":            {boundPod(never), claims{ended(0, v1alpha1.ReasonPreempted)}, "Failed Preempted #0:Preempted(137) DisruptionTarget"},
		"a deleted claim":       {boundPod(never), claims{ended(0, v1alpha1.ReasonClaimDeleted)}, "Failed ClaimDeleted #0:ClaimDeleted(137)"},
		"a clean exit on TERM":  {boundPod(always, deleted), claims{ended(0, v1alpha1.ReasonPodDeleted, 0)}, "Succeeded #0:Completed(0)"},
		"a kill after deletion": {boundPod(always, deleted), claims{ended(0, v1alpha1.ReasonPodDeleted)}, "Failed #0:Error(137)"},
		"a spent budget":        {boundPod(always), claims{ended(0, v1alpha1.ReasonBudgetExhausted)}, "Failed BudgetExhausted #0:BudgetExhausted(137)"},

		"a success that only the ledger saw": {boundPod(onFailure), rewound(ended(0, v1alpha1.ReasonCompleted, 0)), "Succeeded #0:Completed(0)"},
		"a failure that only the ledger saw": {boundPod(never), rewound(ended(0, v1alpha1.ReasonError, 42)), "Failed #0:Error(42)"},

		"OnFailure restarts a failure": {boundPod(onFailure), claims{ended(0, v1alpha1.ReasonError, 1)}, "Running #0:waiting last:Error(1)"},
		"Always restarts a success":    {boundPod(always), claims{ended(0, v1alpha1.ReasonCompleted, 0)}, "Running #0:waiting last:Completed(0)"},
		"the restart is queued":        {boundPod(always), claims{ended(0, v1alpha1.ReasonError, 1), queued(1)}, "Running #0:waiting last:Error(1)"},
		"the restart runs":             {boundPod(always), claims{ended(0, v1alpha1.ReasonError, 1), running(1)}, "Running #1:running last:Error(1) Ready"},
		"OnFailure restarts a run that vanished": {
			boundPod(onFailure), claims{ended(0, v1alpha1.ReasonLost)}, "Running #0:waiting last:Lost(137)"},
		"but not one that may have succeeded": {boundPod(onFailure), claims{edited(ended(0, v1alpha1.ReasonLost), workloadIs(v1alpha1.WorkloadStarted))},
			"Failed Lost #0:Lost(137) DisruptionTarget"},
		"Always fails over a run that nobody saw": {
			boundPod(always, unbound, gated), claims{edited(ended(0, v1alpha1.ReasonLost), workloadIs(v1alpha1.WorkloadStartSent))}, "Pending"},

		"someone lifted the gate":   {boundPod(never), claims{queued(0)}, "Failed GateLifted"},
		"deleted before it bound":   {boundPod(never, unbound, deleted), claims{running(0)}, "Pending"},
		"it never opted in":         {boundPod(never, unadmitted), nil, "Pending NotRunOnVirtualNode"},
		"it belongs to a DaemonSet": {boundPod(always, daemon), nil, "Pending NotRunOnVirtualNode Ready"},
	} {
		t.Run(name, func(t *testing.T) {
			if pod, _ := show(t, tc.pod, after(time.Minute), tc.claims...); summary(pod) != tc.want {
				t.Errorf("got %q, want %q", summary(pod), tc.want)
			}
		})
	}
}

func TestAPodKeepsWhatItWasShownWhenClaimsGo(t *testing.T) {
	crashed := ended(0, v1alpha1.ReasonError, 1)
	withdrawn := edited(queued(1), func(status *v1alpha1.NodeClaimStatus) { status.Phase = v1alpha1.Terminated })
	for name, tc := range map[string]struct {
		first  claims
		change podChange
		then   claims
		want   string
	}{
		"the last run's claim is released":  {claims{crashed, running(1)}, nil, claims{running(1)}, "Running #1:running last:Error(1) Ready"},
		"it is released before the restart": {claims{crashed}, nil, claims{queued(1)}, "Running #0:waiting last:Error(1)"},
		"the running claim is torn out":     {claims{running(0)}, nil, nil, "Failed Lost #0:Lost(137) DisruptionTarget"},
		"and an earlier one is left":        {claims{crashed, running(1)}, nil, claims{crashed}, "Failed Lost #1:Lost(137) last:Error(1) DisruptionTarget"},
		"a deadline waits for the next attempt to end": {
			claims{crashed}, deadline(45), claims{crashed, queued(1)}, "Running #0:waiting last:Error(1)"},
		"and then fails the Pod":            {claims{crashed}, deadline(45), claims{crashed, withdrawn}, "Failed DeadlineExceeded #0:Error(1)"},
		"also with the run's claim gone":    {claims{crashed}, deadline(45), claims{withdrawn}, "Failed DeadlineExceeded #0:Error(1)"},
		"a deletion between two runs":       {claims{crashed}, deleted, claims{crashed}, "Failed PodDeleted #0:Error(1)"},
		"and with the run's claim released": {claims{crashed}, deleted, nil, "Failed PodDeleted #0:Error(1)"},
		"a stale cache still has the run":   {claims{crashed}, nil, claims{running(0)}, "Running #0:waiting last:Error(1)"},
	} {
		t.Run(name, func(t *testing.T) {
			pod, _ := show(t, boundPod(always), after(40*time.Second), tc.first...)
			if tc.change != nil {
				tc.change(pod)
			}
			if pod, _ := show(t, pod, after(time.Minute), tc.then...); summary(pod) != tc.want {
				t.Errorf("got %q, want %q", summary(pod), tc.want)
			}
		})
	}
}

func TestAPodThatDoesNotBindFailsAfterTwoMinutesOfAManager(t *testing.T) {
	pod := boundPod(never, unbound)
	if _, wait := show(t, pod, after(90*time.Second), running(0)); wait != 30*time.Second {
		t.Errorf("the next look is in %s", wait)
	}
	restarted := after(time.Hour)
	restarted.managerStarted = restarted.now
	if shown, wait := show(t, pod, restarted, running(0)); summary(shown) != "Pending" || wait != 2*time.Minute {
		t.Errorf("under a new manager, the Pod is %q with the next look in %s", summary(shown), wait)
	}
	if shown, _ := show(t, pod, after(2*time.Minute), running(0)); summary(shown) != "Failed BindTimeout" {
		t.Errorf("the Pod is %q", summary(shown))
	}
}

func TestAPodBetweenRunsIsLookedAtAgainAtItsDeadline(t *testing.T) {
	if _, wait := show(t, boundPod(always, deadline(100)), after(time.Minute), ended(0, v1alpha1.ReasonError, 1)); wait != 40*time.Second {
		t.Errorf("the next look is in %s", wait)
	}
}

func TestARunShowsItsOwnImageAndInstance(t *testing.T) {
	pod, _ := show(t, boundPod(never), after(time.Second), running(0))
	pod.Spec.Containers[0].Image = "trainer:2"
	pod, _ = show(t, pod, after(time.Minute), running(0))
	container := lifecycle.Container(pod, pod.Spec.Containers[0].Name)
	got := []string{container.Image, container.ContainerID, pod.Annotations[v1alpha1.InstanceIDAnnotation], pod.Status.StartTime.Format(time.StampMilli)}
	if diff := cmp.Diff([]string{"trainer:1", "cloud://i-0", "i-0", "Dec 21 09:00:00.000"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
