package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// Merge restores a backup into the ledger, which ends up with the runs of both, and only the gaps that both have.
// It is one transaction, and the ledger keeps its id, so its marker and its receipt stay true.
func (l *Ledger) Merge(ctx context.Context, backup *Copy, now time.Time) (Restored, error) {
	if l.recovery == nil {
		if err := l.migrateAsCommand(ctx); err != nil {
			return Restored{}, err
		}
	}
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
			restored.Gaps, err = v.merge(backup, now)
			return err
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

// merge returns the ledger's gaps as they then are.
func (v View) merge(backup *Copy, now time.Time) ([]Gap, error) {
	current, err := v.origin()
	if err != nil {
		return nil, err
	}
	rebase, err := v.needsRebase(current, backup.Origin)
	if err != nil {
		return nil, err
	}
	if err := v.mergeRuns(rebase); err != nil {
		return nil, err
	}
	if err := v.mergeBills(rebase); err != nil {
		return nil, err
	}
	gaps, err := v.mergeGaps(current, backup)
	if err != nil {
		return nil, err
	}

	begunAt := earlier(current.BegunAt, backup.BegunAt)
	if err := v.exec("UPDATE ledger SET begun_at = ?, restored_at = ?", unixMillis(begunAt), unixMillis(now)); err != nil {
		return nil, err
	}
	if err := firstBreach(v.verify(invariants())); err != nil {
		return nil, fmt.Errorf("the backup's runs do not fit the ledger's: %w", err)
	}
	return gaps, nil
}

// needsRebase reports whether the backup has the longer history. Closed periods know
// runs by their ids, so only one side can keep both, and the other's runs are booked anew.
func (v View) needsRebase(current, backup Origin) (bool, error) {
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

// mergeGaps leaves the times that are missing from both the ledger and the backup, and returns them.
func (v View) mergeGaps(current Origin, backup *Copy) ([]Gap, error) {
	ledgerLacks, err := v.Gaps(AllTime())
	if err != nil {
		return nil, err
	}
	// The gap of a ledger that was begun after a loss ends when the lost one stopped, if the marker had that time.
	endsAfterBackup := func(gap Gap) bool { return gap.From.IsZero() && !gap.To.Before(backup.LastPass) }
	if current.BegunAt.After(backup.BegunAt) && !slices.ContainsFunc(ledgerLacks, endsAfterBackup) {
		ledgerLacks = slices.DeleteFunc(ledgerLacks, func(gap Gap) bool { return gap.From.IsZero() })
		ledgerLacks = append(ledgerLacks, Gap{To: current.BegunAt})
	}
	backupLacks := append(slices.Clone(backup.gaps), Gap{From: backup.LastPass, To: AllTime().To})

	if err := v.exec("DELETE FROM main.gaps"); err != nil {
		return nil, err
	}
	for _, gap := range commonGaps(ledgerLacks, backupLacks) {
		if err := v.exec("INSERT INTO main.gaps VALUES (?, ?, ?)", unixMillis(gap.From), unixMillis(gap.To), gap.Acknowledged); err != nil {
			return nil, err
		}
	}
	return v.Gaps(AllTime())
}

// commonGaps returns the times that are in a gap of each list. Whoever has acknowledged a gap has done so for its parts.
func commonGaps(some, others []Gap) []Gap {
	var common []Gap
	for _, one := range some {
		for _, other := range others {
			both := Gap{From: later(one.From, other.From), To: earlier(one.To, other.To), Acknowledged: one.Acknowledged || other.Acknowledged}
			if both.From.Before(both.To) && !slices.Contains(common, both) {
				common = append(common, both)
			}
		}
	}
	return common
}
