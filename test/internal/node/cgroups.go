package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// containerCgroup is the cgroup under which containerd puts each container. Nothing removes it when they have ended.
const containerCgroup = "k8s.io"

// absentCgroups returns the places where a node may create containerCgroup, and the host does not have it.
// Those are in the one hierarchy of cgroup v2, or in each of v1's.
func absentCgroups() []string {
	// The pattern is well formed, so Glob cannot fail.
	markers, _ := filepath.Glob("/sys/fs/cgroup/*/cgroup.procs")
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.procs"); err == nil {
		markers = []string{"/sys/fs/cgroup/cgroup.procs"}
	}

	var absent []string
	for _, marker := range markers {
		path := filepath.Join(filepath.Dir(marker), containerCgroup)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			absent = append(absent, path)
		}
	}
	return absent
}

// removeCgroups retries, because a cgroup stays busy for a moment after its last process was killed.
func removeCgroups(roots []string) error {
	return stack.Until(context.Background(), "the node's cgroups to go", func(context.Context) error {
		for _, root := range roots {
			if err := removeCgroup(root); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeCgroup removes a cgroup and those below it. Their files cannot be deleted, and go with the folders.
func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	for _, dir := range slices.Backward(dirs) {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}
