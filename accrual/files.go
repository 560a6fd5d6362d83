package accrual

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
)

// writeFile gives the file its name only once it is complete.
func writeFile(path string, write func(*os.File) error) error {
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()

	if err := write(partial); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	return syncDirectory(filepath.Dir(path))
}

// syncDirectory makes a new name last through a loss of power.
func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// copyPages overwrites one database with another, in one transaction. Whoever has the target open sees all of it or nothing.
func copyPages(ctx context.Context, target, source string) error {
	db, err := sql.Open("sqlite", dataSourceName(target))
	if err != nil {
		return err
	}
	copyErr := restoreInto(ctx, db, dataSourceName(source))
	return errors.Join(copyErr, db.Close())
}

// restoreInto copies page by page, so that the copy has any damage that the source has.
func restoreInto(ctx context.Context, db *sql.DB, source string) error {
	type restorer interface {
		NewRestore(source string) (*sqlite.Backup, error)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	return conn.Raw(func(driverConn any) error {
		restore, err := driverConn.(restorer).NewRestore(source)
		if err != nil {
			return err
		}
		const allPages = -1
		_, stepErr := restore.Step(allPages)
		return errors.Join(stepErr, restore.Finish())
	})
}
