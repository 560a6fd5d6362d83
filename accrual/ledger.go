// Package accrual keeps the ledger, a SQLite file with one run for each NodeClaim, and for each booking
// of a volume. A run's cost is its pinned rate times its length. The package books runs, cuts them into periods,
// sums and exports them, keeps the providers' bills beside them, and recovers from the loss of the file.
package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

const fileName = "ledger.db"

// Ledger is the SQLite file of runs. Several processes may use it at once.
type Ledger struct {
	// costLabels are the manager's, as a JSON array. A command has none, and leaves the stored ones alone.
	costLabels string

	path string
	// recovery is nil except in the manager.
	recovery *recovery

	// mu guards conn. Each transaction holds it for reading, so a transaction must not start another.
	mu sync.RWMutex
	// conn is nil while the file cannot be opened, and after Close.
	conn *connection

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

// Create opens the ledger in dataDir. It makes the ledger if there is none, and migrates an older one.
func Create(ctx context.Context, dataDir string) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	if err := createIfMissing(ledger.path); err != nil {
		return nil, err
	}
	ledger.conn, err = connect(ctx, ledger.path, dataSourceName(ledger.path), func(db *sql.DB, _ int) error {
		return migrate(ctx, db, migrations())
	})
	if err != nil {
		return nil, err
	}
	return ledger, nil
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

// Read calls read with the ledger as it is at one moment. It holds up no writer.
func (l *Ledger) Read(ctx context.Context, read func(View) error) error {
	err := l.use(ctx, func(conn *connection) error {
		if l.recovery == nil {
			return readAsCommand(ctx, conn, read)
		}
		return conn.inTransaction(ctx, &sql.TxOptions{ReadOnly: true}, read)
	})
	if err != nil {
		return fmt.Errorf("read the ledger: %w", err)
	}
	return nil
}

// write calls change in a transaction, which is committed only if change succeeds.
func (l *Ledger) write(ctx context.Context, change func(View) error) error {
	err := l.useAsWriter(ctx, func(conn *connection) error {
		if l.recovery == nil {
			return writeAsCommand(ctx, conn, change)
		}
		return l.writeWithReceipt(ctx, conn, change)
	})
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

// useAsWriter is use, once this process's other writers have had their turn.
func (l *Ledger) useAsWriter(ctx context.Context, do func(*connection) error) error {
	select {
	case l.writeLock <- struct{}{}:
		defer func() { <-l.writeLock }()
		return l.use(ctx, do)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use calls do with a connection to the files that are on disk now.
func (l *Ledger) use(ctx context.Context, do func(*connection) error) error {
	if l.recovery == nil {
		return l.useAsCommand(do)
	}
	return l.useAsManager(ctx, do)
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
	if l.recovery == nil {
		return l.closeAsCommand()
	}

	l.recovery.closed = true
	closeErr := l.disconnect()
	unlockErr := l.recovery.dirLock.Close()
	return errors.Join(closeErr, unlockErr)
}
