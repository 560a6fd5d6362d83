package volumes

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// dataLink names the folder with a volume's present files. Programs that reload their settings watch for it to change.
const dataLink = "..data"

// project replaces all of a volume's files at once, in a kubelet's layout.
func (s *Set) project(home string, files []protocol.File) error {
	version, err := os.MkdirTemp(home, "..")
	if err != nil {
		return err
	}
	if err := s.writeFiles(version, files); err != nil {
		return errors.Join(err, os.RemoveAll(version))
	}

	link := filepath.Join(home, dataLink)
	old, _ := os.Readlink(link)
	_ = os.Remove(link + "_tmp")
	if err := errors.Join(os.Symlink(filepath.Base(version), link+"_tmp"), os.Rename(link+"_tmp", link)); err != nil {
		return errors.Join(err, os.RemoveAll(version))
	}
	if old != "" {
		_ = os.RemoveAll(filepath.Join(home, old))
	}
	return linkEntries(home, files)
}

// linkEntries shows each top-level entry through dataLink, and drops the links to those that are gone.
func linkEntries(home string, files []protocol.File) error {
	for _, file := range files {
		name, _, _ := strings.Cut(file.Path, "/")
		err := os.Symlink(filepath.Join(dataLink, name), filepath.Join(home, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	entries, err := os.ReadDir(home)
	for _, entry := range entries {
		path := filepath.Join(home, entry.Name())
		target, _ := os.Readlink(path)
		if _, err := os.Stat(path); within(target, dataLink) && errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(path)
		}
	}
	return err
}

// copyPart writes the file, or the folder, that a mount's subPath names. One that does not exist is an empty folder.
func (s *Set) copyPart(mount protocol.Mount, target string) error {
	var part []protocol.File
	for _, file := range s.wanted[mount.Volume].Files {
		if file.Path == mount.SubPath {
			return s.writeFile(target, file)
		}
		if rest, inside := strings.CutPrefix(file.Path, mount.SubPath+"/"); inside {
			file.Path = rest
			part = append(part, file)
		}
	}
	return s.writeFiles(target, part)
}

func (s *Set) writeFiles(dir string, files []protocol.File) error {
	if err := s.makeDir(dir, 0o755); err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), s.writeFile(path, file)); err != nil {
			return err
		}
	}
	return nil
}

// writeFile never shows a reader half a file, or a Secret under a wider mode than its own.
func (s *Set) writeFile(path string, file protocol.File) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), "..")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())

	_, err = temporary.Write(file.Data)
	if s.fsGroup != nil {
		err = errors.Join(err, temporary.Chown(-1, int(*s.fsGroup)))
		file.Mode |= 0o440
	}
	if err := errors.Join(err, temporary.Chmod(file.Mode.Perm()), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}

func sameFiles(a, b []protocol.File) bool {
	return slices.EqualFunc(a, b, func(a, b protocol.File) bool {
		return a.Path == b.Path && a.Mode == b.Mode && bytes.Equal(a.Data, b.Data)
	})
}
