package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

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

// mendLinks puts back each link that a container has removed or replaced, so that the next container starts with its volumes.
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
