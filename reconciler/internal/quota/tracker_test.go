package quota

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// fixture is a tracker on a real ledger and a fake clock, with one pool.
type fixture struct {
	*testing.T
	tracker *Tracker
	clock   *testingclock.FakeClock
	ledger  *accrual.Ledger
	policy  scopes.Policy
	// woken has the Pods that the tracker woke at once.
	woken []string
}

func newFixture(t *testing.T) *fixture {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ledger.Close() })
	// It is a Tuesday.
	clock := testingclock.NewFakeClock(time.Date(2026, 12, 22, 0, 0, 0, 0, time.UTC))
	f := &fixture{T: t, clock: clock, ledger: ledger, policy: poolPolicy("pool")}
	f.tracker = NewTracker(ledger, cloud.NewLastSeen(), clock, 10*time.Second)
	f.tracker.queues.wakeWith(func(pod v1alpha1.PodRef, after time.Duration) {
		if after == 0 {
			f.woken = append(f.woken, pod.Name)
		}
	})
	return f
}

func poolPolicy(name string) scopes.Policy {
	return scopes.OfPool(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// policiesOf returns those of the Budgets that select a claim, and then the pool's.
func (f *fixture) policiesOf(claim *v1alpha1.NodeClaim) []scopes.Policy {
	return append(f.tracker.Policies(accrual.OwnerOf(&claim.Spec), nil), f.policy)
}

func (f *fixture) reserve(claim *v1alpha1.NodeClaim) (Verdict, bool) {
	return f.tracker.Reserve(claim, f.policiesOf(claim))
}

func (f *fixture) pod(name string) *corev1.Pod {
	f.clock.Step(time.Second)
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(f.clock.Now())}}
}

func (f *fixture) claim(pod *corev1.Pod, gpus int, usdPerHour string) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "-1", UID: pod.UID + "-1"},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:          lifecycle.RefOf(pod),
			PoolRef:         f.policy.Scope.Name,
			Accelerator:     fmt.Sprint("H100:", gpus),
			PriceUSDPerHour: usdPerHour,
			CostLabels:      pod.Labels,
		},
	}
}

// ask does what placement does for a Pod with one offer, up to the create.
func (f *fixture) ask(pod *corev1.Pod, gpus int, usdPerHour string) (*v1alpha1.NodeClaim, Verdict) {
	claim := f.claim(pod, gpus, usdPerHour)
	policies := f.policiesOf(claim)
	candidate := ranking.Candidate{Offer: catalog.Offer{GPUs: gpus}}
	for _, policy := range slices.Backward(policies) {
		limits := policy.Cap(f.tracker.Used(policy, claim.Name))
		if noRoom := limits.NoRoom(ranking.UsageOf(claim)); noRoom != "" {
			candidate.Rejection = noRoom
			candidate.NoRoom = true
			candidate.RejectedBy = limits.Budget
		}
	}
	verdict := f.tracker.Admit(pod, policies, []ranking.Candidate{candidate})
	if !verdict.Wait {
		verdict, _ = f.reserve(claim)
	}
	return claim, verdict
}

func (f *fixture) gets(pod *corev1.Pod, gpus int, usdPerHour string) *v1alpha1.NodeClaim {
	f.Helper()
	claim, verdict := f.ask(pod, gpus, usdPerHour)
	if verdict.Wait {
		f.Fatalf("%s must wait: %+v", pod.Name, verdict)
	}
	return claim
}

func (f *fixture) waits(pod *corev1.Pod, gpus int, usdPerHour, why string) {
	f.Helper()
	if _, verdict := f.ask(pod, gpus, usdPerHour); !verdict.Wait || !strings.Contains(verdict.Reason+": "+verdict.Message, why) {
		f.Fatalf("%s got %+v, want a wait for %q", pod.Name, verdict, why)
	}
}

func (f *fixture) start(claim *v1alpha1.NodeClaim) {
	claim.Status.StartedAt = &metav1.MicroTime{Time: f.clock.Now()}
	f.tracker.Observe(claim, false)
	f.tracker.Leave(claim.Spec.PodRef)
}

func (f *fixture) end(claim *v1alpha1.NodeClaim) {
	claim.Status.Phase = v1alpha1.Terminated
	claim.Status.EndedAt = &metav1.MicroTime{Time: f.clock.Now()}
	f.woken = nil
	f.tracker.Observe(claim, false)
}

func (f *fixture) readLedger() {
	f.tracker.spending.read(f.Context(), append(slices.Clone(f.tracker.budgets.all()), f.policy), f.clock.Now())
}

func TestRoomGoesToThePodsInTheirOrder(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(4))
	first := f.gets(f.pod("first"), 3, "1")
	f.start(first)
	large := f.pod("large")
	small := f.pod("small")
	f.waits(large, 4, "1", `LimitReached: NodePool "pool": no room under the pool's limits.gpus of 4`)
	f.waits(small, 1, "1", "another Pod is ahead of this one")

	f.end(first)
	if !slices.Equal(f.woken, []string{"large"}) {
		t.Errorf("the end woke %q, want only the first Pod in the queue", f.woken)
	}
	f.gets(large, 4, "1")
	f.waits(small, 1, "1", "no room under")
}

func TestAScopeHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(1))
	f.gets(f.pod("first"), 1, "1")
	f.waits(f.pod("second"), 1, "1", LimitReached)
	f.policy = poolPolicy("other")
	f.policy.Limits.GPUs = new(int32(1))
	f.gets(f.pod("elsewhere"), 1, "1")
}

func TestAFailoverKeepsThePodsTurn(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(1))
	older := f.pod("older")
	younger := f.pod("younger")
	refused := f.gets(older, 1, "1")
	f.waits(younger, 1, "1", LimitReached)
	f.end(refused)
	f.waits(younger, 1, "1", "another Pod is ahead of this one")
	f.gets(older, 1, "1")
}

func TestTwoAdmittedPodsDoNotBothGetTheLastRoom(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(1))
	slow := f.pod("slow")
	f.tracker.Join(slow, accrual.Owner{Pool: f.policy.Scope.Name})
	f.tracker.Observe(f.claim(f.pod("quick"), 1, "1"), false)
	if verdict, _ := f.reserve(f.claim(slow, 1, "1")); verdict.Reason != LimitReached {
		t.Errorf("the reservation got %+v", verdict)
	}
}

func TestAReservationLastsAsLongAsItsClaimMayExist(t *testing.T) {
	for name, tc := range map[string]struct {
		then func(*fixture, *v1alpha1.NodeClaim)
		gpus int
	}{
		"the create has no answer yet": {func(f *fixture, _ *v1alpha1.NodeClaim) { f.clock.Step(unseenTimeout) }, 2},
		"the claim never shows":        {func(f *fixture, _ *v1alpha1.NodeClaim) { f.clock.Step(unseenTimeout + time.Second) }, 0},
		"the create is refused":        {func(f *fixture, claim *v1alpha1.NodeClaim) { f.tracker.Cancel(claim) }, 0},
		"the claim shows":              {func(f *fixture, claim *v1alpha1.NodeClaim) { f.start(claim); f.clock.Step(time.Hour) }, 2},
		"a retry is refused after it has shown": {
			func(f *fixture, claim *v1alpha1.NodeClaim) { f.start(claim); f.tracker.Cancel(claim) }, 2},
		"the claim ends": {(*fixture).end, 0},
		"a second create is refused": {func(f *fixture, claim *v1alpha1.NodeClaim) {
			f.reserve(claim)
			f.tracker.Cancel(claim)
		}, 2},
		"the claim is gone": {func(f *fixture, claim *v1alpha1.NodeClaim) { f.tracker.Observe(claim, true) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			tc.then(f, f.gets(f.pod("train"), 2, "1"))
			if used := f.tracker.Used(f.policy, ""); used.GPUs != tc.gpus {
				t.Errorf("%d GPUs are reserved, want %d", used.GPUs, tc.gpus)
			}
		})
	}
}

func TestACreatedClaimIsNotCreatedAgain(t *testing.T) {
	f := newFixture(t)
	claim := f.gets(f.pod("train"), 1, "1")
	f.tracker.Confirm(claim)
	if _, exists := f.reserve(claim); !exists {
		t.Error("the claim would be created again")
	}
}

func TestARetryWithAnotherOfferReservesTheDearerOne(t *testing.T) {
	for _, prices := range [][]string{{"2", "8"}, {"8", "2"}} {
		f := newFixture(t)
		f.policy.Limits.USDPerHour = new(intstr.FromInt32(10))
		pod := f.pod("train")
		f.gets(pod, 1, prices[0])
		f.gets(pod, 1, prices[1])
		f.waits(f.pod("other"), 1, "3", "limits.usdPerHour of 10")
	}
}

func TestABudgetHoldsAtTheMomentThatItIsSpent(t *testing.T) {
	f := newFixture(t)
	f.policy.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(100), Period: v1alpha1.Weekly, OnExhausted: v1alpha1.Hold}
	if verdict := f.tracker.Verdict(f.policy); verdict != (Verdict{Wait: true}) {
		t.Errorf("before the ledger is read, the verdict is %+v, want a silent wait", verdict)
	}
	f.readLedger()
	f.start(f.gets(f.pod("train"), 1, "10"))

	controller := Controller{Tracker: f.tracker}
	nextCheck := func() time.Duration {
		return controller.nextCheck(f.tracker.spending.status(f.policy, f.clock.Now()), f.clock.Now()).Round(time.Second)
	}
	for _, want := range []time.Duration{8 * time.Hour, 2 * time.Hour} {
		if got := nextCheck(); got != want || f.tracker.Verdict(f.policy).Wait {
			t.Fatalf("the next check is in %s, want %s, with the verdict %+v", got, want, f.tracker.Verdict(f.policy))
		}
		f.clock.Step(want)
	}
	want := Verdict{
		Wait:    true,
		Reason:  v1alpha1.BudgetExhaustedReason,
		Message: `NodePool "pool": the budget of $100 for 2026-W52 is spent; the next begins at 2026-12-28 00:00 UTC`,
	}
	if got := f.tracker.Verdict(f.policy); got != want {
		t.Errorf("the verdict is %+v, want %+v", got, want)
	}
	f.waits(f.pod("late"), 1, "10", v1alpha1.BudgetExhaustedReason)
}

func TestABudgetTerminatesOnlyForSpendThatWasSeen(t *testing.T) {
	f := newFixture(t)
	f.policy.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(100), Period: v1alpha1.Weekly, OnExhausted: v1alpha1.Terminate}
	f.readLedger()
	claim := f.gets(f.pod("train"), 1, "10")
	f.start(claim)
	f.clock.Step(11 * time.Hour)
	if verdict := f.tracker.Verdict(f.policy); verdict.Reason != v1alpha1.BudgetExhaustedReason || verdict.Terminate {
		t.Errorf("with the instance unseen, the verdict is %+v", verdict)
	}
	claim.Status.LastSeenAt = &metav1.MicroTime{Time: f.clock.Now().Add(-time.Hour)}
	f.tracker.Observe(claim, false)
	if verdict := f.tracker.Verdict(f.policy); !verdict.Terminate {
		t.Errorf("with the instance seen for ten hours, the verdict is %+v", verdict)
	}
}

func TestANewBudgetCountsTheRunsThatAreOnlyInTheLedger(t *testing.T) {
	f := newFixture(t)
	claim := f.gets(f.pod("train"), 1, "10")
	f.start(claim)
	f.clock.Step(3 * time.Hour)
	f.end(claim)
	if _, err := f.ledger.Book(t.Context(), f.clock.Now(), *claim); err != nil {
		t.Fatal(err)
	}
	f.tracker.Observe(claim, true)

	f.policy.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(30), Period: v1alpha1.Weekly}
	f.readLedger()
	f.waits(f.pod("late"), 1, "10", "the budget of $30 for 2026-W52 is spent")
}
