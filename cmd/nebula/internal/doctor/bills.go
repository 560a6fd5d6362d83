package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/internal/billstatus"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/modal"
)

// errEnough ends a reading at its first line.
var errEnough = errors.New("the bill can be read")

// checkBill only warns, as all else works without a bill.
func (d *Doctor) checkBill(ctx context.Context, provider string) {
	status, tried, err := billstatus.Read(ctx, d.Cluster, provider)
	if err == nil && !tried {
		return
	}
	if err == nil {
		err = d.billFault(ctx, provider, status)
	}
	d.warn("the bill of "+provider, err, billAdvice(provider))
}

// billFault tries the Secret afresh after a refusal, as the manager may not have done so since the right was given.
func (d *Doctor) billFault(ctx context.Context, provider string, status billstatus.Status) error {
	var last error
	if status.Error != "" {
		last = errors.New(status.Error)
	}
	if !d.hasSecret(ctx, provider) || (last != nil && !status.Refused) {
		return last
	}
	return d.tryBill(ctx, provider)
}

// tryBill reads the first line of the latest bill.
func (d *Doctor) tryBill(ctx context.Context, name string) error {
	provider, err := d.Provider(name)
	biller, hasBill := provider.(providers.Biller)
	if !hasBill {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, provider.Capabilities().CallTimeout)
	defer cancel()

	now := d.Clock.Now().UTC()
	parts, err := biller.Bill(ctx, "nebula-doctor", now.Truncate(24*time.Hour), now)
	if err != nil {
		return err
	}
	err = parts[0].Read(ctx, func(bills.Line) error { return errEnough })
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func billAdvice(provider string) string {
	switch provider {
	case aws.Name:
		return "make a FOCUS Data Export, name it in NEBULA_AWS_BILL_EXPORT, and allow s3:ListBucket and s3:GetObject on it; or use `nebula bill import`"
	case modal.Name:
		return "move the workspace to the Team or the Enterprise plan; until then its costs stay estimates"
	default:
		return "let the key read billing; until then its costs stay estimates"
	}
}

// checkLeaks only warns, as a leak stays in the bills for weeks after it was mended.
func (d *Doctor) checkLeaks(ctx context.Context) {
	leaks, searched, err := billstatus.ReadLeaks(ctx, d.Cluster)
	if err == nil && !searched {
		return
	}
	var charges []string
	for _, leak := range leaks {
		charges = append(charges, fmt.Sprintf("%s at %s ($%s)", leak.Resource, leak.Provider, leak.USD.Round(2)))
	}
	d.warn("the charges in the bills", errors.Join(err, faultIfAny("these were billed with no run", charges)),
		"`nebula bill` has the times, and `nebula instances --providers NAME` lists what still runs")
}
