package backups

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
)

// restoreWithin is how long a new ledger waits for a backup. By then it has closed periods of its own, which a restore would open again.
const restoreWithin = 7 * day

// errDamaged marks an object that has arrived whole, and is no backup of this install.
var errDamaged = errors.New("the copy is damaged")

// store verifies a backup before it sends it, so that an unsound one never pushes a sound one out.
func store(ctx context.Context, ledger *accrual.Ledger, to *folder, now time.Time) (storedCopy, error) {
	backup, err := ledger.Copy(ctx)
	if err != nil {
		return storedCopy{}, fmt.Errorf("back the ledger up: %w", err)
	}
	defer backup.Close()
	packed, err := scratchFile()
	if err != nil {
		return storedCopy{}, err
	}
	defer packed.Close()

	if err := pack(packed, backup); err != nil {
		return storedCopy{}, err
	}
	stored := storedCopy{takenAt: now.UTC().Truncate(time.Millisecond), ledgerID: backup.ID}
	return stored, to.upload(ctx, stored, packed)
}

// pack leaves the file ready to be read.
func pack(to *os.File, backup *accrual.Copy) error {
	// The level is a valid one.
	packer, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if _, err := backup.WriteTo(packer); err != nil {
		return err
	}
	if err := packer.Close(); err != nil {
		return err
	}
	_, err := to.Seek(0, io.SeekStart)
	return err
}

// Unpack writes out the ledger that a copy from the bucket holds.
func Unpack(to io.Writer, packed io.Reader) error {
	content, err := gzip.NewReader(packed)
	if err == nil {
		_, err = io.Copy(to, content)
	}
	if err == nil {
		return nil
	}
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
		// A fault of the local disk says nothing about the copy.
		return err
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}

// awaitsRestore reports whether a manager has lately begun the ledger with nothing in it, and no backup has come since.
func awaitsRestore(origin accrual.Origin, now time.Time) bool {
	return origin.RestoredAt.IsZero() && now.Sub(origin.BegunAt) < restoreWithin
}

// restoreNewest passes over a copy that is damaged, but not over one that it cannot get now.
func restoreNewest(ctx context.Context, ledger *accrual.Ledger, from *folder, copies []storedCopy, install string, now time.Time) error {
	for _, stored := range copies {
		address := from.String() + stored.name()
		restored, err := restore(ctx, ledger, from, stored, install, now)
		if isDamage(err) {
			log.FromContext(ctx).Error(err, "A backup of the ledger cannot be used", "copy", address)
			continue
		}
		if err != nil {
			return fmt.Errorf("restore %s: %w", address, err)
		}
		log.FromContext(ctx).Info("Restored the ledger from its backup", "copy", address, "gaps", restored.Gaps)
		return nil
	}
	return nil
}

// isDamage is false of a later release's copy, which an upgrade makes usable.
func isDamage(err error) bool {
	return errors.Is(err, errDamaged) || accrual.IsUnusable(err) && !errors.Is(err, accrual.ErrNewerSchema)
}

func restore(ctx context.Context, ledger *accrual.Ledger, from *folder, stored storedCopy, install string, now time.Time) (accrual.Restored, error) {
	// The download ends before the unpacking begins, so that a broken connection is not taken for a broken copy.
	packed, err := scratchFile()
	if err != nil {
		return accrual.Restored{}, err
	}
	defer packed.Close()
	if err := from.download(ctx, stored, packed); err != nil {
		return accrual.Restored{}, err
	}
	if _, err := packed.Seek(0, io.SeekStart); err != nil {
		return accrual.Restored{}, err
	}

	backup, err := accrual.ReceiveCopy(ctx, func(file io.Writer) error { return Unpack(file, packed) })
	if err != nil {
		return accrual.Restored{}, err
	}
	defer backup.Close()
	if backup.Cluster != install {
		return accrual.Restored{}, fmt.Errorf("%w: it is from the install %q", errDamaged, backup.Cluster)
	}
	return ledger.Merge(ctx, backup, now)
}

// scratchFile returns a temporary file that is deleted already, so that no crash leaves it behind.
func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "nebula-backup")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
