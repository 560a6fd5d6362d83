package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// GiveToGroup applies the Pod's fsGroup to the persistent volumes, as a kubelet does. It goes on past a file that it cannot change.
func (s *Set) GiveToGroup(stopped func() bool) error {
	if s.fsGroup == nil {
		return nil
	}
	var first error
	for _, volume := range s.persistent {
		if volume.ReadOnly {
			continue
		}
		if s.keepOwners && s.belongsToGroup(volume.real) {
			continue
		}
		err := s.giveTree(volume.real, stopped)
		if first == nil && !errors.Is(err, syscall.EROFS) {
			first = err
		}
	}
	return first
}

// giveTree changes a folder after its content, so a folder that has the group proves that the walk below it has finished.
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
			err := s.giveTree(filepath.Join(path, entry.Name()), stopped)
			if first == nil {
				first = err
			}
		}
	}
	if stopped() || s.hasGroupAndMode(info) {
		return first
	}
	if err := os.Lchown(path, -1, int(*s.fsGroup)); err != nil {
		return err
	}
	return errors.Join(first, os.Chmod(path, groupMode(info)))
}

func (s *Set) belongsToGroup(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && s.hasGroupAndMode(info)
}

func (s *Set) hasGroupAndMode(info fs.FileInfo) bool {
	return info.Sys().(*syscall.Stat_t).Gid == *s.fsGroup && info.Mode() == groupMode(info)
}

func groupMode(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return info.Mode() | 0o770 | fs.ModeSetgid
	}
	return info.Mode() | 0o660
}
