package volumes

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Flush returns once the cloud has all that was written to the persistent volumes. The machine may end right after.
func (s *Set) Flush(mendsAtStart int) error {
	for _, volume := range s.persistent {
		if volume.ReadOnly {
			continue
		}
		if err := flush(volume.real); err != nil {
			return fmt.Errorf("the volume at %s was not flushed: %w", volume.Path, err)
		}
	}
	return s.CheckLinks(mendsAtStart)
}

func flush(path string) error {
	mount, err := os.Open(path)
	if err != nil {
		return err
	}
	defer mount.Close()
	// The first call empties a disk's cache. The second is what makes Modal commit.
	for _, sync := range []func(*os.File) error{syncFilesystem, (*os.File).Sync} {
		err := sync(mount)
		hasNothingToFlush := errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
		if err != nil && !hasNothingToFlush {
			return err
		}
	}
	return nil
}

func syncFilesystem(file *os.File) error { return unix.Syncfs(int(file.Fd())) }
