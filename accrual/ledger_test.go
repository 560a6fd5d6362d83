package accrual_test

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[V any](t testing.TB, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// at counts from a Monday.
func at(hours float64) time.Time {
	return time.Date(2026, 12, 21, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour)))
}

func running(name, rate string, start time.Time) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       v1alpha1.NodeClaimSpec{PoolRef: "training", Provider: "modal", Accelerator: "H100:2", PriceUSDPerHour: rate},
		Status:     v1alpha1.NodeClaimStatus{Phase: v1alpha1.Bound, InstanceID: name, StartedAt: &metav1.MicroTime{Time: start}},
	}
}

func ended(claim v1alpha1.NodeClaim, end time.Time) v1alpha1.NodeClaim {
	claim.Status.Phase = v1alpha1.Terminated
	claim.Status.Reason = v1alpha1.ReasonCompleted
	claim.Status.EndedAt = &metav1.MicroTime{Time: end}
	return claim
}

func clusterWith(claims ...v1alpha1.NodeClaim) client.Client {
	return namedCluster("production", claims...)
}

func namedCluster(uid types.UID, claims ...v1alpha1.NodeClaim) client.Client {
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: uid}}
	scheme := runtime.NewScheme()
	_ = clientgoscheme.AddToScheme(scheme)
	_ = v1alpha1.AddToScheme(scheme)
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(system).WithLists(&v1alpha1.NodeClaimList{Items: claims}).Build()
}

// ledger is a real ledger in a temporary directory, whose helpers fail the test on an error.
type ledger struct {
	*testing.T
	*accrual.Ledger
	dir string
}

func newLedger(t *testing.T) *ledger {
	l := &ledger{T: t, dir: filepath.Join(t.TempDir(), "a dir?#%")}
	var err error
	l.Ledger, err = accrual.Create(t.Context(), l.dir)
	ok(t, err)
	t.Cleanup(func() { ok(t, l.Close()) })
	return l
}

func (l *ledger) book(now time.Time, claims ...v1alpha1.NodeClaim) {
	l.Helper()
	_, err := l.Book(l.Context(), now, claims...)
	ok(l.T, err)
}

func (l *ledger) sum(span accrual.Span, by ...string) *accrual.Breakdown {
	l.Helper()
	sums := accrual.NewBreakdown(by...)
	ok(l.T, l.Charges(l.Context(), span, sums.Add))
	return sums
}

func (l *ledger) costs(want string) {
	l.Helper()
	equal(l.T, "the total", l.sum(accrual.AllTime()).Cost.String(), want)
}

// closePeriod stores the period's total as its document.
func (l *ledger) closePeriod(period accrual.Period) string {
	l.Helper()
	render := func(_ accrual.View, s accrual.Statement) ([]byte, error) { return s.Total.MarshalText() }
	document, err := l.ClosePeriod(l.Context(), "weekly", period, render)
	ok(l.T, err)
	return string(document)
}

func (l *ledger) breaches() (breaches []string) {
	l.Helper()
	ok(l.T, l.Read(l.Context(), func(v accrual.View) (err error) {
		breaches, err = v.Verify()
		return err
	}))
	return breaches
}

func TestARunIsBookedOnceAndEndsAtItsTrueEnd(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(0))
	l.book(at(1), claim, claim)
	l.costs("10")
	l.book(at(0.5), claim)
	l.costs("10")
	l.book(at(3), claim)
	l.book(at(4), ended(claim, at(2)))
	l.costs("20")
	l.book(at(5), claim)
	l.costs("20")
}

func TestWhatEachKindOfRunAddsToATotal(t *testing.T) {
	short := ended(running("a", "60", at(0)), at(0))
	short.Spec.MinimumSeconds = 60

	lost := ended(running("a", "10", at(0)), at(3))
	lost.Status.EndEstimated = true
	lost.Status.LastSeenAt = &metav1.MicroTime{Time: at(1)}

	refused := ended(running("a", "10", at(0)), at(1))
	refused.CreationTimestamp = metav1.NewTime(at(0))
	refused.Spec.MinimumSeconds = 60
	refused.Status.StartedAt = nil

	for name, tc := range map[string]struct {
		claim v1alpha1.NodeClaim
		want  accrual.Total
	}{
		"unpriced is not free":       {running("a", "", at(0)), accrual.Total{GPUHours: 2, Runs: 1, Unpriced: 1}},
		"the provider's minimum":     {short, accrual.Total{Cost: catalog.Dollar, GPUHours: 2.0 / 60, Runs: 1}},
		"an unknown end has bounds":  {lost, accrual.Total{Cost: 10 * catalog.Dollar, Doubt: 20 * catalog.Dollar, GPUHours: 2, Runs: 1, Estimated: 1}},
		"an attempt with no machine": {refused, accrual.Total{FailedStarts: 1}},
	} {
		l := newLedger(t)
		l.book(at(1), tc.claim)
		equal(t, name, l.sum(accrual.AllTime()).Total, tc.want)
	}
}

func TestAnOrphanGoesOnFromItsClaimsRunAtItsPrice(t *testing.T) {
	l := newLedger(t)
	l.book(at(1), running("a", "10", at(0)))
	for _, hours := range []float64{1.5, 2} {
		_, err := l.Accrue(t.Context(), clusterWith(), at(hours))
		ok(t, err)
	}
	equal(t, "a run whose claim has gone", l.sum(accrual.AllTime(), "outcome").Of("Vanished").Doubt, 10*catalog.Dollar)
	orphan := accrual.Run{Claim: "a", Provider: "modal", InstanceID: "a", Billing: accrual.Billing{Start: at(0), Through: at(2)}}
	for _, outcome := range []v1alpha1.Reason{"", v1alpha1.ReasonOrphan, v1alpha1.ReasonOrphan} {
		orphan.Outcome = outcome
		ok(t, l.BookOrphan(t.Context(), orphan))
		orphan.Through = orphan.Through.Add(time.Hour)
	}
	l.book(at(9), running("a", "10", at(0)))
	l.costs("30")

	orphan.Claim = "unknown"
	orphan.InstanceID = "b"
	ok(t, l.BookOrphan(t.Context(), orphan))
	sums := l.sum(accrual.AllTime(), "outcome", "pool")
	equal(t, "the orphans", []accrual.Total{sums.Of("Orphan", "training"), sums.Of("Orphan", accrual.Unallocated)},
		[]accrual.Total{{Cost: 20 * catalog.Dollar, GPUHours: 4, Runs: 1}, {Runs: 1, Unpriced: 1}})
	equal(t, "the breaches", l.breaches(), nil)
}

func TestAnOrphanDoesNotPayAgainForItsClaimsMinimum(t *testing.T) {
	for length, want := range map[time.Duration]string{30 * time.Second: "1", 90 * time.Second: "1.5"} {
		l := newLedger(t)
		claim := running("a", "60", at(0))
		claim.Spec.MinimumSeconds = 60
		l.book(at(0).Add(10*time.Second), claim)
		billing := accrual.Billing{Start: at(0), Through: at(0).Add(length)}
		ok(t, l.BookOrphan(t.Context(), accrual.Run{Claim: "a", Provider: "modal", InstanceID: "a", Billing: billing, Outcome: v1alpha1.ReasonOrphan}))
		l.costs(want)
	}
}

func TestAClosedPeriodNeverChangesAndTheNextAdjustsForIt(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(166))
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
	l.book(at(170), claim)
	equal(t, "the week", l.closePeriod(week), "20")
	l.book(at(171), ended(claim, at(167)), ended(running("late", "1", at(0)), at(3)))
	equal(t, "the week again", l.closePeriod(week), "20")
	equal(t, "the second week", l.closePeriod(week.Next()), "-7")
	equal(t, "the third week", l.closePeriod(week.Next().Next()), "0")
	if _, err := l.ClosePeriod(t.Context(), "weekly", week.Previous(), nil); err == nil {
		t.Error("a period was closed after a later one")
	}
}

func TestAFollowerSeesEachChangeOnce(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(0))
	var follower accrual.Follower
	change := func() (sum catalog.Money) {
		ok(t, l.Read(t.Context(), func(v accrual.View) error {
			return follower.Next(v, func(r accrual.Run, before accrual.Sums) {
				sum += r.CostIn(accrual.AllTime()) - before.Cost
			})
		}))
		return sum / catalog.Dollar
	}
	l.book(at(1), claim, ended(running("old", "1", at(0)), at(1)))
	first := change()
	l.book(at(3), claim, ended(running("new", "1", at(2)), at(3)))
	second := change()
	l.book(at(4), ended(claim, at(2)))
	equal(t, "the changes", []catalog.Money{first, second, change(), change()}, []catalog.Money{0, 21, -10, 0})
}

func TestFOCUSRows(t *testing.T) {
	claim := ended(running("a", "7.9", time.Date(2026, 12, 31, 23, 0, 0, 5e8, time.UTC)), time.Date(2027, 1, 1, 0, 30, 0, 5e8, time.UTC))
	claim.Spec.ListPriceUSDPerHour = "15.8"
	claim.Spec.CapacityType = v1alpha1.Spot
	claim.Spec.Workload = "=cmd()"
	claim.Spec.CostLabels = map[string]string{"team": `a"b`}
	l := newLedger(t)
	l.book(at(0), claim)
	var out strings.Builder
	focus := accrual.NewFOCUS(&out, map[string]string{"modal": "acme"}, notBilled)
	ok(t, l.Charges(t.Context(), accrual.AllTime(), focus.Add))
	ok(t, focus.Flush())
	rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	ok(t, err)
	for column, want := range map[string]string{
		"BilledCost":         "[7.898902777 3.951097223]",
		"ListCost":           "[15.797805554 7.902194446]",
		"PricingQuantity":    "[0.999861111111 0.500138888889]",
		"ChargePeriodStart":  "[2026-12-31T23:00:00Z 2027-01-01T00:00:00Z]",
		"ChargePeriodEnd":    "[2027-01-01T00:00:00Z 2027-01-01T00:30:01Z]",
		"BillingPeriodStart": "[2026-12-01T00:00:00Z 2027-01-01T00:00:00Z]",
		"BillingAccountId":   "[acme acme]",
		"ProviderName":       "[Modal Modal]",
		"PricingCategory":    "[Dynamic Dynamic]",
		"x_Workload":         "['=cmd() '=cmd()]",
		"Tags":               `[{"team":"a\"b"} {"team":"a\"b"}]`,
	} {
		at := slices.Index(rows[0], column)
		equal(t, column, fmt.Sprint([]string{rows[1][at], rows[2][at]}), want)
	}
}

func TestLateNewsThatCostsNothingIsStillTold(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(0))
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
	l.book(at(1), claim)
	l.closePeriod(week)
	claim = ended(claim, at(3))
	claim.Status.EndEstimated = true
	claim.Status.LastSeenAt = &metav1.MicroTime{Time: at(1)}
	l.book(at(200), claim, ended(running("unpriced", "", at(0)), at(1)))
	var total accrual.Total
	ok(t, l.Read(t.Context(), func(v accrual.View) error {
		statement, err := v.Statement("weekly", week.Next().Span)
		for _, c := range statement.Charges {
			total.Add(c)
		}
		return err
	}))
	equal(t, "the next week", total, accrual.Total{Unpriced: 1, Estimated: 1, Doubt: 20 * catalog.Dollar})
}

func notBilled(accrual.Run) accrual.BillStatus { return accrual.NotBilled }
