package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/client"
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

// CheckBackup refuses a file that is not a backup of the ledger which the cluster's marker names.
func CheckBackup(ctx context.Context, path string, cluster client.Reader) error {
	db, err := openImmutable(path)
	if err != nil {
		return err
	}
	defer db.Close()
	file, fileErr := readIdentity(ctx, db)
	marker, markerErr := ReadMarker(ctx, cluster)
	if err := errors.Join(fileErr, markerErr); err != nil {
		return err
	}
	if file.id == marker.ID {
		return nil
	}
	return fmt.Errorf("it is the ledger %s, and this cluster's is %q: check --context, --data-dir and $NEBULA_DATA_DIR", file.id, marker.ID)
}

// openImmutable opens a file that nobody writes, and leaves no log beside it.
func openImmutable(path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return sql.Open("sqlite", dataSourceName(path)+"&immutable=1")
}

// checkWhole compares a database's size with what its header says.
func checkWhole(ctx context.Context, file *os.File) error {
	path := file.Name()
	db, err := openImmutable(path)
	if err != nil {
		return err
	}
	defer db.Close()

	var size int64
	if err := db.QueryRowContext(ctx, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&size); err != nil {
		return err
	}
	if size == 0 || size != sizeOf(path) {
		return unsoundError(fmt.Sprintf("it has %d bytes", sizeOf(path)))
	}
	return nil
}

func writeBackup(path string, write func(*os.File) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup replaces nothing", path)
	}
	return writeFile(path, write)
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
