package volumes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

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
