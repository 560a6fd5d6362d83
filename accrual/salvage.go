package accrual

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"time"
)

// parkedFile is the suffix of the main file during a repair.
const parkedFile = ".parked"

// checkpoint copies the log into the main file, so that less depends on the log. If it fails, the log still has everything.
func checkpoint(ctx context.Context, db *sql.DB) {
	_, _ = db.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
}

// disconnect closes the manager's connection, if it has one, and leaves files that belong together. The caller holds l.mu.
func (l *Ledger) disconnect() error {
	conn := l.conn
	l.conn = nil
	l.recovery.markerChecked.Store(false)

	switch {
	case conn == nil:
		return nil
	case conn.lost(mainFile):
		return l.dropMainFile(conn)
	case conn.lost(logFile):
		return l.salvageLog(conn)
	case conn.staleIndex():
		// The next connection indexes what the log has now, and the receipt shows whether that is all.
		return l.closeAndRemove(conn, indexFile)
	default:
		return conn.close()
	}
}

// dropMainFile keeps the log of a file that is gone from being applied to whatever has taken its place.
func (l *Ledger) dropMainFile(conn *connection) error {
	var failures []error
	for _, suffix := range []string{logFile, indexFile} {
		if !conn.lost(suffix) {
			failures = append(failures, l.setAside(suffix))
		}
	}
	return errors.Join(errors.Join(failures...), conn.close())
}

// salvageLog saves what it can of a log that was deleted while it was open.
func (l *Ledger) salvageLog(conn *connection) error {
	// Nothing proves that all is saved. A receipt for one more write has the gap recorded, even after a crash.
	next := l.recovery.receipt
	next.writes++
	next.at = l.recovery.clock.Now()
	l.issueReceipt(next)

	// If another process has written a new log, the index describes that one, and a checkpoint would copy the wrong pages.
	if sizeOf(l.path+logFile) == 0 {
		_, _ = conn.anchor.ExecContext(context.Background(), "PRAGMA wal_checkpoint(FULL)")
	}
	return l.closeAndRemove(conn, logFile, indexFile)
}

// closeAndRemove closes a connection without the checkpoint that SQLite makes at a close, and removes some of its files.
func (l *Ledger) closeAndRemove(conn *connection, suffixes ...string) error {
	// SQLite makes no checkpoint if the main file has moved, and the driver has no other way to ask for that.
	away := l.path + parkedFile
	if err := os.Rename(l.path, away); err != nil {
		return errors.Join(err, conn.close())
	}

	failures := []error{conn.close()}
	for _, suffix := range suffixes {
		if err := os.Remove(l.path + suffix); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(errors.Join(failures...), l.unpark())
}

// unpark puts the main file back after a repair, also one that a crash has cut short.
func (l *Ledger) unpark() error {
	if sizeOf(l.path) > 0 || sizeOf(l.path+parkedFile) == 0 {
		return nil
	}
	return os.Rename(l.path+parkedFile, l.path)
}

// abandon sets aside the files behind a connection that turned out to be corrupt.
func (l *Ledger) abandon(corrupt *connection) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != corrupt || !corrupt.intact() {
		// The file on disk may be a sound one. If it is not, the next connection finds that out.
		return nil
	}

	asideErr := l.setAside(mainFile, logFile, indexFile)
	return errors.Join(asideErr, l.disconnect())
}

// setAside renames what is left of a broken ledger, so that someone can salvage it. The caller holds l.mu.
func (l *Ledger) setAside(suffixes ...string) error {
	return l.moveTo(l.keptPath("broken", l.recovery.clock.Now()), suffixes...)
}

func (l *Ledger) moveTo(path string, suffixes ...string) error {
	var failures []error
	for _, suffix := range suffixes {
		if sizeOf(l.path+suffix) > 0 {
			failures = append(failures, os.Rename(l.path+suffix, path+suffix))
		}
	}
	return errors.Join(failures...)
}

// keptPath names a file that keeps an earlier state of the ledger.
func (l *Ledger) keptPath(why string, now time.Time) string {
	return l.path + "." + why + "-" + now.UTC().Format("20060102T150405.000")
}
