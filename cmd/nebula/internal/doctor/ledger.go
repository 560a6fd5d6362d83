package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
)

// maxAccrualAge is how long the ledger may go without an accrual pass before that is a fault.
const maxAccrualAge = 15 * time.Minute

// checkLedger goes by the ledger marker, the ConfigMap that the manager updates after each accrual pass.
// It also verifies the ledger's file, if that is within reach.
func (d *Doctor) checkLedger(ctx context.Context) {
	marker, fault := accrual.ReadMarker(ctx, d.Cluster)
	if fault == nil {
		fault = d.accrualFault(marker.AccruedAt)
	}
	d.record("the ledger", fault, "kubectl -n nebula-system logs deploy/nebula-manager; its volume may be full")

	if fault == nil && marker.Gaps > 0 {
		d.record("the ledger's history", errors.New("the ledger may lack runs, so nothing is launched under a budget"),
			"`nebula ledger restore` a newer backup if there is one, and then run `nebula ledger acknowledge`")
	}

	if d.DataDir != "" {
		d.record("the ledger's file", d.ledgerFileFault(ctx), "`nebula ledger verify` lists the faults; restore a backup")
	}
}

func (d *Doctor) accrualFault(accruedAt time.Time) error {
	if accruedAt.IsZero() {
		return errors.New("it has never been written")
	}
	if age := d.Clock.Since(accruedAt); age > maxAccrualAge {
		return fmt.Errorf("it was last written %s ago", age.Round(time.Minute))
	}
	return nil
}

// ledgerFileFault returns only the first of the file's faults.
func (d *Doctor) ledgerFileFault(ctx context.Context) error {
	ledger, err := accrual.Open(ctx, d.DataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	if err := ledger.CheckCluster(ctx, d.Cluster); err != nil {
		return err
	}
	return ledger.CheckSound(ctx)
}
