package accrual

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
)

// A released migration never changes. The schema's version is the number of migrations that have run.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// errNewerSchema means that a later release has migrated the file.
var errNewerSchema = errors.New("upgrade nebula")

// migrations returns the SQL of each migration, in order.
func migrations() []string {
	// Reading an embedded folder cannot fail.
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql")

	var steps []string
	for _, name := range names {
		text, _ := migrationFiles.ReadFile(name)
		steps = append(steps, string(text))
	}
	return steps
}

// migrate runs the steps that the file lacks, all or none. Unless create is set, it refuses a file with no schema.
func migrate(ctx context.Context, db *sql.DB, steps []string, create bool) error {
	var version int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	switch {
	case version > len(steps):
		return fmt.Errorf("its schema is version %d, and this nebula knows only up to %d: %w", version, len(steps), errNewerSchema)
	case version <= 0 && !create:
		return errors.New("the file is empty, or is no ledger: restore a backup")
	case version == len(steps) && !create:
		return nil
	}

	if err := enableWriteAheadLog(ctx, db); err != nil {
		return err
	}
	return inTransaction(ctx, db, nil, func(v View) error {
		return v.runMissingSteps(steps)
	})
}

func enableWriteAheadLog(ctx context.Context, db *sql.DB) error {
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system does not support SQLite's write-ahead log: use a local disk")
	}
	return nil
}

func (v View) runMissingSteps(steps []string) error {
	// The version is read again inside the transaction, because another process may have migrated meanwhile.
	var version int
	if err := v.queryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}

	for step := max(version, 0); step < len(steps); step++ {
		if err := v.exec(fmt.Sprintf("%s;\nPRAGMA user_version = %d", steps[step], step+1)); err != nil {
			return err
		}
	}
	return nil
}
