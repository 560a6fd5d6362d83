// Package volumes puts a Pod's volumes in place with no mount, as a cloud's container cannot make one.
//
// Each volume is a folder under the agent's own. While a container has it whole, the folder itself moves
// to that mountPath, so that tools such as tar and find see a real one. Any other mount of it is a symbolic link.
//
// A PersistentVolumeClaim is different: the cloud has mounted it before the agent starts.
package volumes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Set is a Pod's volumes. It is safe for concurrent use.
type Set struct {
	// root is the machine's root folder.
	root    string
	fsGroup *uint32
	// persistent has the cloud's mounts. If one of them is missing, it is empty, and unmounted says which.
	persistent []persistent
	unmounted  error
	keepOwners bool
	// all has the mounts of every container, and lasting those that stay until the Pod ends.
	all     []protocol.Mount
	lasting []protocol.Mount

	mu sync.Mutex
	// wanted has each volume's latest content, and written what is on disk.
	wanted  map[string]protocol.Volume
	written map[string]protocol.Volume
	// placed has the mounts that are in place, the outer ones first.
	placed []placement
	// mended has the path of a persistent volume for each time that its link was put back.
	mended []string
}

// New writes nothing yet.
func New(root string, pod *protocol.Pod) *Set {
	s := &Set{root: root, fsGroup: pod.FSGroup, wanted: map[string]protocol.Volume{}, written: map[string]protocol.Volume{}}
	s.persistent, s.unmounted = findPersistent(root, pod.Persistent)
	s.keepOwners = pod.KeepOwners
	for _, volume := range pod.Volumes {
		s.wanted[volume.Name] = volume
	}
	for _, container := range pod.Containers {
		s.all = append(s.all, container.Mounts...)
		if container.Role != protocol.Init {
			s.lasting = append(s.lasting, container.Mounts...)
		}
	}
	return s
}

// home is a volume's folder, or a link to where that is now.
func (s *Set) home(volume string) string {
	return filepath.Join(s.root, protocol.Dir, "volumes", volume)
}

// Update brings the files of ConfigMaps, Secrets and the downward API up to date. After an error, a repeat does the rest.
func (s *Set) Update(volumes []protocol.Volume) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for _, volume := range volumes {
		s.wanted[volume.Name] = volume
		if _, inUse := s.written[volume.Name]; inUse {
			failures = append(failures, s.write(volume.Name))
		}
	}
	return errors.Join(failures...)
}

// Arrange leaves exactly the wanted mounts in place. Those of the container that is about to start get new
// copies of their subPath files, as on a kubelet.
func (s *Set) Arrange(wanted, starting []protocol.Mount) error {
	if s.unmounted != nil {
		return s.unmounted
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.mendLinks(); err != nil {
		return err
	}
	wanted = slices.SortedFunc(slices.Values(wanted), func(a, b protocol.Mount) int { return cmp.Compare(a.Path, b.Path) })
	wanted = slices.Compact(wanted)

	if err := s.removeStale(wanted); err != nil {
		return err
	}
	for _, mount := range wanted {
		if err := s.ensure(mount, slices.Contains(starting, mount)); err != nil {
			return fmt.Errorf("volume %s at %s: %w", mount.Volume, mount.Path, err)
		}
	}
	return nil
}

func (s *Set) ensure(mount protocol.Mount, renew bool) error {
	if err := s.write(mount.Volume); err != nil {
		return err
	}
	at := slices.IndexFunc(s.placed, func(p placement) bool { return p.Mount == mount })
	if at < 0 {
		return s.place(mount)
	}
	placed := s.placed[at]
	if placed.kind == copied && renew {
		return s.copyPart(mount, placed.target)
	}
	if _, err := os.Lstat(placed.target); placed.kind == linked && errors.Is(err, fs.ErrNotExist) {
		return os.Symlink(filepath.Join(s.home(mount.Volume), mount.SubPath), placed.target)
	}
	return nil
}

// removeStale takes away each mount that is not wanted, or that lies within one which comes or goes.
func (s *Set) removeStale(wanted []protocol.Mount) error {
	var changing []string
	for _, placed := range s.placed {
		if !slices.Contains(wanted, placed.Mount) {
			changing = append(changing, placed.Path)
		}
	}
	for _, mount := range wanted {
		if !slices.ContainsFunc(s.placed, func(p placement) bool { return p.Mount == mount }) {
			changing = append(changing, mount.Path)
		}
	}

	for i, placed := range slices.Backward(s.placed) {
		if !slices.ContainsFunc(changing, func(path string) bool { return within(placed.Path, path) }) {
			continue
		}
		if err := s.remove(placed); err != nil {
			return fmt.Errorf("volume %s at %s: %w", placed.Volume, placed.Path, err)
		}
		s.placed = slices.Delete(s.placed, i, i+1)
	}
	return nil
}

// write makes a volume's folder if it has none, and gives it the wanted files.
func (s *Set) write(name string) error {
	volume := s.wanted[name]
	before, exists := s.written[name]
	// The workload can delete a folder, which it could not do to a mount.
	if _, err := os.Stat(s.home(name)); !exists || errors.Is(err, fs.ErrNotExist) {
		if err := s.create(volume); err != nil {
			return err
		}
		exists = false
	}
	if !volume.EmptyDir && (!exists || !sameFiles(before.Files, volume.Files)) {
		if err := s.project(s.home(name), volume.Files); err != nil {
			return err
		}
	}
	s.written[name] = volume
	return nil
}

func (s *Set) create(volume protocol.Volume) error {
	home := s.home(volume.Name)
	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return err
	}
	if _, err := os.Lstat(home); errors.Is(err, fs.ErrNotExist) {
		if fixed := s.fixedPlace(volume.Name); fixed != "" {
			if err := os.Symlink(fixed, home); err != nil {
				return err
			}
		}
	}
	if elsewhere, err := os.Readlink(home); err == nil {
		home = elsewhere
	}
	if volume.EmptyDir {
		return s.makeDir(home, 0o777)
	}
	return s.makeDir(home, 0o755)
}

// fixedPlace returns where a volume's folder must be, if not in the agent's own. That is where it has moved to before,
// or a mountPath that is a filesystem of the machine's, such as /dev/shm, which cannot be moved aside.
func (s *Set) fixedPlace(volume string) string {
	for _, placed := range s.placed {
		if placed.Volume == volume && placed.kind == moved {
			return placed.target
		}
	}
	for _, mount := range s.all {
		if mount.Volume != volume || mount.SubPath != "" {
			continue
		}
		path := filepath.Join(s.root, mount.Path)
		entries, _ := os.ReadDir(path)
		if mount.Path == protocol.SharedMemory || len(entries) == 0 && slices.Equal(mountsAt(path), []string{path}) {
			return path
		}
	}
	return ""
}

// makeDir gives a folder to the Pod's fsGroup, and with it all that is made in there.
func (s *Set) makeDir(path string, mode fs.FileMode) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if s.fsGroup == nil {
		return os.Chmod(path, mode)
	}
	return errors.Join(os.Chown(path, -1, int(*s.fsGroup)), os.Chmod(path, mode|fs.ModeSetgid))
}

// within reports whether a path is a folder, or lies in it.
func within(path, folder string) bool {
	return strings.HasPrefix(path+"/", folder+"/")
}
