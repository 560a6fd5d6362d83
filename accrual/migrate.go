package accrual

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A released migration never changes. The schema's version is the number of migrations that have run.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// ErrNewerSchema means that a later release has migrated the file.
var ErrNewerSchema = errors.New("upgrade nebula")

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

// querier is a pool of connections, or one of them.
type querier interface {
	QueryRowContext(ctx context.Context, query string, arguments ...any) *sql.Row
}

// schemaVersion returns 0 for an empty file, and refuses a schema that is newer than this program.
func schemaVersion(ctx context.Context, db querier) (int, error) {
	var version int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return 0, err
	}
	if known := len(migrations()); version > known {
		return 0, fmt.Errorf("its schema is version %d, and this nebula knows only up to %d: %w", version, known, ErrNewerSchema)
	}
	return version, nil
}

// keepBeforeMigration leaves the file as an older release had it, for a downgrade.
// A volume that has no room for that copy must not keep the manager from its ledger.
func (l *Ledger) keepBeforeMigration(ctx context.Context, version int) {
	if version <= 0 || version == len(migrations()) {
		return
	}
	path := fmt.Sprintf("%s.schema-%d", l.path, version)
	if err := writeFile(path, func(file *os.File) error { return copyPages(ctx, file.Name(), l.path) }); err != nil {
		log.FromContext(ctx).Error(err, "The ledger is migrated with no copy of its old schema")
		return
	}
	log.FromContext(ctx).Info("Kept a copy of the ledger before its migration", "file", path)
}

// migrate runs the steps that the file lacks, all or none.
func migrate(ctx context.Context, db *sql.DB, steps []string) error {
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

// migratedCopy lets a command read a file with an older schema, and leave it as it is.
func migratedCopy(ctx context.Context, source string) (*sql.DB, error) {
	// A database with no name is a temporary file that belongs to one connection, and goes with it.
	db, err := sql.Open("sqlite", "")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)

	err = restoreInto(ctx, db, source)
	if err == nil {
		err = inTransaction(ctx, db, nil, func(v View) error { return v.runMissingSteps(migrations()) })
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("migrate a temporary copy: %w", err), db.Close())
	}
	return db, nil
}
