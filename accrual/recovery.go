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

	"github.com/gofrs/flock"
	"k8s.io/utils/clock"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrLocked means that another process holds the data directory.
var ErrLocked = errors.New("another manager is using")

// recovery is what the manager needs to notice a lost or corrupt ledger, and to start
// a new one. Commands have none: they report such a file and leave it alone.
type recovery struct {
	// dirLock keeps a second manager out of the data directory.
	dirLock *flock.Flock
	// cluster holds the ledger marker.
	cluster client.Client
	clock   clock.PassiveClock
	// closed is guarded by Ledger.mu.
	closed bool

	// markerMu keeps one accrual pass from reading the marker while another is about to write it.
	markerMu sync.Mutex
	// markerChecked means that the open file has been compared with the marker.
	markerChecked atomic.Bool
}

// OpenForManager opens the ledger for the one manager that may use dataDir. It refuses a second
// manager, and a schema that is newer than this program. A file that cannot be opened is
// tried again at each use. One that is lost or corrupt is replaced, and a Gap is recorded.
func OpenForManager(ctx context.Context, dataDir string, cluster client.Client, clock clock.PassiveClock) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	dirLock, err := lockDirectoryOf(ledger.path)
	if err != nil {
		return nil, err
	}
	ledger.recovery = &recovery{dirLock: dirLock, cluster: cluster, clock: clock}

	_, err = ledger.database(ctx)
	if errors.Is(err, errNewerSchema) {
		closeErr := ledger.Close()
		return nil, errors.Join(err, closeErr)
	}
	return ledger, nil
}

// lockDirectoryOf locks the directory itself, because a lock file could not be made on a full disk.
func lockDirectoryOf(path string) (*flock.Flock, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}

	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("%w %s", ErrLocked, path)
	}
	return lock, nil
}

// Fault says why the manager cannot rely on the ledger now, or returns nil. It does not block.
func (l *Ledger) Fault() error {
	if err := l.writeErr.Load(); err != nil {
		return *err
	}
	if l.recovery != nil && !l.recovery.markerChecked.Load() {
		return errors.New("the ledger has not been checked yet")
	}
	return nil
}

func isCorrupt(err error) bool {
	sqliteErr, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	// The low byte of an extended result code is the primary one.
	code := sqliteErr.Code() & 0xff
	return code == sqlitelib.SQLITE_CORRUPT || code == sqlitelib.SQLITE_NOTADB
}

// ensureOpen opens the file on disk, unless that very file is open already. It starts
// a new ledger if the file is missing, empty or corrupt. The caller holds l.mu.
func (l *Ledger) ensureOpen(ctx context.Context) error {
	if l.recovery.closed {
		return sql.ErrConnDone
	}

	file, err := os.Stat(l.path)
	lost := errors.Is(err, fs.ErrNotExist) || (err == nil && file.Size() == 0)
	if err == nil && !lost && l.db != nil && os.SameFile(file, l.file) {
		return nil
	}
	if lost {
		// The lost file's write-ahead log must not be taken for the new file's.
		if err := l.setAside(); err != nil {
			return err
		}
	}

	l.disconnect()
	err = l.open(ctx, true)
	if !isCorrupt(err) {
		return err
	}
	if err := l.setAside(); err != nil {
		return err
	}
	return l.open(ctx, true)
}

// abandon sets aside the file behind a database that turned out to be corrupt.
func (l *Ledger) abandon(corrupt *sql.DB) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.db != corrupt {
		// Another call has done so already, and the file on disk may be a new one.
		return nil
	}
	return l.setAside()
}

// setAside renames what is left of a broken ledger, so that someone can salvage it. The caller holds l.mu.
func (l *Ledger) setAside() error {
	brokenPath := l.path + ".broken-" + l.recovery.clock.Now().UTC().Format("20060102T150405.000")

	var failures []error
	for _, suffix := range []string{"", "-wal", "-shm"} {
		file, err := os.Stat(l.path + suffix)
		if err != nil || file.Size() == 0 {
			continue
		}
		if err := os.Rename(l.path+suffix, brokenPath+suffix); err != nil {
			failures = append(failures, err)
		}
	}

	l.disconnect()
	return errors.Join(failures...)
}

// disconnect closes the database, if it is open. The caller holds l.mu.
func (l *Ledger) disconnect() {
	if l.db != nil {
		_ = l.db.Close()
	}
	l.db = nil
	l.recovery.markerChecked.Store(false)
}
