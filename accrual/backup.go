package accrual

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Backup writes a consistent copy of the ledger to a new file, while others go on writing. The copy has the same schema.
func (l *Ledger) Backup(ctx context.Context, path string) error {
	return writeBackup(path, func(file *os.File) error {
		if err := l.use(ctx, func(conn *connection) error { return vacuumInto(ctx, conn.db, file) }); err != nil {
			return fmt.Errorf("copy the ledger: %w", err)
		}
		return nil
	})
}

// ReceiveBackup writes a backup that comes from elsewhere to a new file. A stream can break off with no error, so it refuses one that is not whole.
func ReceiveBackup(ctx context.Context, path string, receive func(io.Writer) error) error {
	return writeBackup(path, func(file *os.File) error {
		if err := receive(file); err != nil {
			return err
		}
		if err := checkWhole(ctx, file); err != nil {
			return fmt.Errorf("the backup did not arrive whole, so run the command again: %w", err)
		}
		return file.Sync()
	})
}

// checkWhole compares a database's size with what its header says.
func checkWhole(ctx context.Context, file *os.File) error {
	path, err := filepath.Abs(file.Name())
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", dataSourceName(path)+"&immutable=1")
	if err != nil {
		return err
	}
	defer db.Close()

	var size int64
	if err := db.QueryRowContext(ctx, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&size); err != nil {
		return err
	}
	if size == 0 || size != sizeOf(path) {
		return fmt.Errorf("it has %d bytes", sizeOf(path))
	}
	return nil
}

func writeBackup(path string, write func(*os.File) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup replaces nothing", path)
	}

	// The copy has a temporary name until it is complete.
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()

	if err := write(partial); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// vacuumInto copies the database into a file, which SQLite accepts as long as it is empty, and syncs that.
func vacuumInto(ctx context.Context, db *sql.DB, file *os.File) error {
	path, err := filepath.Abs(file.Name())
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", path); err != nil {
		return err
	}
	return file.Sync()
}
