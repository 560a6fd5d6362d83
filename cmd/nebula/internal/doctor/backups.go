package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/catalog"
)

const backupsCheck = "the ledger's backups"

// Spend is all that a ledger holds.
type Spend struct {
	USD catalog.Money
	// FirstMonth is as in 2026-12. It is empty if there is no run.
	FirstMonth string
}

// checkBackups goes by the manager's last attempt, as the bucket may admit nobody else.
func (d *Doctor) checkBackups(ctx context.Context) {
	_, err := d.secret(ctx, backups.SecretName)
	if apierrors.IsNotFound(err) {
		d.warn(backupsCheck, d.costOfLoss(ctx), "kubectl -n nebula-system create secret generic nebula-backup "+
			"--from-literal NEBULA_BACKUP_URL=s3://… --from-literal AWS_ACCESS_KEY_ID=… --from-literal AWS_SECRET_ACCESS_KEY=…")
		return
	}
	if err != nil {
		d.record(backupsCheck, err, fixRights)
		return
	}

	status, err := backups.ReadStatus(ctx, d.Cluster)
	if err == nil {
		err = backupFault(status)
	}
	d.record(backupsCheck, err, "mend the bucket or the Secret nebula-backup; the manager tries again each minute")
}

func backupFault(status backups.Status) error {
	switch {
	case status.Error != "" && !status.LastBackup.IsZero():
		return fmt.Errorf("%s; the newest copy is from %s", status.Error, status.LastBackup.Format(time.RFC3339))
	case status.Error != "":
		return errors.New(status.Error)
	case status.LastBackup.IsZero():
		return errors.New("the manager has not made one yet")
	default:
		return nil
	}
}

// costOfLoss does without figures if the ledger is out of reach, which other checks report.
func (d *Doctor) costOfLoss(ctx context.Context) error {
	lost := "the record of every run that has ended"
	if spend, err := d.Spend(ctx); err == nil && spend.FirstMonth != "" {
		lost = fmt.Sprintf("the record of up to $%s, spent since %s", spend.USD.Round(2), spend.FirstMonth)
	}
	return fmt.Errorf("none is set up, so a lost disk would cost %s, with the closed reports and the imported bills, "+
		"and budgets would hold their launches until someone acknowledged the gap", lost)
}
