package accrual_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/nebula-gitops/nebula/accrual"
)

func TestABackupThatBreaksOffIsNotKept(t *testing.T) {
	l := newLedger(t)
	l.book(at(1), ended(running("a", "10", at(0)), at(1)))
	source := filepath.Join(t.TempDir(), "source.db")
	ok(t, l.Backup(t.Context(), source))
	whole, err := os.ReadFile(source)
	ok(t, err)

	for _, size := range []int{0, 10, 4096, len(whole) - 4096, len(whole) - 1, len(whole)} {
		dir := t.TempDir()
		err := accrual.ReceiveBackup(t.Context(), filepath.Join(dir, "copy.db"), func(file io.Writer) error {
			_, err := file.Write(whole[:size])
			return err
		})
		files, _ := os.ReadDir(dir)
		if size == len(whole) {
			ok(t, err)
			equal(t, "the files", len(files), 1)
			continue
		}
		refused(t, err, "did not arrive whole")
		equal(t, "the files that are left", len(files), 0)
	}
}
