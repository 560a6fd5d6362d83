package accrual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// RestoreOptions are the choices of `nebula ledger restore`.
type RestoreOptions struct {
	// Exact puts the backup in place as it is, with none of the present ledger's runs.
	Exact bool
	// Move accepts another cluster's backup.
	Move bool
}

// Restored says what a restore has done.
type Restored struct {
	// Kept is the file that has the ledger as it was. It is empty if there was none.
	Kept string
	// Merged means that the ledger still has the runs that it had. Gaps then has what it may lack.
	Merged bool
	Gaps   []Gap
	// Reopened names the periods that only the ledger had closed, and that their reports will close again.
	Reopened []string
	// Fault is set if the ledger was replaced because it could not be used.
	Fault error
}

// Restore brings a backup into the ledger in dataDir, whether or not a manager runs. The ledger changes
// in one step, so an interruption leaves it either as it was or restored.
func Restore(ctx context.Context, dataDir string, backup *Copy, options RestoreOptions, now time.Time) (Restored, error) {
	if _, err := os.Stat(dataDir); err != nil {
		return Restored{}, err
	}
	files, err := newLedger(dataDir)
	if err != nil {
		return Restored{}, err
	}
	if !exists(files.path) {
		return files.replace(ctx, backup, Origin{}, now)
	}

	current, fault := examine(ctx, dataDir)
	if fault != nil && !IsUnusable(fault) {
		return Restored{}, fault
	}
	if !options.Move {
		if err := backup.checkOwner(current); err != nil {
			return Restored{}, err
		}
	}
	if options.Exact || fault != nil {
		restored, err := files.replace(ctx, backup, current, now)
		restored.Fault = fault
		return restored, err
	}

	ledger, err := Open(ctx, dataDir)
	if err != nil {
		return Restored{}, err
	}
	defer ledger.Close()
	if ledger.conn.outdated {
		return Restored{}, errors.New("it has an older schema, which its manager needs: upgrade that first, or add --exact")
	}
	return ledger.Merge(ctx, backup, now)
}

// examine returns a ledger's origin if that can be read, also with the error for a breach.
func examine(ctx context.Context, dataDir string) (Origin, error) {
	ledger, err := Open(ctx, dataDir)
	if err != nil {
		return Origin{}, err
	}
	defer ledger.Close()
	if ledger.conn.outdated && managerRuns(ledger.path) {
		return Origin{}, errOlderManager
	}

	origin, err := ledger.Origin(ctx)
	if err != nil {
		return Origin{}, err
	}
	return origin, ledger.CheckSound(ctx)
}

func (c *Copy) isForeignTo(current Origin) bool {
	return c.Cluster != "" && current.Cluster != "" && c.Cluster != current.Cluster
}

// checkOwner refuses a backup that is not known to be from the ledger's own cluster.
func (c *Copy) checkOwner(current Origin) error {
	switch {
	case c.isForeignTo(current):
		return fmt.Errorf("the backup is from the cluster whose kube-system has the UID %s, and the ledger from %s: "+
			"check --context, or add --move to bring its runs to this cluster", c.Cluster, current.Cluster)
	case c.Cluster == "" && current.Cluster != "" && c.ID != current.ID:
		return errors.New("the backup is too old to name its cluster: if its runs belong in this ledger, add --move")
	default:
		return nil
	}
}

// replace makes the backup the ledger. With no manager, the file keeps the backup's schema, so an older release can use it.
// The next manager then records the gap, as it does for any older copy.
func (l *Ledger) replace(ctx context.Context, backup *Copy, current Origin, now time.Time) (Restored, error) {
	lock, err := lockDirectoryOf(l.path)
	if errors.Is(err, ErrLocked) {
		return l.replaceUnderManager(ctx, backup, current, now)
	}
	if err != nil {
		return Restored{}, err
	}
	defer lock.Close()

	kept, err := l.overwrite(ctx, backup.original, now)
	if !isCorrupt(err) && !errors.Is(err, errNoLedger) {
		return Restored{Kept: kept}, err
	}

	// SQLite cannot use the file, so nothing that works is missing between these two steps.
	kept = l.keptPath("replaced", now)
	err = writeFile(l.path, func(file *os.File) error {
		if err := copyPages(ctx, file.Name(), backup.original); err != nil {
			return err
		}
		return l.moveTo(kept, logFile, indexFile, mainFile)
	})
	if !exists(kept) {
		kept = ""
	}
	return Restored{Kept: kept}, err
}

func (l *Ledger) replaceUnderManager(ctx context.Context, backup *Copy, current Origin, now time.Time) (Restored, error) {
	if current.ID == "" {
		return Restored{}, errors.New("a manager is running, and this command cannot read its ledger: use that manager's version of nebula, or stop it")
	}
	if err := backup.takePlaceOf(ctx, current, now); err != nil {
		return Restored{}, err
	}
	kept, err := l.overwrite(ctx, backup.migrated, now)
	return Restored{Kept: kept}, err
}

var errNoLedger = errors.New("there is no ledger")

// overwrite returns the file in which it has kept the ledger's earlier content.
func (l *Ledger) overwrite(ctx context.Context, source string, now time.Time) (string, error) {
	kept, err := l.keep(ctx, now)
	if err != nil {
		return "", err
	}
	return kept, copyPages(ctx, l.path, source)
}

// keep copies the ledger to a file beside it, and returns that file's path.
func (l *Ledger) keep(ctx context.Context, now time.Time) (string, error) {
	if sizeOf(l.path) == 0 {
		return "", errNoLedger
	}
	l.removePartialFiles()
	path := l.keptPath("replaced", now)
	if err := writeBackup(path, func(file *os.File) error { return copyPages(ctx, file.Name(), l.path) }); err != nil {
		return "", fmt.Errorf("keep the present ledger: %w", err)
	}
	return path, nil
}

// removePartialFiles deletes what writeFile has left when its process was killed. A file that stays only takes room.
func (l *Ledger) removePartialFiles() {
	const abandonedAfter = time.Hour
	dir := filepath.Dir(l.path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		file, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), "."+filepath.Base(l.path)) && time.Since(file.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
