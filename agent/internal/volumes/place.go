package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// kind says how a mount is put in place.
type kind int

const (
	// inherent means that the volume is at that path already.
	inherent kind = iota
	// moved means that the volume's own folder is there.
	moved
	linked
	// copied is for a subPath of a ConfigMap or its like, which gets no updates on a kubelet either.
	copied
)

// placement is a mount that is in place.
type placement struct {
	protocol.Mount
	kind kind
	// target is the mount's path with the image's links followed.
	target string
	// hidden is where the image's own files wait. It is empty if there are none to bring back.
	hidden string
}

func (s *Set) place(mount protocol.Mount) error {
	placed := placement{Mount: mount, target: filepath.Join(s.root, mount.Path)}
	if real, err := filepath.EvalSymlinks(placed.target); err == nil {
		placed.target = real
	}
	if err := s.checkApart(resolve(placed.target)); err != nil {
		return err
	}
	source := filepath.Join(s.home(mount.Volume), mount.SubPath)
	emptyDir := s.wanted[mount.Volume].EmptyDir
	if _, err := os.Lstat(source); emptyDir && errors.Is(err, fs.ErrNotExist) {
		if err := s.makeDir(source, 0o777); err != nil {
			return err
		}
	}
	if sameFile(source, placed.target) {
		s.placed = append(s.placed, placed)
		return nil
	}

	var err error
	placed.hidden, err = s.hide(placed.target, !slices.Contains(s.lasting, mount))
	if err != nil {
		return err
	}
	switch {
	case mount.SubPath != "" && !emptyDir:
		placed.kind = copied
		err = s.copyPart(mount, placed.target)
	case mount.SubPath == "" && isFolder(source) && os.Rename(source, placed.target) == nil:
		placed.kind = moved
		err = os.Symlink(placed.target, source)
	default:
		placed.kind = linked
		err = os.Symlink(source, placed.target)
	}
	if err != nil {
		return errors.Join(err, s.remove(placed))
	}
	s.placed = append(s.placed, placed)
	return nil
}

// remove takes a mount away, and brings back what it hid.
func (s *Set) remove(placed placement) error {
	var err error
	switch placed.kind {
	case inherent:
		return nil
	case moved:
		home := s.home(placed.Volume)
		_ = os.Remove(home)
		err = move(placed.target, home)
	case linked, copied:
		err = os.RemoveAll(placed.target)
	}
	if err != nil || placed.hidden == "" {
		return err
	}
	return move(placed.hidden, placed.target)
}

// hide frees a path, and returns where its files went. An image's folder on an overlay cannot be renamed, and to move
// it copies every file. So that is done only if a later container needs the files. Otherwise they are deleted.
func (s *Set) hide(path string, neededLater bool) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "", os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if mounts := mountsAt(path); len(mounts) > 0 {
		return "", fmt.Errorf("the machine has a filesystem of its own at %s", mounts[0])
	}
	shelf, err := os.MkdirTemp(filepath.Join(s.root, protocol.Dir), "hidden-")
	if err != nil {
		return "", err
	}
	hidden := filepath.Join(shelf, "files")
	if neededLater {
		return hidden, move(path, hidden)
	}
	if os.Rename(path, hidden) == nil {
		return hidden, nil
	}
	return "", os.RemoveAll(path)
}

// move renames a file or a folder. Where the filesystem refuses a whole folder, it goes entry by entry.
func move(from, to string) error {
	info, err := os.Lstat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = os.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) || !info.IsDir() {
		return err
	}

	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(os.Mkdir(to, 0o700), os.Chown(to, int(owner.Uid), int(owner.Gid)), os.Chmod(to, info.Mode())); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return os.Remove(from)
}

// mountsAt returns the mount points at a path and below it.
func mountsAt(path string) []string {
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	var points []string
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func sameFile(path, other string) bool {
	info, err := os.Stat(path)
	otherInfo, otherErr := os.Stat(other)
	return err == nil && otherErr == nil && os.SameFile(info, otherInfo)
}
