package quota

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

func TestARunIsCountedOnceAndANewPeriodReleasesTheBudget(t *testing.T) {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	// The week ends at hour 0.
	at := func(hours int) time.Time {
		return time.Date(2026, 12, 20, 18, 30, 0, 0, time.UTC).Add(time.Duration(hours) * time.Hour)
	}
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Budget: &v1alpha1.Allowance{USD: intstr.FromInt32(30), Period: v1alpha1.Weekly, TimeZone: "Asia/Kolkata"}}}
	claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{PriceUSDPerHour: "10"}, Status: v1alpha1.NodeClaimStatus{StartedAt: &metav1.MicroTime{Time: at(-5)}}}
	s := newSpending(ledger, cloud.NewLastSeen())
	expect := func(hour int, gone bool, spent, hold string, left time.Duration) {
		t.Helper()
		if _, err := ledger.Book(t.Context(), at(hour), *claim); err != nil {
			t.Fatal(err)
		}
		s.observe(claim, gone, false, at(hour))
		for range 2 {
			s.read(t.Context(), []scopes.Policy{scopes.OfPool(pool)}, at(hour))
			got := s.status(scopes.OfPool(pool), at(hour))
			if reason, _ := got.PendingReason(); got.Spent.String() != spent || reason != hold || got.timeTo(got.Limit).Round(time.Second) != left {
				t.Errorf("at hour %d: %+v", hour, got)
			}
		}
	}
	expect(-4, false, "10", "", 2*time.Hour)
	expect(-2, false, "30", v1alpha1.BudgetExhaustedReason, 0)
	expect(0, false, "0", "", 3*time.Hour)
	claim.Status.Phase, claim.Status.EndedAt = v1alpha1.Terminated, &metav1.MicroTime{Time: at(1)}
	expect(2, true, "10", "", 0)
}

func TestTheUpperBoundHoldsExactlyWhenTheExactStatusDoes(t *testing.T) {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	for seed := range uint64(20) {
		// It runs into the next week.
		now, dice := time.Date(2026, 12, 20, 12, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(seed, 0))
		pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Budget: &v1alpha1.Allowance{USD: intstr.FromInt32(200), Period: v1alpha1.Weekly}}}
		bounded, exact := newSpending(ledger, cloud.NewLastSeen()), newSpending(ledger, cloud.NewLastSeen())
		claim, holds := &v1alpha1.NodeClaim{}, map[string]bool{}
		for step := range 200 {
			now = now.Add(time.Duration(dice.IntN(20)) * time.Minute)
			var changed bool
			switch dice.IntN(12) {
			case 0:
				// It is heard of late.
				claim, changed = &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{PriceUSDPerHour: "10"}}, true
				claim.UID, claim.Status.StartedAt = types.UID(strconv.Itoa(step)), &metav1.MicroTime{Time: now.Add(-time.Hour)}
			case 1:
				changed = claim.UID != "" && claim.Status.EndedAt == nil
				claim.Status.Phase, claim.Status.EndedAt = v1alpha1.Terminated, &metav1.MicroTime{Time: now}
			case 2:
				pool.Spec.Budget = &v1alpha1.Allowance{USD: intstr.FromInt32(dice.Int32N(400) + 1), Period: v1alpha1.Weekly}
			}
			for _, s := range []*spending{bounded, exact} {
				if changed {
					s.observe(claim, false, false, now)
				}
				if step%10 == 0 {
					s.read(t.Context(), []scopes.Policy{scopes.OfPool(pool)}, now)
				}
			}
			got, _ := bounded.upperBound(scopes.OfPool(pool), now).PendingReason()
			want, _ := exact.status(scopes.OfPool(pool), now).PendingReason()
			if holds[want] = true; got != want {
				t.Fatalf("seed %d, step %d: the hold is %q, want %q", seed, step, got, want)
			}
		}
		if len(holds) < 2 {
			t.Errorf("seed %d saw only %v", seed, holds)
		}
	}
}
