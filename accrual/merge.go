package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

// Merge restores a backup into the ledger, which ends up with the runs of both, and only the gaps that both have.
// Both must have this program's schema. It is one transaction, and the ledger keeps its id, so its marker and its receipt stay true.
func (l *Ledger) Merge(ctx context.Context, backup *Copy, now time.Time) (Restored, error) {
	kept, err := l.keep(ctx, now)
	if err != nil {
		return Restored{}, err
	}

	restored := Restored{Kept: kept, Merged: true}
	err = l.useAsWriter(ctx, func(conn *connection) error {
		// The receipt is read before the transaction, so that a running manager cannot take it past the view.
		last := readReceipt(conn.path)
		return withAttached(ctx, conn.source, backup.migrated, func(v View) error {
			if err := v.recordLoss(last); err != nil {
				return err
			}
			return v.merge(backup, now, &restored)
		})
	})
	if err != nil {
		// The ledger is as it was, so the copy is of no use.
		return Restored{}, errors.Join(err, os.Remove(kept))
	}
	return restored, nil
}

// withAttached runs a transaction on a connection of its own, in which a second database has the name backup.
func withAttached(ctx context.Context, source, backup string, do func(View) error) error {
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)

	if _, err := db.ExecContext(ctx, "ATTACH ? AS backup", backup); err != nil {
		return err
	}
	return inTransaction(ctx, db, nil, do)
}

// merge fills in the gaps and the reopened periods of its result.
func (v View) merge(backup *Copy, now time.Time, result *Restored) error {
	current, err := v.origin()
	if err != nil {
		return err
	}
	fromBackup, err := v.backupIsLonger(current, backup.Origin)
	if err != nil {
		return err
	}
	if fromBackup {
		const query = "SELECT report || ' ' || name FROM main.closed_periods EXCEPT SELECT report || ' ' || name FROM backup.closed_periods"
		result.Reopened, err = queryColumn[string](v, query)
		if err != nil {
			return err
		}
	}

	if err := v.mergeRuns(fromBackup); err != nil {
		return err
	}
	if err := v.mergeBills(fromBackup); err != nil {
		return err
	}
	result.Gaps, err = v.mergeGaps(current, backup, now)
	if err != nil {
		return err
	}

	begunAt := earlier(current.BegunAt, backup.BegunAt)
	if err := v.exec("UPDATE ledger SET begun_at = ?, restored_at = ?", unixMillis(begunAt), unixMillis(now)); err != nil {
		return err
	}
	if err := firstBreach(v.verify(invariants())); err != nil {
		return fmt.Errorf("the backup's runs do not fit the ledger's: %w", err)
	}
	return nil
}

// backupIsLonger reports whether the backup has the longer history. Closed periods know
// runs by their ids, so only one side can keep both, and the other's runs are booked anew.
func (v View) backupIsLonger(current, backup Origin) (bool, error) {
	if !current.BegunAt.Equal(backup.BegunAt) {
		return backup.BegunAt.Before(current.BegunAt), nil
	}
	const query = `
		SELECT EXISTS (SELECT report, name FROM backup.closed_periods EXCEPT SELECT report, name FROM main.closed_periods)
		OR (SELECT MIN(started_at) FROM backup.runs) < (SELECT MIN(started_at) FROM main.runs) IS TRUE`
	var isLonger bool
	err := v.queryRow(query).Scan(&isLonger)
	return isLonger, err
}
