package runpod

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// maxTotalsGap allows for the floats in which RunPod adds its records up.
const maxTotalsGap = catalog.Dollar / 100

// billingReply is the answer of either billing route.
type billingReply struct {
	Records  *[]billingRecord
	Metadata struct {
		RecordCount *int
		Totals      struct{ TotalAmount *bills.Amount }
	}
}

// billingRecord is one hour of a pod or of a network volume.
type billingRecord struct {
	PodID           string
	NetworkVolumeID string
	StartTime       time.Time
	EndTime         time.Time
	TotalAmount     bills.Amount
	GPUAmount       bills.Amount
	CPUAmount       bills.Amount
	DiskAmount      bills.Amount
}

// Bill has a part for each day, of all the account's pods and network volumes. A call for each pod would use up the rate limit.
func (p *provider) Bill(ctx context.Context, _ string, from, now time.Time) ([]providers.BillPart, error) {
	a, err := p.api.Refresh(ctx)
	if err != nil {
		return nil, err
	}

	var parts []providers.BillPart
	for _, window := range providers.BillWindows(from, now, 1) {
		read := func(ctx context.Context, visit func(bills.Line) error) error {
			if err := a.readBill(ctx, "/billing/pods", window, visit); err != nil {
				return err
			}
			return a.readBill(ctx, "/billing/network-volumes", window, visit)
		}
		parts = append(parts, providers.BillPart{BillWindow: window, Read: read})
	}
	return parts, nil
}

func (a *api) readBill(ctx context.Context, route string, window providers.BillWindow, visit func(bills.Line) error) error {
	query := url.Values{
		"bucketSize": {"hour"},
		"startTime":  {window.From.UTC().Format(time.RFC3339)},
		"endTime":    {window.To.UTC().Format(time.RFC3339)},
	}
	var reply billingReply
	err := a.callWhenAllowed(ctx, route+"?"+query.Encode(), &reply)
	if outOfScope(err) {
		return settings.Fault("the key may not read billing (%v)", err)
	}
	if err != nil {
		return err
	}
	if err := reply.checkComplete(); err != nil {
		return err
	}

	for _, record := range *reply.Records {
		// A record of another day would have that whole day replaced.
		if record.StartTime.Before(window.From) || !record.StartTime.Before(window.To) {
			continue
		}
		for _, line := range record.lines() {
			if err := visit(line); err != nil {
				return err
			}
		}
	}
	return nil
}

// callWhenAllowed waits out the rate limit, as a bill is in no hurry.
func (a *api) callWhenAllowed(ctx context.Context, path string, reply any) error {
	for {
		err := a.call(ctx, forBills, http.MethodGet, path, nil, reply)
		refusal, refused := errors.AsType[*providers.Refusal](err)
		if !refused || refusal.Kind != providers.Throttled || refusal.RetryAfter > maxPause {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-a.clock.After(max(refusal.RetryAfter, time.Second)):
		}
	}
}

// checkComplete holds the records against RunPod's own count and sum of them.
func (r billingReply) checkComplete() error {
	if r.Records == nil {
		return errors.New("RunPod's bill has no list of records")
	}
	records := *r.Records
	if count := r.Metadata.RecordCount; count != nil && *count != len(records) {
		return fmt.Errorf("RunPod's bill has %d records, and says that it has %d", len(records), *count)
	}

	var sum bills.Amount
	for _, record := range records {
		sum = sum.Plus(record.TotalAmount)
	}
	if total := r.Metadata.Totals.TotalAmount; total != nil && total.Minus(sum).Money().Abs() > maxTotalsGap {
		return fmt.Errorf("the records of RunPod's bill add up to $%s, and it says that they add up to $%s", sum, total)
	}
	return nil
}

// lines add up to the record's total.
func (r billingRecord) lines() []bills.Line {
	line := func(id string, kind bills.Kind, amount bills.Amount) bills.Line {
		return bills.NewLine(id, kind, r.StartTime, r.EndTime, amount)
	}
	if r.PodID == "" {
		return []bills.Line{line(r.NetworkVolumeID, bills.Storage, r.TotalAmount)}
	}

	machine := r.GPUAmount.Plus(r.CPUAmount)
	return []bills.Line{
		line(r.PodID, bills.Machine, machine),
		line(r.PodID, bills.Storage, r.DiskAmount),
		line(r.PodID, bills.Extra, r.TotalAmount.Minus(machine).Minus(r.DiskAmount)),
	}
}
