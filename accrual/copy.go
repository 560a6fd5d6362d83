package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// Copy is a backup that has been found whole and sound, in a temporary folder. It serves for one restore.
type Copy struct {
	Origin

	dir string
	// original is the file as it came, and migrated the same with this program's schema. They may be one file.
	original string
	migrated string
	gaps     []Gap
}

// ReceiveCopy stores and verifies what receive writes. The caller must close the Copy.
func ReceiveCopy(ctx context.Context, receive func(io.Writer) error) (*Copy, error) {
	return newCopy(ctx, func(file *os.File) error { return receive(file) })
}

// Copy takes a backup of the ledger, and verifies it. The caller must close the Copy.
func (l *Ledger) Copy(ctx context.Context) (*Copy, error) {
	return newCopy(ctx, func(file *os.File) error {
		return l.use(ctx, func(conn *connection) error { return vacuumInto(ctx, conn.db, file) })
	})
}

func newCopy(ctx context.Context, write func(*os.File) error) (*Copy, error) {
	dir, err := os.MkdirTemp("", "nebula-copy")
	if err != nil {
		return nil, err
	}
	original := filepath.Join(dir, fileName)
	backup := &Copy{dir: dir, original: original, migrated: original}
	if err := backup.fill(ctx, write); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}

func (c *Copy) fill(ctx context.Context, write func(*os.File) error) error {
	file, err := os.Create(c.original)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := checkWhole(ctx, file); err != nil {
		return fmt.Errorf("it is cut short, or is no ledger: %w", err)
	}

	var version int
	err = c.change(ctx, func(v View) error {
		version, err = v.ledgerVersion()
		return err
	})
	if err != nil {
		return err
	}
	if version < len(migrations()) {
		c.migrated = filepath.Join(c.dir, "migrated.db")
		if err := writeFile(c.migrated, func(file *os.File) error { return copyPages(ctx, file.Name(), c.original) }); err != nil {
			return err
		}
	}
	return c.change(ctx, c.migrateAndVerify)
}

// ledgerVersion refuses a database that is no ledger.
func (v View) ledgerVersion() (int, error) {
	version, err := schemaVersion(v.ctx, v.tx)
	if err != nil {
		return 0, err
	}
	tables, err := queryColumn[string](v, "SELECT name FROM sqlite_schema WHERE name IN ('ledger', 'runs')")
	if err == nil && (version <= 0 || len(tables) != 2) {
		return 0, unsoundError("it is a database, but no ledger")
	}
	return version, err
}

func (c *Copy) migrateAndVerify(v View) error {
	if err := v.runMissingSteps(migrations()); err != nil {
		return err
	}
	if err := firstBreach(v.Verify()); err != nil {
		return err
	}

	var err error
	c.Origin, err = v.origin()
	if err != nil {
		return err
	}
	c.gaps, err = v.Gaps(AllTime())
	return err
}

// change runs a transaction on the migrated file.
func (c *Copy) change(ctx context.Context, do func(View) error) error {
	db, err := sql.Open("sqlite", dataSourceName(c.migrated))
	if err != nil {
		return err
	}
	changeErr := inTransaction(ctx, db, nil, do)
	return errors.Join(changeErr, db.Close())
}

// takePlaceOf readies the migrated file to stand in for a ledger that a manager has open.
func (c *Copy) takePlaceOf(ctx context.Context, current Origin, now time.Time) error {
	return c.change(ctx, func(v View) error {
		if err := v.recordGapSinceLastPass(now); err != nil {
			return err
		}
		return v.exec("UPDATE ledger SET restored_at = ?, cluster = ?", unixMillis(now), current.Cluster)
	})
}

// WriteTo writes the backup as it came.
func (c *Copy) WriteTo(to io.Writer) (int64, error) {
	file, err := os.Open(c.original)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return io.Copy(to, file)
}

// Close deletes the temporary folder.
func (c *Copy) Close() error {
	return os.RemoveAll(c.dir)
}
