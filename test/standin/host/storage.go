package host

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Storage has one cloud's volumes as folders, and is that cloud's own record of what happened to each.
// It enforces nothing, as each cloud has rules of its own. The zero value is ready for use.
type Storage struct {
	mu      sync.Mutex
	volumes []*Volume
}

// Volume is the record of one volume.
type Volume struct {
	ID string
	// Name is what the volume's maker called it, or tagged it with.
	Name string
	// Dir has the data. It stays after the volume's deletion, so that a test can see what was deleted.
	Dir       string
	CreatedAt time.Time
	DeletedAt time.Time
	Uses      []VolumeUse
}

// VolumeUse is the time for which one machine had a volume. To is zero while it does.
type VolumeUse struct {
	Machine  string
	ReadOnly bool
	From     time.Time
	To       time.Time
}

// Create makes an empty volume in a folder under parent, and returns that folder.
func (s *Storage) Create(parent, id, name string) (string, error) {
	dir := filepath.Join(parent, "volumes", id)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.volumes = append(s.volumes, &Volume{ID: id, Name: name, Dir: dir, CreatedAt: time.Now()})
	return dir, nil
}

// Attach notes that a machine has a volume from now on.
func (s *Storage) Attach(id, machine string, readOnly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, volume := range s.volumes {
		if volume.ID == id {
			volume.Uses = append(volume.Uses, VolumeUse{Machine: machine, ReadOnly: readOnly, From: time.Now()})
		}
	}
}

// Detach notes that nothing on a machine can reach its volumes any more. It may be repeated.
func (s *Storage) Detach(machine string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, volume := range s.volumes {
		for i, use := range volume.Uses {
			if use.Machine == machine && use.To.IsZero() {
				volume.Uses[i].To = time.Now()
			}
		}
	}
}

// Delete notes a volume's end.
func (s *Storage) Delete(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, volume := range s.volumes {
		if volume.ID == id && volume.DeletedAt.IsZero() {
			volume.DeletedAt = time.Now()
		}
	}
}

// Volumes returns every volume that was ever made, the oldest first.
func (s *Storage) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Volume
	for _, volume := range s.volumes {
		copied := *volume
		copied.Uses = slices.Clone(volume.Uses)
		all = append(all, copied)
	}
	return all
}

// InUse reports whether a machine has the volume now.
func (v Volume) InUse() bool {
	return slices.ContainsFunc(v.Uses, func(use VolumeUse) bool { return use.To.IsZero() })
}
