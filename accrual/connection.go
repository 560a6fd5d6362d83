package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

// SQLite keeps three files, whose names differ by these suffixes. A commit goes to the
// log, and reaches the main file only at a checkpoint. The index can be rebuilt from the log.
const (
	mainFile  = ""
	logFile   = "-wal"
	indexFile = "-shm"
)

// maxIdleConnections spares the controllers, which read side by side, from opening the file for each read.
const maxIdleConnections = 8

// connection is an open database, and the identity of the files that it has open.
type connection struct {
	path     string
	source   string
	db       *sql.DB
	compiled *compiled
	// anchor stays open while the pool's other connections come and go. So SQLite
	// itself never deletes the log, and a log that someone else deletes can still be read.
	anchor *sql.Conn
	// files is keyed by suffix. A backup has only the main file.
	files map[string]fs.FileInfo
	// outdated means that the file has an older schema.
	outdated bool
	// logSize is the size of the log after the manager's last write. SQLite reuses the log, and never shortens it.
	logSize atomic.Int64
	// readOnly means that a write was refused. SQLite opens a file that it cannot write as read-only for good.
	readOnly atomic.Bool
}

// connect opens a file that exists, and has prepare check or migrate it. It refuses a schema that is too new.
func connect(ctx context.Context, path, source string, prepare func(db *sql.DB, version int) error) (*connection, error) {
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(maxIdleConnections)
	conn := &connection{path: path, source: source, db: db, compiled: newCompiled(db), files: map[string]fs.FileInfo{}}
	if err := conn.start(ctx, prepare); err != nil {
		closeErr := conn.close()
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), closeErr)
	}
	return conn, nil
}

func (c *connection) start(ctx context.Context, prepare func(db *sql.DB, version int) error) error {
	version, err := schemaVersion(ctx, c.db)
	if err != nil {
		return err
	}
	if err := prepare(c.db, version); err != nil {
		return err
	}

	c.anchor, err = c.db.Conn(ctx)
	if err != nil {
		return err
	}
	// This read also makes the anchor open the log.
	version, err = schemaVersion(ctx, c.anchor)
	if err != nil {
		return err
	}
	c.outdated = version < len(migrations())

	var journal string
	if err := c.anchor.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal); err != nil {
		return err
	}
	suffixes := []string{mainFile}
	if journal == "wal" {
		suffixes = append(suffixes, logFile, indexFile)
	}
	for _, suffix := range suffixes {
		// A file that is gone already gets a nil entry, and so counts as lost.
		c.files[suffix], _ = os.Stat(c.path + suffix)
	}
	return nil
}

// inTransaction is for the manager, which runs the same statements over and over.
func (c *connection) inTransaction(ctx context.Context, options *sql.TxOptions, do func(View) error) error {
	return inTransaction(ctx, c.db, options, func(v View) error {
		v.compiled = c.compiled
		return do(v)
	})
}

func dataSourceName(path string) string {
	settings := url.Values{
		"mode": {"rw"},
		// An immediate transaction waits for other writers, where a deferred one would fail.
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(10000)", "synchronous(FULL)", "foreign_keys(ON)"},
	}
	name := url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}
	return name.String()
}

// lost reports whether one of the open files has been deleted or replaced, or the main one emptied.
func (c *connection) lost(suffix string) bool {
	opened, isOpen := c.files[suffix]
	if !isOpen {
		return false
	}
	file, err := os.Stat(c.path + suffix)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	emptied := suffix == mainFile && file.Size() == 0
	return emptied || !os.SameFile(file, opened)
}

// staleIndex reports whether the open index may no longer describe the log.
func (c *connection) staleIndex() bool {
	written := c.logSize.Load()
	return c.lost(indexFile) || sizeOf(c.path+logFile) < written
}

func (c *connection) intact() bool {
	return !c.lost(mainFile) && !c.lost(logFile) && !c.staleIndex()
}

func (c *connection) close() error {
	var anchorErr error
	if c.anchor != nil {
		anchorErr = c.anchor.Close()
	}
	return errors.Join(anchorErr, c.db.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// sizeOf is 0 for a file that is missing.
func sizeOf(path string) int64 {
	file, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return file.Size()
}

// hasCode reports whether err is from SQLite, with one of these primary or extended result codes.
func hasCode(err error, codes ...int) bool {
	sqliteErr, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	// The low byte of an extended result code is the primary one.
	return slices.Contains(codes, sqliteErr.Code()) || slices.Contains(codes, sqliteErr.Code()&0xff)
}

func isCorrupt(err error) bool {
	return hasCode(err, sqlitelib.SQLITE_CORRUPT, sqlitelib.SQLITE_NOTADB)
}

func isReadOnly(err error) bool {
	return hasCode(err, sqlitelib.SQLITE_READONLY, sqlitelib.SQLITE_CANTOPEN)
}
