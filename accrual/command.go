package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// repairWait is a little longer than an idle manager takes to notice that one of its files is gone.
const repairWait = 15 * time.Second

var errFilesChanged = errors.New("one of its files was deleted or replaced while this command ran: run the command again")

// Open opens the ledger in dataDir for a command. A missing file is an error, so that it is not taken for zero spend.
// An older schema stays as it is, because an older manager may be using the file, or may need it again.
func Open(ctx context.Context, dataDir string) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	path := ledger.path
	awaitRepair(ctx, path)
	if !exists(path) {
		return nil, fmt.Errorf("there is no %s in %s: name the manager's data directory, or one with a copy from `nebula ledger backup`", fileName, dataDir)
	}

	ledger.conn, err = connect(ctx, path, dataSourceName(path), requireSchema)
	if isReadOnly(err) && !exists(path+logFile) {
		// SQLite cannot make its log on a read-only volume. With no log, the main file has everything.
		ledger.conn, err = connect(ctx, path, dataSourceName(path)+"&immutable=1", requireSchema)
	}
	if err != nil {
		return nil, err
	}
	return ledger, nil
}

func requireSchema(_ *sql.DB, version int) error {
	if version <= 0 {
		return unsoundError("the file is empty, or is no ledger")
	}
	return nil
}

// awaitRepair lets a running manager save what was in a deleted log, which no other process can read.
// It gives up in time, as the manager may have been unable to open the ledger at all.
func awaitRepair(ctx context.Context, path string) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, repairWait, true, func(context.Context) (bool, error) {
		whole := exists(path+logFile) && exists(path+indexFile)
		return whole || !managerRuns(path), nil
	})
}

func managerRuns(path string) bool {
	lock := directoryLock(path)
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// useAsCommand fails if the files change, as a command repairs nothing.
func (l *Ledger) useAsCommand(do func(*connection) error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.conn == nil {
		return sql.ErrConnDone
	}
	if !l.conn.intact() {
		return errFilesChanged
	}

	err := do(l.conn)
	if !l.conn.intact() {
		return errFilesChanged
	}
	return err
}

// readAsCommand also shows a loss that no manager has recorded yet.
func readAsCommand(ctx context.Context, conn *connection, read func(View) error) error {
	// The receipt is read first, so that a running manager cannot take it past the view.
	receipt := readReceipt(conn.path)
	db := conn.db
	if conn.outdated {
		migrated, err := migratedCopy(ctx, conn.source)
		if err != nil {
			return err
		}
		defer migrated.Close()
		db = migrated
	}

	return inTransaction(ctx, db, &sql.TxOptions{ReadOnly: true}, func(v View) error {
		v.receipt = receipt
		return read(v)
	})
}

// writeAsCommand first records a loss that no manager has recorded yet.
func writeAsCommand(ctx context.Context, conn *connection, change func(View) error) error {
	if conn.outdated {
		return inTransaction(ctx, conn.db, nil, change)
	}

	receipt := readReceipt(conn.path)
	return inTransaction(ctx, conn.db, nil, func(v View) error {
		if err := v.recordLoss(receipt); err != nil {
			return err
		}
		return change(v)
	})
}

// closeAsCommand leaves a connection whose files have changed open until the process ends.
// Closing it could copy a stale log over newer pages. The caller holds l.mu.
func (l *Ledger) closeAsCommand() error {
	conn := l.conn
	l.conn = nil
	if conn == nil || !conn.intact() {
		return nil
	}
	return conn.close()
}
