// Package accrual keeps the ledger, a SQLite file with one run for each NodeClaim. A run's
// cost is its pinned rate times its length. The package books runs, cuts them into periods,
// sums and exports them, and recovers from the loss of the file.
package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

const fileName = "ledger.db"

// Ledger is the SQLite file of runs. Several processes may use it at once.
type Ledger struct {
	path string
	// recovery is nil except in the manager.
	recovery *recovery

	// mu guards db and file.
	mu sync.Mutex
	// db is nil while the file cannot be opened.
	db *sql.DB
	// file identifies the file that db has open.
	file fs.FileInfo

	// writeLock queues this process's writers. SQLite would make them poll for their turn.
	writeLock chan struct{}
	// writeErr is the error of the last write that failed, until the manager proves that it can write again.
	writeErr atomic.Pointer[error]
}

func newLedger(dataDir string) (*Ledger, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, fileName))
	if err != nil {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return &Ledger{path: path, writeLock: make(chan struct{}, 1)}, nil
}

// Create opens the ledger in dataDir, and makes it if there is none.
func Create(ctx context.Context, dataDir string) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	if err := ledger.open(ctx, true); err != nil {
		return nil, err
	}
	return ledger, nil
}

// Open opens the ledger in dataDir. A missing file is an error, so that it is not taken for zero spend.
func Open(ctx context.Context, dataDir string) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(ledger.path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s in %s: name the data directory of the manager", fileName, dataDir)
	}
	if err := ledger.open(ctx, false); err != nil {
		return nil, err
	}
	return ledger, nil
}

// open connects to the file and brings its schema up to date.
func (l *Ledger) open(ctx context.Context, create bool) error {
	if create {
		if err := createIfMissing(l.path); err != nil {
			return err
		}
	}
	file, err := os.Stat(l.path)
	if err != nil {
		return err
	}

	db, err := sql.Open("sqlite", dataSourceName(l.path))
	if err != nil {
		return err
	}
	if err := migrate(ctx, db, migrations(), create); err != nil {
		closeErr := db.Close()
		return errors.Join(fmt.Errorf("open %s: %w", l.path, err), closeErr)
	}

	l.db = db
	l.file = file
	return nil
}

func dataSourceName(path string) string {
	settings := url.Values{
		"mode": {"rw"},
		// An immediate transaction waits for other writers, where a deferred one would fail.
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(10000)", "synchronous(FULL)", "foreign_keys(ON)"},
	}
	name := url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}
	return name.String()
}

// createIfMissing makes an empty file. It never opens one that exists, because
// closing that would drop the locks that SQLite holds on it in this process.
func createIfMissing(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

// database returns the open database. The manager first checks that it is still the file on disk.
func (l *Ledger) database(ctx context.Context) (*sql.DB, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recovery != nil {
		if err := l.ensureOpen(ctx); err != nil {
			return nil, err
		}
	}
	return l.db, nil
}

// Read calls read with the ledger as it is at one moment. It holds up no writer.
func (l *Ledger) Read(ctx context.Context, read func(View) error) error {
	if err := l.transact(ctx, &sql.TxOptions{ReadOnly: true}, read); err != nil {
		return fmt.Errorf("read the ledger: %w", err)
	}
	return nil
}

// write calls change in a transaction, which is committed only if change succeeds.
func (l *Ledger) write(ctx context.Context, change func(View) error) error {
	select {
	case l.writeLock <- struct{}{}:
		defer func() { <-l.writeLock }()
	case <-ctx.Done():
		return ctx.Err()
	}

	err := l.transact(ctx, nil, change)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("write the ledger: %w", err)
	// A write that its caller cancelled says nothing about the file.
	if ctx.Err() == nil {
		l.writeErr.Store(&err)
	}
	return err
}

// transact runs one transaction. The manager sets the file aside if that shows it to be corrupt.
func (l *Ledger) transact(ctx context.Context, options *sql.TxOptions, do func(View) error) error {
	db, err := l.database(ctx)
	if err != nil {
		return err
	}

	err = inTransaction(ctx, db, options, do)
	if l.recovery != nil && isCorrupt(err) {
		abandonErr := l.abandon(db)
		return errors.Join(err, abandonErr)
	}
	return err
}

func inTransaction(ctx context.Context, db *sql.DB, options *sql.TxOptions, do func(View) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	if err := do(View{ctx: ctx, tx: tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// Close releases the file.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()

	var closeErr error
	if l.db != nil {
		closeErr = l.db.Close()
	}
	if l.recovery == nil {
		return closeErr
	}

	l.recovery.closed = true
	unlockErr := l.recovery.dirLock.Close()
	return errors.Join(closeErr, unlockErr)
}
