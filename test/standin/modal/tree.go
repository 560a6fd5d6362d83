package modal

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
)

// tree has a folder's files, folders and links by their paths. It holds their content too, as a test's volumes are small.
type tree map[string]node

type node struct {
	mode fs.FileMode
	uid  int
	gid  int
	// content is a file's bytes, or a link's target.
	content string
}

// copyChanges does to one folder what has happened to another since that was as before. It returns what that is now.
func copyChanges(fromDir, toDir string, before tree) (tree, error) {
	now, err := readTree(fromDir)
	if err != nil {
		return nil, err
	}
	// Another writer may have removed a sub-path.
	if err := os.MkdirAll(toDir, 0o755); err != nil {
		return nil, err
	}
	to, err := os.OpenRoot(toDir)
	if err != nil {
		return nil, err
	}
	defer to.Close()

	for _, name := range slices.Backward(slices.Sorted(maps.Keys(before))) {
		if _, kept := now[name]; !kept {
			// This fails for what another writer has removed, and for a folder that it has added to.
			_ = to.Remove(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if old, existed := before[name]; existed && old == now[name] {
			continue
		}
		if err := now[name].write(to, name); err != nil {
			return nil, err
		}
	}
	return now, nil
}

// readTree leaves out what a running process removes meanwhile.
func readTree(dir string) (tree, error) {
	files := os.DirFS(dir)
	found := tree{}
	err := fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = found.add(files, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return found, err
}

// add ignores a pipe, a socket or a device.
func (t tree) add(files fs.FS, name string) error {
	info, err := fs.Lstat(files, name)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	read := node{mode: info.Mode(), uid: int(owner.Uid), gid: int(owner.Gid)}

	switch info.Mode().Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		read.content, err = fs.ReadLink(files, name)
	case 0:
		var content []byte
		content, err = fs.ReadFile(files, name)
		read.content = string(content)
	default:
		return nil
	}
	if err == nil {
		t[name] = read
	}
	return err
}

func (n node) write(root *os.Root, name string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	old, err := root.Lstat(name)
	if err == nil && (!old.IsDir() || !n.mode.IsDir()) {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}

	switch n.mode.Type() {
	case fs.ModeSymlink:
		return root.Symlink(n.content, name)
	case fs.ModeDir:
		err = root.MkdirAll(name, 0o700)
	default:
		err = root.WriteFile(name, []byte(n.content), 0o600)
	}
	// The mode comes last, as a change of owner clears its setgid bit.
	return errors.Join(err, root.Chown(name, n.uid, n.gid), root.Chmod(name, n.mode))
}
