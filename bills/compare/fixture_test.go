package compare_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
)

const install = "ours"

type fixture struct {
	*testing.T
	ledger *accrual.Ledger
}

func newFixture(t *testing.T) fixture {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	f := fixture{T: t, ledger: ledger}
	f.ok(err)
	t.Cleanup(func() { f.ok(ledger.Close()) })
	cluster := fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: install}}).Build()
	f.ok(ledger.Attach(t.Context(), cluster))
	return f
}

func (f fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// at returns the time some hours after the start of 14 December.
func at(hours float64) time.Time {
	return time.Date(2026, 12, 14, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour))).Round(time.Millisecond)
}

// claim has ended, and cost $10 an hour.
func claim(provider, id string, start, end float64, changes ...func(*v1alpha1.NodeClaim)) v1alpha1.NodeClaim {
	made := v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID("claim-" + id)},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodRef{Namespace: "ml"}, Workload: "Job/train", Provider: provider,
			CapacityType: v1alpha1.OnDemand, Accelerator: "H100:2", PriceUSDPerHour: "10",
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase: v1alpha1.Terminated, Reason: v1alpha1.ReasonCompleted, InstanceID: id,
			StartedAt: &metav1.MicroTime{Time: at(start)}, EndedAt: &metav1.MicroTime{Time: at(end)},
		},
	}
	for _, change := range changes {
		change(&made)
	}
	return made
}

// withDisk makes $1 of the $10 the disk's.
func withDisk(made *v1alpha1.NodeClaim) {
	made.Spec.PriceParts = []v1alpha1.PricePart{{Name: v1alpha1.DiskPart, Quantity: 100, UnitUSDPerHour: "0.01"}}
}

func interrupted(made *v1alpha1.NodeClaim) {
	made.Spec.CapacityType = v1alpha1.Spot
	made.Status.Reason = v1alpha1.ReasonPreempted
}

func lastSeenAt(hours float64) func(*v1alpha1.NodeClaim) {
	return func(made *v1alpha1.NodeClaim) {
		made.Status.EndEstimated = true
		made.Status.LastSeenAt = &metav1.MicroTime{Time: at(hours)}
	}
}

// stillRuns is booked up to bookedAt.
func stillRuns(made *v1alpha1.NodeClaim) {
	made.Status.Phase = v1alpha1.Bound
	made.Status.EndedAt = nil
}

const bookedAt = 3

func dollars(amount float64) catalog.Money {
	parsed, _ := bills.ParseAmount(fmt.Sprintf("%.9f", amount))
	return parsed.Money()
}

// line is for one hour.
func line(resource string, kind bills.Kind, hour, usd float64) bills.Line {
	return bills.NewLine(resource, kind, at(hour), at(hour+1), bills.AmountOf(dollars(usd)))
}

// measured is a machine's line that says how many hours it pays for.
func measured(resource string, hour, usd, hours float64) bills.Line {
	made := line(resource, bills.Machine, hour, usd)
	made.Length = at(hours).Sub(at(0))
	return made
}

func covered(made bills.Line) bills.Line {
	made.Kind = bills.CoveredMachine
	made.Billed = bills.Amount{}
	return made
}

func tagged(made bills.Line, claim string) bills.Line {
	made.Install = install
	made.Claim = claim
	return made
}

func (f fixture) store(claims []v1alpha1.NodeClaim, provider string, lines []bills.Line) {
	f.Helper()
	_, err := f.ledger.Book(f.Context(), at(bookedAt), claims...)
	f.ok(err)
	_, err = f.ledger.ReplaceBill(f.Context(), provider, at(500), accrual.BillFile{Read: func(_ context.Context, visit func(bills.Line) error) error {
		for _, next := range lines {
			f.ok(visit(next))
		}
		return nil
	}})
	f.ok(err)
}

// compare also checks that the causes add up, in each row and in all, and that the estimate is the ledger's own.
func (f fixture) compare(span accrual.Span) *compare.Comparison {
	f.Helper()
	var comparison *compare.Comparison
	var booked accrual.Total
	f.ok(f.ledger.Read(f.Context(), func(view accrual.View) error {
		var err error
		comparison, err = compare.Query{Span: span, Rows: true, Statuses: true, Rates: true}.Run(view)
		f.ok(err)
		return view.Charges(span, booked.Add)
	}))
	if comparison.LedgerUSD != booked.Cost {
		f.Errorf("the estimate is %s, and the ledger has %s", comparison.LedgerUSD, booked.Cost)
	}

	for _, row := range append(comparison.Rows, compare.Row{Totals: comparison.Totals, Cause: compare.Rate}) {
		var explained catalog.Money
		for _, share := range row.Causes.Shares() {
			explained += share.USD
		}
		if explained != row.Difference() || (explained != 0 && row.Cause == compare.None) {
			f.Errorf("the causes add up to %s, in %+v", explained, row)
		}
	}
	return comparison
}

// describe gives each row as in "i-1: rate 2, extra 0.5".
func describe(comparison *compare.Comparison) string {
	var rows []string
	for _, row := range comparison.Rows {
		var shares []string
		for _, share := range row.Causes.Shares() {
			shares = append(shares, fmt.Sprint(share.Cause, " ", share.USD))
		}
		if row.Leak != nil {
			shares = append(shares, "leaked "+row.Leak.USD.String())
		}
		rows = append(rows, strings.TrimSpace(row.ResourceID+": "+strings.Join(shares, ", ")))
	}
	return strings.Join(rows, "; ")
}
