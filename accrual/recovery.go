package accrual

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
)

// clusterCheckTimeout bounds the API calls that opening a file needs, as every other use of the ledger waits for them.
const clusterCheckTimeout = 10 * time.Second

// ErrLocked means that another process holds the data directory.
var ErrLocked = errors.New("another manager is using")

// recovery is what the manager needs to notice a lost or corrupt ledger, and to start
// a new one. Commands have none: they report such a file and leave it alone.
type recovery struct {
	// dirLock keeps a second manager out of the data directory.
	dirLock *flock.Flock
	// cluster holds the ledger marker.
	cluster   client.Client
	clock     clock.PassiveClock
	startedAt time.Time

	// closed and installID are guarded by Ledger.mu. installID is empty until the cluster has been asked.
	closed    bool
	installID string
	// receipt is that of the last write. A writer may change it, and so may the sole holder of Ledger.mu.
	receipt receipt

	// markerMu keeps one accrual pass from reading the marker while another is about to write it.
	markerMu sync.Mutex
	// markerChecked means that the open file has been compared with the marker.
	markerChecked atomic.Bool
}

// OpenForManager opens the ledger for the one manager that may use dataDir. It refuses a second manager,
// another cluster's ledger, and a schema that is newer than this program. A file that cannot be opened
// is tried again at each use. One that is lost or corrupt is replaced, and a Gap is recorded.
func OpenForManager(ctx context.Context, dataDir string, cluster client.Client, clock clock.PassiveClock) (*Ledger, error) {
	ledger, err := newLedger(dataDir)
	if err != nil {
		return nil, err
	}
	dirLock, err := lockDirectoryOf(ledger.path)
	if err != nil {
		return nil, err
	}
	ledger.recovery = &recovery{dirLock: dirLock, cluster: cluster, clock: clock, startedAt: clock.Now()}

	err = ledger.reconnect(ctx)
	if errors.Is(err, ErrNewerSchema) || isForeign(err) {
		closeErr := ledger.Close()
		return nil, errors.Join(err, closeErr)
	}
	return ledger, nil
}

// directoryLock is a lock on the directory itself, because a lock file could not be made on a full disk.
func directoryLock(path string) *flock.Flock {
	return flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
}

func lockDirectoryOf(path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}

	lock := directoryLock(path)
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

// Probe is Fault after a look at the files. It lets a manager that has nothing to book notice that one is gone.
func (l *Ledger) Probe(ctx context.Context) error {
	err := l.use(ctx, func(*connection) error { return nil })
	return cmp.Or(err, l.Fault())
}

// useAsManager reconnects first if it must, and sets the file aside if do shows it to be corrupt.
func (l *Ledger) useAsManager(ctx context.Context, do func(*connection) error) error {
	const maxTries = 5
	for range maxTries {
		conn, err := l.tryUse(do)
		if conn != nil && isCorrupt(err) {
			return errors.Join(err, l.abandon(conn))
		}
		if conn != nil {
			return err
		}
		if err := l.reconnect(ctx); err != nil {
			return err
		}
	}
	return errors.New("the file has become unusable each time that it was opened")
}

// tryUse returns the connection that it gave to do, or nil if there is no usable one.
func (l *Ledger) tryUse(do func(*connection) error) (*connection, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if !l.connected() {
		return nil, nil
	}

	err := do(l.conn)
	if isReadOnly(err) {
		l.conn.readOnly.Store(true)
	}
	return l.conn, err
}

// connected reports whether the files on disk are open and usable. The caller holds l.mu.
func (l *Ledger) connected() bool {
	return l.conn != nil && !l.conn.readOnly.Load() && l.conn.intact()
}

// reconnect opens the file on disk. It starts a new ledger if the file is missing, empty or corrupt.
func (l *Ledger) reconnect(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recovery.closed {
		return sql.ErrConnDone
	}
	if l.connected() {
		return nil
	}
	if err := l.disconnect(); err != nil {
		return err
	}

	err := l.openAsManager(ctx)
	if !isCorrupt(err) {
		return err
	}
	if err := l.setAside(mainFile, logFile, indexFile); err != nil {
		return err
	}
	return l.openAsManager(ctx)
}

// openAsManager makes the file if there is none. The caller holds l.mu.
func (l *Ledger) openAsManager(ctx context.Context) error {
	if err := l.unpark(); err != nil {
		return err
	}
	if err := createIfMissing(l.path); err != nil {
		return err
	}
	file, err := os.Stat(l.path)
	if err != nil {
		return err
	}
	if file.Size() == 0 {
		// A lost file's log must not be taken for the new file's.
		if err := l.setAside(logFile, indexFile); err != nil {
			return err
		}
	}

	l.conn, err = connect(ctx, l.path, dataSourceName(l.path), func(db *sql.DB, version int) error {
		return l.takeOver(ctx, db, version)
	})
	return err
}

// takeOver checks whose the file is, migrates it, and records what it may lack.
func (l *Ledger) takeOver(ctx context.Context, db *sql.DB, version int) error {
	file, err := readIdentity(ctx, db)
	if err != nil {
		return err
	}
	moved, err := l.recovery.admit(ctx, file)
	if err != nil {
		return err
	}
	l.keepBeforeMigration(ctx, version)
	if err := migrate(ctx, db, migrations()); err != nil {
		return err
	}

	last := cmp.Or(l.recovery.receipt, readReceipt(l.path))
	current := receipt{at: l.recovery.clock.Now()}
	err = inTransaction(ctx, db, nil, func(v View) error {
		if err := v.recordLoss(last); err != nil {
			return err
		}
		if moved {
			// Nothing says what ran in the other cluster after this file's last pass.
			if err := v.recordGapSinceLastPass(current.at); err != nil {
				return err
			}
		}
		if file.passes == 0 {
			if err := v.exec("UPDATE ledger SET begun_at = ? WHERE begun_at = 0 AND restored_at = 0", unixMillis(current.at)); err != nil {
				return err
			}
		}
		if err := v.setCluster(l.recovery.installID); err != nil {
			return err
		}
		return v.queryRow("SELECT id, writes FROM ledger").Scan(&current.ledgerID, &current.writes)
	})
	if err != nil {
		return err
	}
	l.recovery.receipt = current
	checkpoint(ctx, db)
	return nil
}

// admit refuses another cluster's file, unless its move has been approved. It reports whether the file is being moved.
func (r *recovery) admit(ctx context.Context, file identity) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterCheckTimeout)
	defer cancel()
	if r.installID == "" {
		installID, err := kube.InstallID(ctx, r.cluster)
		if err != nil {
			return false, err
		}
		r.installID = installID
	}

	refusal := checkOwner(ctx, file, r.cluster, r.installID)
	if !isForeign(refusal) {
		return false, refusal
	}
	approved, err := moveApproved(ctx, file, r.cluster)
	if err != nil || approved {
		return approved, err
	}
	return false, refusal
}
