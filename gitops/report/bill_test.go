package report

import (
	"context"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

func billedRun(name string, start, end float64) v1alpha1.NodeClaim {
	claim := run(name, "vision", start, end, v1alpha1.ReasonCompleted)
	claim.Spec.Provider = "aws"
	claim.Status.InstanceID = "i-" + name
	return claim
}

func hourOf(name string, hour float64, usd catalog.Money) bills.Line {
	return bills.NewLine("i-"+name, bills.Machine, at(hour).Time, at(hour+1).Time, bills.AmountOf(usd*catalog.Dollar))
}

func storeBill(t *testing.T, ledger *accrual.Ledger, lines ...bills.Line) {
	_, err := ledger.ReplaceBill(t.Context(), "aws", at(999).Time, accrual.BillFile{Read: func(_ context.Context, visit func(bills.Line) error) error {
		for _, line := range lines {
			ok(t, visit(line))
		}
		return nil
	}})
	ok(t, err)
}

// closeWeek closes the week that starts some hours after Monday 14 December.
func closeWeek(t *testing.T, ledger *accrual.Ledger, hours float64) document {
	week := accrual.PeriodAt(v1alpha1.Weekly, at(hours).Time)
	figures := &figures{report: &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "weekly"}}, period: week, until: week.To, policy: threePools()}
	stored, err := ledger.ClosePeriod(t.Context(), "weekly", week, func(view accrual.View, statement accrual.Statement) ([]byte, error) {
		doc, err := render(figures, view, statement)
		ok(t, err)
		return doc.encode()
	})
	ok(t, err)
	doc, err := decodeDocument(stored)
	ok(t, err)
	return doc
}

func TestALateBillIsInTheNextReportOnce(t *testing.T) {
	ledger := ledgerOf(t, []v1alpha1.NodeClaim{billedRun("early", 1, 2), billedRun("late", 160, 162)})
	early := []bills.Line{hourOf("early", 1, 12), hourOf("early", 30, 7)}
	storeBill(t, ledger, early...)

	first := closeWeek(t, ledger, 0)
	has(t, first.Markdown,
		"- **$7.00 was billed with no run**", "### Against the bill",
		"confirmed **33%** of the estimate. It has **$19.00** where the ledger has $10.00.",
		"| aws | $30.00 | $19.00 | −$11.00 | 33% |",
		"| not billed yet | the bill has no row for it so far | ml/Job/late | −$20.00 |",
		"| rate | another price than the ledger has | ml/Job/early | +$2.00 |",
		"| aws | i-early | 15 Dec 06:00 | 15 Dec 07:00 | $7.00 |")
	has(t, first.CSV, ",x_BillStatus\n", ",Billed\n", ",NotBilled\n")

	storeBill(t, ledger, append(early, hourOf("late", 160, 10), hourOf("late", 161, 10))...)
	if again := closeWeek(t, ledger, 0); again.Markdown != first.Markdown || again.CSV != first.CSV {
		t.Errorf("the closed week is now %s", again.Markdown)
	}
	has(t, closeWeek(t, ledger, 168).Markdown,
		"confirmed **0%** of the estimate", "| 2026-W51 | billed with no run +$7.00, rate +$2.00 | $30.00 | $19.00 | $39.00 | 100% |")
	if third := closeWeek(t, ledger, 336).Markdown; strings.Contains(third, "came late") {
		t.Errorf("the late bill is told again: %s", third)
	}
}

func TestASavingWithNoPullRequestIsLeftToAPerson(t *testing.T) {
	ledger := ledgerOf(t, []v1alpha1.NodeClaim{run("train", "vision", 1, 21, v1alpha1.ReasonCompleted)})
	doc := renderWeek(t, ledger, func(f *figures) { f.obstacles = map[string]string{"training_any-region-of-modal": "a *patch* sets it"} })
	has(t, doc.Markdown, "no `regions` for modal. The catch: Pods may run anywhere. **Make this edit by hand.** It gets no pull request: a \\*patch\\* sets it.")
}
