package doctor

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// servingClaim is that of the Pod ml/web, which has been in a state since a time.
func servingClaim(state v1alpha1.ClaimState, since time.Time) v1alpha1.NodeClaim {
	claim := v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{UID: "claim", CreationTimestamp: metav1.NewTime(since)}}
	claim.Spec.Provider = "aws"
	claim.Spec.PodRef = v1alpha1.PodRef{Namespace: "ml", Name: "web"}
	claim.Spec.Agent = &v1alpha1.AgentSpec{RelayPorts: []int32{80}}
	claim.Status.State = state
	if state == v1alpha1.StateRunning {
		claim.Status.StartedAt = new(metav1.NewMicroTime(since))
		claim.Status.Workload.State = v1alpha1.WorkloadStarted
	}
	return claim
}

func TestARelayIsAtFaultOnlyOnceItIsOverdue(t *testing.T) {
	now := time.Now()
	relay := func(phase corev1.PodPhase, ready corev1.ConditionStatus) []corev1.Pod {
		return []corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.RelayClaimLabel: "claim"}},
			Status:     corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}}
	}
	for name, tc := range map[string]struct {
		claim  v1alpha1.NodeClaim
		relays []corev1.Pod
		faulty bool
	}{
		"a new claim":          {servingClaim(v1alpha1.StatePending, now), nil, false},
		"never scheduled":      {servingClaim(v1alpha1.StatePending, now.Add(-time.Hour)), relay(corev1.PodPending, corev1.ConditionFalse), true},
		"waiting for a launch": {servingClaim(v1alpha1.StatePending, now.Add(-time.Hour)), relay(corev1.PodRunning, corev1.ConditionFalse), false},
		"linking up":           {servingClaim(v1alpha1.StateRunning, now), relay(corev1.PodRunning, corev1.ConditionFalse), false},
		"with no link":         {servingClaim(v1alpha1.StateRunning, now.Add(-time.Hour)), relay(corev1.PodRunning, corev1.ConditionFalse), true},
		"gone":                 {servingClaim(v1alpha1.StateRunning, now.Add(-time.Hour)), nil, true},
		"serving":              {servingClaim(v1alpha1.StateRunning, now.Add(-time.Hour)), relay(corev1.PodRunning, corev1.ConditionTrue), false},
	} {
		if fault := relaysFault([]v1alpha1.NodeClaim{tc.claim}, tc.relays, now); (fault != nil) != tc.faulty {
			t.Errorf("%s: got %v", name, fault)
		}
	}
}

func TestMachinesAreOutOfReachByTheirClaimsOrByABlock(t *testing.T) {
	linked := servingClaim(v1alpha1.StateRunning, time.Now())
	neverReached := linked
	neverReached.Status.Reason = v1alpha1.ReasonAgentUnreachable
	blocked := v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "serving"}}
	blocked.Status.Blocked = []v1alpha1.Block{{Provider: "aws", Scope: v1alpha1.BlockAgent}}

	for want, fault := range map[string]error{
		"<nil>": reachFault("modal", []v1alpha1.NodePool{blocked}, []v1alpha1.NodeClaim{neverReached}),
		"the manager cannot reach the agent of these Pods: ml/web":                                        reachFault("aws", nil, []v1alpha1.NodeClaim{linked, neverReached}),
		"its latest machines gave no handshake, so NodePool serving launches none with the agent for now": reachFault("aws", []v1alpha1.NodePool{blocked}, nil),
	} {
		if fmt.Sprint(fault) != want {
			t.Errorf("got %v, want %s", fault, want)
		}
	}
}
