package runpod_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

func TestTheBillHasEachHourOnceForOneCallADay(t *testing.T) {
	f := newFixture(t)
	midnight := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -1)
	pod := f.cloud.AddPastPod(4, 72, midnight.Add(-90*time.Minute), midnight.Add(time.Hour))
	volume := f.cloud.AddVolume("data", "EU-RO-1", 720)

	lines, err := f.ReadBill(3)
	f.OK(err)
	gpus := conformance.Billed(lines, pod, bills.Machine)
	disk := conformance.Billed(lines, pod, bills.Storage)
	if gpus != 10 || disk != 0.025 || conformance.Billed(lines, pod, bills.Extra) != 0 {
		t.Errorf("the pod's GPUs cost %v and its disk %v, in %+v", gpus, disk, lines)
	}
	if stored := conformance.Billed(lines, volume, bills.Storage); stored < 0.07 {
		t.Errorf("the volume costs %v", stored)
	}
	if calls := f.cloud.Calls("GET /billing/pods"); calls != 4 {
		t.Errorf("four days took %d calls", calls)
	}
}

func TestABillThatIsNotWholeIsAnError(t *testing.T) {
	f := newFixture(t)
	f.cloud.AddPastPod(4, 10, time.Now().Add(-5*time.Hour), time.Now())
	f.cloud.Fail("GET /billing/network-volumes", standin.Fault{Status: http.StatusBadGateway})
	if _, err := f.ReadBill(1); err == nil {
		t.Error("a day was read without its volumes")
	}

	f.cloud.Set(func(s *standin.Settings) { s.LostRecords = 1 })
	if _, err := f.ReadBill(1); err == nil || !strings.Contains(err.Error(), "and says that it has") {
		t.Errorf("with a record missing, got %v", err)
	}
}

func TestAKeyThatMayNotReadTheBillStillLaunches(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.BillingForbidden = true })
	_, err := f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "may not read billing")
	f.Start(script("true"))
}
