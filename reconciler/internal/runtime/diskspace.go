package runtime

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// maxTailsBytes bounds all saved output on a large volume.
	maxTailsBytes = 2 << 30
	// droppedMark takes the place of an output that had to make room.
	droppedMark = "[nebula: this output was dropped to make room on the manager's volume]\n"
)

// savedFile is one run's output on disk.
type savedFile struct {
	path    string
	size    int64
	savedAt time.Time
}

// makeRoom drops the oldest outputs until a new one fits, and returns the room that there is. The lock must be held.
func (t *Tails) makeRoom(needed int64) (int64, error) {
	room, err := t.room()
	if err != nil {
		return room, err
	}
	if t.measured && needed <= room {
		return room, nil
	}

	files, err := t.measure()
	if err != nil {
		return 0, err
	}
	room, err = t.room()
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		freed := file.size - int64(len(droppedMark))
		if needed <= room || freed <= 0 {
			continue
		}
		// The file is written in place, as a full volume has no room for a second one.
		if err := os.WriteFile(file.path, []byte(droppedMark), 0o600); err != nil {
			return 0, err
		}
		t.used -= freed
		room += freed
	}
	return max(room, 0), nil
}

// room is how much more may be saved, and is negative if too much was. The volume is the ledger's too. So saved output
// takes at most a quarter of it, and never more than half of what the ledger could still use.
func (t *Tails) room() (int64, error) {
	size, free, err := t.volume()
	return min(maxTailsBytes, size/4, (free+t.used)/2) - t.used, err
}

// measure returns the saved files, oldest first.
func (t *Tails) measure() ([]savedFile, error) {
	var files []savedFile
	var used int64
	err := filepath.WalkDir(t.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		files = append(files, savedFile{path: path, size: info.Size(), savedAt: info.ModTime()})
		used += info.Size()
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.used = used
	t.measured = true
	slices.SortFunc(files, func(a, b savedFile) int { return a.savedAt.Compare(b.savedAt) })
	return files, nil
}

func volumeOf(dir string) (size, free int64, err error) {
	var stat syscall.Statfs_t
	err = syscall.Statfs(dir, &stat)
	blockSize := uint64(stat.Bsize)
	return int64(stat.Blocks * blockSize), int64(stat.Bavail * blockSize), err
}
