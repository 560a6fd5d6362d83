package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// machine is a root folder whose /data is a link to a volume, as on Modal.
type machine struct {
	*testing.T
	root   string
	volume string
}

func newMachine(t *testing.T) machine {
	m := machine{T: t, root: t.TempDir(), volume: t.TempDir()}
	m.ok(os.Symlink(m.volume, m.path("data")))
	m.ok(os.MkdirAll(m.path(protocol.Dir), 0o755))
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) ok(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m machine) fails(err error, text string) {
	m.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		m.Errorf("got %v, want %q", err, text)
	}
}

func (m machine) mode(name string) fs.FileMode {
	m.Helper()
	info, err := os.Stat(name)
	m.ok(err)
	return info.Mode() &^ fs.ModeDir
}

func podWith(path string) *protocol.Pod {
	return &protocol.Pod{Persistent: []protocol.PersistentMount{{Path: path}}}
}

func TestNoContainerStartsUnlessTheCloudHasMountedItsVolumes(t *testing.T) {
	m := newMachine(t)
	m.ok(errors.Join(os.Mkdir(m.path("folder"), 0o755), os.Symlink("folder", m.path("link"))))

	m.ok(New(m.root, podWith("/data")).Arrange(nil, nil))
	for _, path := range []string{"/absent", "/folder", "/link"} {
		m.fails(New(m.root, podWith(path)).Arrange(nil, nil), "has not mounted the volume at "+path)
	}
}

func TestALinkOfTheImageCannotPutAnEmptyDirOverAVolumesFiles(t *testing.T) {
	m := newMachine(t)
	checkpoint := filepath.Join(m.volume, "run/checkpoint")
	m.ok(errors.Join(os.Mkdir(filepath.Dir(checkpoint), 0o755), os.WriteFile(checkpoint, nil, 0o600), os.Symlink("data", m.path("alias"))))
	pod := podWith("/data")
	pod.Volumes = []protocol.Volume{{Name: "scratch", EmptyDir: true}}

	for _, path := range []string{"/alias", "/alias/run", "/alias/new/folder"} {
		m.fails(New(m.root, pod).Arrange([]protocol.Mount{{Volume: "scratch", Path: path}}, nil), "leads from there to the volume at /data")
	}
	if _, err := os.Stat(checkpoint); err != nil {
		t.Error(err)
	}
}

func TestARemovedLinkFailsTheFlushAndIsMendedForTheNextRun(t *testing.T) {
	m := newMachine(t)
	set := New(m.root, podWith("/data"))
	m.ok(set.Flush(0))

	m.ok(errors.Join(os.Remove(m.path("data")), os.Mkdir(m.path("data"), 0o755)))
	m.fails(set.Flush(0), "/data was removed")
	m.ok(set.Arrange(nil, nil))
	m.ok(set.Flush(set.Mends()))
	// The run that had written to the folder has lost those files, though the link is back.
	m.fails(set.Flush(0), "/data was removed")
	if !sameFile(m.path("data"), m.volume) {
		t.Error("the path does not lead to the volume")
	}
}

func TestTheFSGroupGetsAVolumesFilesAndNothingThatALinkLeadsTo(t *testing.T) {
	m := newMachine(t)
	file := filepath.Join(m.volume, "run/file")
	outside := m.path("outside")
	m.ok(errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o400), os.WriteFile(outside, nil, 0o400)))
	m.ok(os.Symlink(outside, filepath.Join(m.volume, "link")))
	pod := podWith("/data")
	pod.FSGroup = new(uint32(os.Getgid()))
	give := func() fs.FileMode {
		m.ok(New(m.root, pod).GiveToGroup(func() bool { return false }))
		return m.mode(file)
	}

	pod.Persistent[0].ReadOnly = true
	if got := give(); got != 0o400 {
		t.Errorf("a file of a read-only volume has %s", got)
	}
	pod.Persistent[0].ReadOnly = false
	if got := give(); got != 0o660 || m.mode(filepath.Dir(file)) != 0o770|fs.ModeSetgid || m.mode(outside) != 0o400 {
		t.Errorf("the file has %s, its folder %s, and the link's target %s", got, m.mode(filepath.Dir(file)), m.mode(outside))
	}
	m.ok(os.Chmod(file, 0o400))
	pod.KeepOwners = true
	if got := give(); got != 0o400 {
		t.Errorf("under OnRootMismatch the file has %s", got)
	}
}
