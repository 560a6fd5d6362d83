package billing

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/internal/billstatus"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/providers"
)

// cloud bills the instance i-1 for the current hour, and notes the windows that it is asked for.
type cloud struct {
	refusal error
	asked   []string
}

func (c *cloud) Bill(_ context.Context, _ string, from, now time.Time) ([]providers.BillPart, error) {
	c.asked = append(c.asked, from.Format("Jan 2"))
	hour := now.Truncate(time.Hour)
	reading := func(_ context.Context, visit func(bills.Line) error) error {
		return visit(bills.NewLine("i-1", bills.Machine, hour, hour.Add(time.Hour), bills.AmountOf(1)))
	}
	return []providers.BillPart{{Read: reading}}, c.refusal
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheWindowReachesBackToWhatMayHaveChanged(t *testing.T) {
	now := clocktesting.NewFakeClock(time.Date(2026, 12, 20, 10, 30, 0, 0, time.UTC))
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	ok(t, err)
	defer ledger.Close()
	_, err = ledger.Book(t.Context(), now.Now(), v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: "claim"},
		Spec:       v1alpha1.NodeClaimSpec{Provider: "aws"},
		Status:     v1alpha1.NodeClaimStatus{InstanceID: "i-1", StartedAt: new(metav1.NewMicroTime(now.Now().AddDate(0, 0, -18)))},
	})
	ok(t, err)
	daily, err := schedule.Parse("0 6 * * *")
	ok(t, err)
	cluster := fake.NewClientBuilder().Build()
	biller := &cloud{}

	// Each pass is a new manager's.
	pass := func(after time.Duration) billstatus.Status {
		now.Step(after)
		reader := &Reader{
			Provider: "aws", Biller: biller, Ledger: ledger, Cluster: cluster, Schedule: daily, Clock: now,
			LastRead: NewMetrics(prometheus.NewRegistry()).LastRead,
		}
		_, _ = reader.readIfDue(t.Context())
		status, _, err := billstatus.Read(t.Context(), cluster, "aws")
		ok(t, err)
		return status
	}
	pass(0)
	ok(t, ledger.Read(t.Context(), func(view accrual.View) error {
		days, err := view.BillDays()
		if len(days) != 1 || !days[0].To.Equal(now.Now()) {
			t.Errorf("the bill reaches past the read, or is missing: %+v", days)
		}
		return err
	}))

	pass(19 * time.Hour)
	pass(time.Hour)
	biller.refusal = &providers.Refusal{Kind: providers.Unauthorized, Message: "no right"}
	if status := pass(10 * day); !status.Refused {
		t.Errorf("after a refusal the status is %+v", status)
	}
	biller.refusal = nil
	if status := pass(time.Minute); status != (billstatus.Status{}) {
		t.Errorf("after a success the status is %+v", status)
	}
	pass(90 * day)

	if got, want := fmt.Sprint(biller.asked), "[Dec 2 Dec 13 Dec 14 Dec 14 Feb 24]"; got != want {
		t.Errorf("the windows began on %s, not %s", got, want)
	}
}
