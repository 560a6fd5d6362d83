package accrual_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

// billed is a ledger that knows the instance i-1 at aws.
type billed struct {
	*testing.T
	*accrual.Ledger
}

func decemberDay(day int) time.Time { return time.Date(2026, 12, day, 0, 0, 0, 0, time.UTC) }

func newBilled(t *testing.T) billed {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	ok(t, err)
	t.Cleanup(func() { ok(t, ledger.Close()) })
	start := metav1.NewMicroTime(decemberDay(1))
	_, err = ledger.Book(t.Context(), decemberDay(31), v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: "claim"},
		Spec:       v1alpha1.NodeClaimSpec{Provider: "aws"},
		Status:     v1alpha1.NodeClaimStatus{InstanceID: "i-1", StartedAt: &start},
	})
	ok(t, err)
	return billed{T: t, Ledger: ledger}
}

func billLine(resource string, day int, usd catalog.Money) bills.Line {
	return bills.NewLine(resource, bills.Machine, decemberDay(day), decemberDay(day).Add(time.Hour), bills.AmountOf(usd*catalog.Dollar))
}

func billFile(name string, failure error, lines ...bills.Line) accrual.BillFile {
	return accrual.BillFile{Name: name, Read: func(_ context.Context, visit func(bills.Line) error) error {
		for _, line := range lines {
			if err := visit(line); err != nil {
				return err
			}
		}
		return failure
	}}
}

func (b billed) replace(lines ...bills.Line) accrual.BillChange {
	b.Helper()
	change, err := b.ReplaceBill(b.Context(), "aws", decemberDay(31), billFile("bill", nil, lines...))
	ok(b.T, err)
	return change
}

// has wants each line that is kept, as in "5:$2" for $2 on the 5th.
func (b billed) has(want string) {
	b.Helper()
	var kept []string
	ok(b.T, b.Read(b.Context(), func(view accrual.View) error {
		return view.Resources("aws", accrual.AllTime(), accrual.AllTime(), func(found accrual.Resource) {
			for _, line := range found.Lines {
				kept = append(kept, fmt.Sprintf("%d:$%s", line.From.Day(), line.Billed))
			}
		})
	}))
	equal(b.T, "the bill", strings.Join(kept, " "), want)
}

func TestABillReplacesTheDaysThatItCovers(t *testing.T) {
	b := newBilled(t)
	first := []bills.Line{billLine("i-1", 1, 1), billLine("i-1", 2, 2), billLine("i-1", 3, 3), billLine("i-theirs", 4, 50)}
	change := b.replace(first...)
	equal(t, "the counts", fmt.Sprint(change.Rows, change.BilledUSD, change.OurRows, change.OurUSD), "4 56 3 6")
	b.has("1:$1 2:$2 3:$3")
	equal(t, "what the same bill replaced", b.replace(first...).Before.String(), "6")
	b.has("1:$1 2:$2 3:$3")

	t.Log("a restated bill drops a day in its midst, and leaves the days outside it")
	b.replace(billLine("i-1", 10, 10))
	b.replace(billLine("i-1", 1, 7), billLine("i-theirs", 4, 50))
	b.has("1:$7 10:$10")

	t.Log("one that begins on the same day restates all of it, though it ends sooner")
	b.replace(billLine("i-1", 1, 7), billLine("i-1", 8, 8))
	b.replace(billLine("i-1", 1, 7))
	b.has("1:$7 10:$10")

	t.Log("a provider's window is replaced whole")
	b.replace(billLine("i-1", 20, 20))
	window := billFile("", nil, billLine("i-1", 10, 10))
	window.Window = accrual.Span{From: decemberDay(9), To: decemberDay(21)}
	_, err := b.ReplaceBill(t.Context(), "aws", decemberDay(31), window)
	ok(t, err)
	b.has("1:$7 10:$10")

	t.Log("nothing, and a bill with nothing of ours, replace nothing")
	b.replace()
	b.replace(billLine("i-theirs", 1, 50), billLine("i-theirs", 10, 50))
	b.has("1:$7 10:$10")

	t.Log("a correction on January's invoice stands beside December's")
	correction := billLine("i-1", 1, -2)
	correction.Invoiced = decemberDay(32)
	b.replace(correction, billLine("i-1", 43, 4))
	b.replace(correction, billLine("i-1", 43, 4))
	b.has("1:$-2 1:$7 10:$10 12:$4")
}

func TestAnImportOfAnOlderExportLosesNoDay(t *testing.T) {
	b := newBilled(t)
	b.replace(billLine("i-1", 1, 100), billLine("i-1", 2, 1))

	_, err := b.ImportBill(t.Context(), "aws", decemberDay(31), billFile("older", nil, billLine("i-1", 1, 100)))
	if !errors.Is(err, accrual.ErrBillShrinks) {
		t.Errorf("it gives %v", err)
	}
	b.has("1:$100 2:$1")
}

func TestABillThatFailsLateChangesNothing(t *testing.T) {
	b := newBilled(t)
	b.replace(billLine("i-1", 1, 1))
	// So many are written in several transactions.
	many := make([]bills.Line, 21_000)
	for i := range many {
		many[i] = billLine("i-1", 1+i%3, 5)
	}
	timeless := billLine("i-1", 2, 1)
	timeless.End = timeless.Start
	joined := billLine("i-1", 1, 5)
	joined.Joined = 1
	credit := billLine("i-1", 1, -1)
	credit.Invoiced = time.Time{}

	for want, files := range map[string][]accrual.BillFile{
		"second: it broke":                  {billFile("first", nil, many...), billFile("second", errors.New("it broke"))},
		"old and new both bill i-1":         {billFile("old", nil, many[:2]...), billFile("new", nil, many[1:3]...)},
		"a and what follows header 2 of a":  {billFile("a", nil, many[0], joined)},
		"there is no BillingPeriodStart":    {billFile("January", nil, credit, billLine("i-1", 40, 1))},
		"may have dropped the time of day":  {billFile("saved", nil, timeless)},
		"more than the limit of a billion ": {billFile("huge", nil, billLine("i-1", 1, 2e9))},
	} {
		_, err := b.ReplaceBill(t.Context(), "aws", decemberDay(31), files...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, not %s", err, want)
		}
		b.has("1:$1")
	}
}

func TestABillUnderAnotherProvidersNameIsRefused(t *testing.T) {
	b := newBilled(t)
	_, err := b.ReplaceBill(t.Context(), "runpod", decemberDay(31), billFile("bill", nil, billLine("i-1", 1, 1)))
	equal(t, "the error", fmt.Sprint(err), "this looks like the bill of aws, which has i-1, and not that of runpod")
}
