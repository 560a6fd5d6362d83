package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// persistent is a volume that the cloud has mounted.
type persistent struct {
	protocol.PersistentMount

	// real is the path with all links followed.
	real string
	// link is set if the cloud has put only a link at the path, as Modal does. It is where that link is.
	link string
}

// findPersistent fails unless each volume is where the Pod expects it, as its files would otherwise go to the machine's own disk.
func findPersistent(root string, mounts []protocol.PersistentMount) ([]persistent, error) {
	var found []persistent
	for _, mount := range mounts {
		path := filepath.Join(root, mount.Path)
		real, err := filepath.EvalSymlinks(path)
		if err != nil || !isMounted(root, path, real) {
			return nil, fmt.Errorf("the cloud has not mounted the volume at %s", mount.Path)
		}
		volume := persistent{PersistentMount: mount, real: real}
		if _, err := os.Readlink(path); err == nil {
			volume.link = path
		}
		found = append(found, volume)
	}
	return found, nil
}

func isMounted(root, path, real string) bool {
	if slices.Contains(mountsAt(real), real) {
		return true
	}
	if real == path {
		return false
	}
	// A link of the image's own leads to another folder of the machine's disk.
	onOwnDisk := within(real, strings.TrimSuffix(resolve(root), "/")) && deviceOf(real) == deviceOf(root)
	return !onOwnDisk
}

func deviceOf(path string) uint64 {
	var stat syscall.Stat_t
	// A path that cannot be read has no device.
	_ = syscall.Stat(path, &stat)
	return stat.Dev
}

// checkApart refuses a place that is in a persistent volume, or around one. What is at a place gets moved aside or deleted.
func (s *Set) checkApart(target string) error {
	for _, volume := range s.persistent {
		if within(target, volume.real) || within(volume.real, target) || within(volume.link, target) {
			return fmt.Errorf("a link leads from there to the volume at %s", volume.Path)
		}
	}
	return nil
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// HasLinks reports whether a container can cut a persistent volume off from its path, which it could not do to a mount.
func (s *Set) HasLinks() bool {
	return slices.ContainsFunc(s.persistent, func(volume persistent) bool { return volume.link != "" })
}

// Mends counts the links that have been put back. A run notes it before its start, for CheckLinks.
func (s *Set) Mends() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.mended)
}

// CheckLinks fails if a container has cut a volume off, as what is written there would end with the machine.
// It fails too if that was mended during the run, for another container's start, as those files are gone then.
func (s *Set) CheckLinks(mendsAtStart int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.mended) > mendsAtStart {
		return cutOffError(s.mended[mendsAtStart])
	}
	for _, volume := range s.persistent {
		if volume.isCutOff() {
			return cutOffError(volume.Path)
		}
	}
	return nil
}

func cutOffError(path string) error {
	return fmt.Errorf("%[1]s was removed, and at this cloud it is only a link to its volume: to empty it, remove %[1]s/* instead", path)
}

func (p persistent) isCutOff() bool { return p.link != "" && !sameFile(p.link, p.real) }

// mendLinks comes before a container's start.
func (s *Set) mendLinks() error {
	for _, volume := range s.persistent {
		if !volume.isCutOff() {
			continue
		}
		s.mended = append(s.mended, volume.Path)
		if err := errors.Join(os.RemoveAll(volume.link), os.MkdirAll(filepath.Dir(volume.link), 0o755)); err != nil {
			return err
		}
		if err := os.Symlink(volume.real, volume.link); err != nil {
			return err
		}
	}
	return nil
}

// GiveToGroup applies the Pod's fsGroup to the persistent volumes, as a kubelet does. It goes on past a file that it cannot change.
func (s *Set) GiveToGroup(stopped func() bool) error {
	if s.fsGroup == nil {
		return nil
	}
	var first error
	for _, volume := range s.persistent {
		if volume.ReadOnly || s.keepOwners && s.belongsToGroup(volume.real) {
			continue
		}
		if err := s.giveTree(volume.real, stopped); first == nil && !errors.Is(err, syscall.EROFS) {
			first = err
		}
	}
	return first
}

// giveTree changes a folder after its content, so that one which is right stands for a walk that was finished.
func (s *Set) giveTree(path string, stopped func() bool) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return err
	}
	var first error
	if info.IsDir() {
		var entries []fs.DirEntry
		entries, first = os.ReadDir(path)
		for _, entry := range entries {
			if stopped() {
				return first
			}
			if err := s.giveTree(filepath.Join(path, entry.Name()), stopped); first == nil {
				first = err
			}
		}
	}
	if stopped() || s.isGroups(info) {
		return first
	}
	if err := os.Lchown(path, -1, int(*s.fsGroup)); err != nil {
		return err
	}
	return errors.Join(first, os.Chmod(path, groupMode(info)))
}

func (s *Set) belongsToGroup(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && s.isGroups(info)
}

func (s *Set) isGroups(info fs.FileInfo) bool {
	return info.Sys().(*syscall.Stat_t).Gid == *s.fsGroup && info.Mode() == groupMode(info)
}

func groupMode(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return info.Mode() | 0o770 | fs.ModeSetgid
	}
	return info.Mode() | 0o660
}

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
