package relay

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func newClaim() *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: "claim"},
		Spec:       v1alpha1.NodeClaimSpec{PodRef: v1alpha1.PodRef{Name: "llm", UID: "pod"}, Agent: &v1alpha1.AgentSpec{RelayPorts: []int32{80}}},
	}
}

func relayNames(t *testing.T, c *Controller) []string {
	var relays corev1.PodList
	if err := c.Client.List(t.Context(), &relays); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, relay := range relays.Items {
		names = append(names, relay.Name)
	}
	return names
}

func TestACacheThatIsBehindMakesNoSecondSuccessor(t *testing.T) {
	c := &Controller{Client: fake.NewClientBuilder().Build(), Template: Template{Image: "nebula"}}
	claim := newClaim()
	going := c.Template.newRelay(relayName(claim, 1), claim)
	// The cache shows the old relay as going, and then as gone, before it shows the new one.
	for _, view := range []View{NewView(*going), NewView(*going), NewView()} {
		if err := c.create(t.Context(), c.advanceName(claim, view), claim); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff([]string{"relay-llm-claim-2"}, relayNames(t, c)); diff != "" {
		t.Error(diff)
	}
}

func TestARelayThatItsNodeTurnsAwayIsNotReplacedAtOnce(t *testing.T) {
	claim := newClaim()
	clock := clocktesting.NewFakeClock(time.Date(2026, 12, 21, 9, 0, 0, 0, time.UTC))
	template := Template{Image: "nebula"}
	failed := template.newRelay(relayName(claim, 1), claim)
	failed.CreationTimestamp = metav1.NewTime(clock.Now())
	failed.Status.Phase = corev1.PodFailed
	key := &corev1.Secret{ObjectMeta: newMeta(secretName(claim), claim)}
	c := &Controller{Client: fake.NewClientBuilder().WithObjects(failed, key).Build(), Template: template, Clock: clock, Recheck: 10 * time.Second}

	for _, want := range []string{"relay-llm-claim-1", "relay-llm-claim-2"} {
		clock.Step(6 * time.Second)
		pod := &corev1.Pod{}
		setUpErr := c.setUp(t.Context(), pod, claim, NewView(*failed))
		_, removeErr := c.removeOthers(t.Context(), []corev1.Pod{*failed}, pod, nil)
		if diff := cmp.Diff([]string{want}, relayNames(t, c)); diff != "" || setUpErr != nil || removeErr != nil {
			t.Error(diff, setUpErr, removeErr)
		}
	}
}

func TestARelayStaysWhileTheAPIServerHasItsAddressOnAPodThatTheCacheLacks(t *testing.T) {
	claim := newClaim()
	claim.Spec.PodRef.Namespace = "default"
	relay := Template{Image: "nebula"}.newRelay(relayName(claim, 1), claim)
	relay.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.9.0.1"}

	for shown, want := range map[string][]string{"10.9.0.1": {relay.Name}, "": nil} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "llm"}, Status: corev1.PodStatus{PodIP: shown}}
		c := &Controller{Client: fake.NewClientBuilder().WithObjects(relay.DeepCopy()).Build(), Live: fake.NewClientBuilder().WithObjects(pod).Build()}
		_, err := c.removeOthers(t.Context(), []corev1.Pod{*relay}, nil, nil)
		if diff := cmp.Diff(want, relayNames(t, c)); diff != "" || err != nil {
			t.Errorf("with the address %q: %s%v", shown, diff, err)
		}
	}
}
